"""Reads the requests of Ollama's own protocol."""

from termchat.core.prompt import Prompt, Turn
from termchat.server.asks import Ask, read_alternatives, read_messages
from termchat.server.fields import ANY_OBJECT, Fields
from termchat.server.problems import RefusalError


def read_generate(body: Fields) -> Ask:
    body.refuse("suffix", "template", "context")
    turn, raw = Turn("user", body.text("prompt"), body.images("images")), bool(body.flag("raw"))
    if raw and body.text("system"):
        raise RefusalError(400, "A raw prompt takes no system. Write it into the prompt.")
    prompt = Prompt((turn,), body.text("system"), _think(body), raw)
    return _ask(body, prompt if turn.text or turn.files else None)


def read_chat(body: Fields) -> Ask:
    body.refuse("tools")
    messages = body.children("messages")
    return _ask(body, read_messages(messages, _content, _think(body)) if messages else None)


def _ask(body: Fields, prompt: Prompt | None) -> Ask:
    sampling = body.child("options").sampling(num_predict="max_tokens")
    wanted = body.raw.get("format")
    if wanted == "json":
        sampling["schema"] = ANY_OBJECT
    elif wanted and isinstance(wanted, dict):
        sampling["schema"] = body.parameter("format", "schema")
    elif wanted:
        raise RefusalError(400, 'format must be "json" or a JSON schema.')
    alternatives = read_alternatives(body, sampling)
    return Ask(body.text("model"), prompt, sampling, body.flag("stream") is not False, alternatives)


def _content(message: Fields) -> Turn:
    return Turn("user", message.text("content"), message.images("images"), message.text("thinking"))


def _think(body: Fields) -> bool | None:
    return True if body.raw.get("think") in ("low", "medium", "high") else body.flag("think")
