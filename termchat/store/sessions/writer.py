"""Turns a conversation into the tables of a session file."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from termchat.core.conversation import Conversation
from termchat.core.message import ROOT, Attachment, DocumentPart, Message, TextPart, Timings
from termchat.core.text import valid_unicode
from termchat.store.sessions.pasted import pasted_key
from termchat.store.sessions.readings import reading_table
from termchat.store.sessions.tool_calls import tool_keys

FORMAT = 2
"""The newest. A file says so only if it has to."""
_TIMING_DIGITS = 3


def format_of(conversation: Conversation) -> int:
    """2 once it holds something from which a reader of format 1 would make another prompt."""
    return FORMAT if any(map(_needs_format_2, conversation.messages.values())) else 1


def _needs_format_2(message: Message) -> bool:
    if message.pinned or message.summary:
        return True
    if not message.parts or type(message.parts[0]) is type(message.parts[-1]) is TextPart:
        return False  # as most are; each save asks
    if message.tool_calls or message.tool_result:
        return True
    return any(reading.mode != "whole" for reading in message.readings) or any(
        document.readable or document.range or document.files for document in message.documents
    )


def header_table(conversation: Conversation) -> dict[str, Any]:
    """Everything but the messages. None stands for a key that is left out."""
    table = {
        "format": format_of(conversation),
        "title": conversation.title or None,
        "created": conversation.created,
        "model": conversation.model or None,
        "system": conversation.system,
        "think": conversation.think,
        "head": conversation.head if conversation.messages else None,
        "sampling": conversation.sampling or None,
    }
    labels = {"pinned": conversation.pinned, "tags": list(conversation.tags)}
    labels |= {"persona": conversation.persona, "tools": list(conversation.tools)}
    return _with_extra(table, conversation.extra) | {k: v for k, v in labels.items() if v}


def message_table(message: Message) -> dict[str, Any]:
    table = {
        "id": message.id,
        "parent": message.parent,
        "uid": message.uid or None,
        "created": message.created,
        "role": message.role,
        "thinking": message.thinking or None,
        "text": message.text,
        "attachments": [attachment_table(item) for item in message.attachments] or None,
        "finish": message.finish,
        "error": message.error or None,
        "model": message.model or None,
        "seed": message.seed,
        "usage": vars(message.usage) if message.usage else None,
        "timings": _timings_table(message.timings) if message.timings else None,
        "system": message.system,
        "sampling": message.sampling,
        "think_setting": message.think,
        "dropped_messages": message.dropped or None,
        "keep_in_view": message.pinned or None,
        "summary_so_far": message.summary or None,
        "documents_read": [reading_table(reading) for reading in message.readings] or None,
    }
    return _with_extra(table | tool_keys(message), message.extra) | pasted_key(message)


def attachment_table(attachment: Attachment) -> dict[str, Any]:
    table: dict[str, Any] = {
        "name": attachment.name,
        "kind": attachment.kind,
        "path": attachment.path,
    }
    if isinstance(attachment, DocumentPart):
        details = {
            "encoding": attachment.encoding,
            "readable": attachment.readable,
            "read_as": attachment.read != "whole" and attachment.read,
            "only": attachment.range and str(attachment.range),
            "files_read": attachment.files,
            "files_left_out": attachment.left_out,
        }
        table |= {key: value for key, value in details.items() if value}
    return _with_extra(table, attachment.extra)


def rounded(timings: Timings) -> Timings:
    """As they are saved."""
    return Timings(*(round(value, _TIMING_DIGITS) for value in vars(timings).values()))


def _timings_table(timings: Timings) -> dict[str, float]:
    figures = vars(rounded(timings)).items()
    return {name: value for name, value in figures if value or name != "thinking_s"}


def header_toml(conversation: Conversation) -> bytes:
    return to_toml(header_table(conversation) | {"deleted_uids": conversation.deleted or None})


def message_toml(message: Message, *, first: bool) -> bytes:
    table = message_table(message)
    if first and message.parent == ROOT:
        del table["parent"]
    # Given a list, tomli-w would write a short message as an inline table.
    return b"\n[[messages]]" + to_toml(table, "messages").removeprefix(b"[messages]")


def to_toml(table: Mapping[str, Any], name: str = "") -> bytes:
    """The keys whose value is not None, under the header `name` if there is one."""
    table = {key: value for key, value in table.items() if value is not None}
    # tomli-w drops the CR of a CRLF in multi-line text, and keeps it in text on one line.
    multiline = r"\r\n" not in repr(table).replace("\\\\", "")
    text = tomli_w.dumps({name: table} if name else table, multiline_strings=multiline)
    return valid_unicode(text).encode()


def _with_extra(table: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Put back the unknown keys. Those from inside a known table are kept under its name."""
    for key, value in extra.items():
        table[key] = {**(table[key] or {}), **value} if key in table else value
    return table
