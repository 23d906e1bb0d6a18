"""Writes a conversation as Markdown or JSON."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time

from termchat.core.calls import NOT_RUN, PairedCall, by_reply
from termchat.core.conversation import Conversation
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.text import one_line
from termchat.store.export.content import sources
from termchat.store.sessions.labels import title_of
from termchat.store.sessions.writer import header_table, message_table

_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&#|~]")
_FENCE = re.compile(r"(?m)^ {0,3}(`{3,}(?=[^`\n]*$)|~{3,})(.*)$")


def to_markdown(conversation: Conversation) -> str:
    """Write the branch being shown."""
    blocks = [f"# {_escaped(title_of(conversation))}"]
    if conversation.system:
        blocks += ["## System", _close_fence(conversation.system)]
    for rounds in by_reply(conversation.branch()):
        blocks.append(_heading(rounds[0].message, conversation.model))
        blocks += (block for each in rounds for block in _blocks(*each) if block)
    return "\n\n".join(blocks) + "\n"


def to_json(conversation: Conversation) -> str:
    """Write all its messages, under the keys of the session file."""
    messages = [message_table(message) for message in conversation.messages.values()]
    table = header_table(conversation) | {"messages": messages}
    return json.dumps(_jsonable(table), indent=2, ensure_ascii=False) + "\n"


def _heading(message: Message, model: str) -> str:
    model = message.model or model
    speaker = f"Assistant ({_escaped(model)})" if model else "Assistant"
    return "## You" if message.role == "user" else f"## {speaker}"


def _blocks(message: Message, calls: Iterable[PairedCall]) -> Iterator[str]:
    yield from map(_link, message.files)
    if message.thinking:
        yield from ("<details><summary>Thinking</summary>", _close_fence(message.thinking))
        yield "</details>"
    yield _close_fence(message.text)
    for call, result in calls:
        yield f"**Tool call:** {_escaped(call.name)}\n\n{fenced(call.arguments, 'json')}"
        if result:
            yield f"**Result{f' ({_escaped(result.error)})' if result.error else ''}:**"
            yield from (fenced(result.text, "text"), *map(_link, result.attachments))
        else:
            yield f"*{NOT_RUN}*"
    for label, text in sources(message):
        yield f"**Source** {_escaped(label)}\n\n{fenced(text, 'text')}"
    if message.finish not in (None, "stop"):
        yield f"*Ended: {_escaped(message.error or message.finish)}*"


def _link(attachment: Attachment) -> str:
    from urllib.parse import quote

    if isinstance(attachment, DocumentPart) and not attachment.path:
        return f"*Attached: {_escaped(attachment.label)}*"
    if not attachment.path:
        return f"*{_escaped(attachment.name)} (missing)*"
    mark = "!" if attachment.kind == "image" else ""
    # Quoted and relative, so that a path in somebody else's file cannot pose as a URL.
    return f"{mark}[{_escaped(attachment.name)}]({quote(attachment.path.lstrip('/'))})"


def _escaped(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", one_line(text))


def fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _close_fence(text: str) -> str:
    """Close a code block that was cut short, or it would swallow the messages after it."""
    opened = ""
    for fence, rest in _FENCE.findall(text):
        if not opened:
            opened = fence
        elif fence.startswith(opened) and not rest.strip():
            opened = ""
    return text.strip("\n") + (f"\n{opened}" if opened else "")


def _jsonable(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _jsonable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
