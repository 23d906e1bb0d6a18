"""Reads the requests of Ollama's own protocol."""

from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.server.errors import RefusalError
from termchat.server.fields import ANY_OBJECT, Fields
from termchat.server.requests import GenerationRequest, read_alternatives, read_messages


def read_generate(body: Fields) -> GenerationRequest:
    body.refuse("suffix", "template", "context")
    turn, raw = (
        Message.of("user", body.text("prompt"), body.images("images")),
        bool(body.flag("raw")),
    )
    if raw and body.text("system"):
        raise RefusalError(400, "A raw prompt takes no system. Write it into the prompt.")
    prompt = Prompt((turn,), body.text("system"), _think(body), raw)
    return _ask(body, prompt if turn.text or turn.attachments else None)


def read_chat(body: Fields) -> GenerationRequest:
    body.refuse("tools")
    messages = body.children("messages")
    return _ask(body, read_messages(messages, _content, _think(body)) if messages else None)


def _ask(body: Fields, prompt: Prompt | None) -> GenerationRequest:
    sampling = body.child("options").sampling(num_predict="max_tokens")
    wanted = body.raw.get("format")
    if wanted == "json":
        sampling["schema"] = ANY_OBJECT
    elif wanted and isinstance(wanted, dict):
        sampling["schema"] = body.parameter("format", "schema")
    elif wanted:
        raise RefusalError(400, 'format must be "json" or a JSON schema.')
    alternatives = read_alternatives(body, sampling)
    return GenerationRequest(
        body.text("model"), prompt, sampling, body.flag("stream") is not False, alternatives
    )


def _content(message: Fields) -> Message:
    return Message.of(
        "user", message.text("content"), message.images("images"), message.text("thinking")
    )


def _think(body: Fields) -> bool | None:
    return True if body.raw.get("think") in ("low", "medium", "high") else body.flag("think")
