"""Turns a conversation into the tables of a session file."""

from typing import Any

from termchat.core.conversation import Conversation
from termchat.core.message import ROOT, Message, Timings
from termchat.core.text import normal_key
from termchat.store.sessions.parts import (
    attachment_table,
    pasted_keys,
    reading_table,
    tool_keys,
    with_extra,
)
from termchat.store.toml_file import to_toml

FORMAT = 2
_TIMING_DIGITS = 3


def header_table(conversation: Conversation) -> dict[str, Any]:
    """Return everything but the messages. None stands for a key that is left out."""
    table = {
        "format": FORMAT,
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
    labels |= {"working_folder": conversation.working_folder}
    return _with_later_keys(with_extra(table, conversation.extra), labels)


def _with_later_keys(table: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that are in use. An author's own value under one moves to `replaced_KEY`."""
    later = {key: value for key, value in later.items() if value}
    for key in [key for key in table if normal_key(key) in later]:
        spare = f"replaced_{key}"
        while spare in table:
            spare = f"replaced_{spare}"
        table[spare] = table.pop(key)
    return table | later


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
        "files_changed": message.files_changed or None,
        "keep_in_view": message.pinned or None,
        "summary_so_far": message.summary or None,
        "documents_refreshed": [attachment_table(item) for item in message.refreshed] or None,
        "documents_read": [reading_table(reading) for reading in message.readings] or None,
    }
    return _with_later_keys(
        with_extra(table | tool_keys(message), message.extra), pasted_keys(message)
    )


def rounded(timings: Timings) -> Timings:
    """Round timings as saving them does."""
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
