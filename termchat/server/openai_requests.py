"""Reads a chat completion request, as OpenAI and llama-server define it."""

from termchat.core.message import Attachment, Message
from termchat.core.parameters import Value
from termchat.core.text import one_line
from termchat.server.errors import RefusalError, unsupported
from termchat.server.fields import ANY_OBJECT, Fields, decode_image
from termchat.server.requests import GenerationRequest, read_alternatives, read_messages


def read_completion(body: Fields) -> GenerationRequest:
    body.refuse("tools", "functions", "logit_bias", "audio", "web_search_options", "lora")
    if body.raw.get("tool_choice") not in (None, "none", "auto"):
        raise unsupported("tool_choice")
    if body.raw.get("n") not in (None, 1):
        raise unsupported("an n other than 1")
    sampling = body.sampling(max_completion_tokens="max_tokens")
    sampling |= _format(body.child("response_format"))
    alternatives = read_alternatives(body, sampling)
    prompt = read_messages(body.children("messages"), _content, _think(body))
    stream, cached = bool(body.flag("stream")), body.flag("cache_prompt") is not False
    return GenerationRequest(body.text("model"), prompt, sampling, stream, alternatives, cached)


def _content(message: Fields) -> Message:
    thinking = message.text("reasoning_content")
    if not isinstance(message.raw.get("content"), list):
        return Message.of("user", message.text("content"), thinking=thinking)
    text, after_text = "", False
    images: list[Attachment] = []
    for part in message.children("content"):
        match kind := part.text("type"):
            case "text":
                text += "\n" * after_text + part.text("text")
            case "image_url":
                url = part.raw.get("image_url")
                text += f"[img-{len(images)}]"
                encoded = url.get("url") if isinstance(url, dict) else url
                images.append(decode_image(encoded, f"{part.where}image_url"))
            case _:
                raise unsupported(f"content of the type {one_line(kind, 40)!r}")
        after_text = kind == "text"
    return Message.of("user", text, tuple(images), thinking)


def _format(wanted: Fields) -> dict[str, Value]:
    kind = wanted.text("type")
    if kind in ("", "text"):
        return {}
    if kind not in ("json_object", "json_schema"):
        raise RefusalError(400, "response_format.type must be text, json_object or json_schema.")
    for holder in (wanted.child("json_schema"), wanted):
        if holder.raw.get("schema"):
            return {"schema": holder.parameter("schema", "schema")}
    return {"schema": ANY_OBJECT}


def _think(body: Fields) -> bool | None:
    if effort := body.text("reasoning_effort"):
        return effort != "none"
    return body.child("chat_template_kwargs").flag("enable_thinking")
