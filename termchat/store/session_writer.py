"""Turns a conversation into the tables of format 1."""

from collections.abc import Mapping
from typing import Any

from termchat.core.conversation import Conversation
from termchat.core.message import ROOT, Attachment, Message, Timings
from termchat.store.toml_writer import toml_lines

FORMAT = 1
_TIMING_DIGITS = 3


def header_table(conversation: Conversation) -> dict[str, Any]:
    """Everything but the messages. None stands for a key that is left out."""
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
    return _with_extra(table, conversation.extra)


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
        "timings": vars(rounded(message.timings)) if message.timings else None,
        "system": message.system,
        "sampling": message.sampling,
    }
    return _with_extra(table, message.extra)


def attachment_table(attachment: Attachment) -> dict[str, Any]:
    table = {"name": attachment.name, "kind": attachment.kind, "path": attachment.path}
    return _with_extra(table, attachment.extra)


def rounded(timings: Timings) -> Timings:
    """As they are saved."""
    return Timings(*(round(value, _TIMING_DIGITS) for value in vars(timings).values()))


def header_toml(conversation: Conversation) -> bytes:
    table = header_table(conversation)
    sampling = table.pop("sampling")
    return (
        toml_lines(table) + (f"\n[sampling]\n{toml_lines(sampling)}" if sampling else "")
    ).encode()


def message_toml(message: Message, *, first: bool) -> bytes:
    table = message_table(message)
    if first and message.parent == ROOT:
        del table["parent"]
    return f"\n[[messages]]\n{toml_lines(table)}".encode()


def _with_extra(table: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Put back the unknown keys. Those from inside a known table are kept under its name."""
    for key, value in extra.items():
        table[key] = {**(table[key] or {}), **value} if key in table else value
    return table
