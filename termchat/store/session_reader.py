"""Turns a file of format 1, written by termchat or typed by a person, into a conversation."""

import re
from dataclasses import fields
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from termchat.core.conversation import Conversation
from termchat.core.message import (
    ROOT,
    Attachment,
    AttachmentKind,
    DocumentPart,
    FinishReason,
    ImagePart,
    Message,
    Role,
    Timings,
    Usage,
)
from termchat.core.parameters import Value
from termchat.core.sampling import SAMPLING
from termchat.core.text import normal_key, one_line
from termchat.store.entry import Entry
from termchat.store.session_writer import FORMAT, message_table
from termchat.store.toml_file import parse_toml

_TOP_KEYS = (
    "format",
    "title",
    "created",
    "model",
    "system",
    "think",
    "head",
    "sampling",
    "messages",
)
_MESSAGE_KEYS = tuple(message_table(Message()))
_USAGE_KEYS = tuple(row.name for row in fields(Usage))
_TIMING_KEYS = tuple(row.name for row in fields(Timings))
_ROLES: tuple[Role, ...] = get_args(Role)
_FINISHES: tuple[FinishReason, ...] = get_args(FinishReason)
_KINDS: tuple[AttachmentKind, ...] = get_args(AttachmentKind)
_IMAGE_SUFFIX = re.compile(r"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|hei[cf]|avif)")


def parse_session(data: bytes, path: Path) -> Conversation:
    top = Entry(parse_toml(data, path, "session"), "session", str(path))
    if (version := top.whole("format", 1) or FORMAT) > FORMAT:
        problem = f"this is format {version}, and this termchat reads format {FORMAT}."
        raise top.error(f"{problem} Upgrade termchat to open it.")
    extra = top.unknown(_TOP_KEYS)
    if misplaced := next((key for key in extra if normal_key(key) in SAMPLING), None):
        raise top.error(f"{one_line(misplaced)} belongs under [sampling]. Move it there.")
    if "role" in top and "text" in top:
        raise top.error("a message needs the line [[messages]] above it. Add that.")
    if extra and not any(key in top for key in ("format", "messages", "title")):
        raise top.error("this is not a conversation: it has no [[messages]]. Choose another file.")
    messages, head = _tree(top)
    return Conversation(
        title=top.text("title"),
        created=top.date("created"),
        model=top.text("model"),
        system=top.optional_text("system"),
        think=top.truth("think"),
        sampling=_sampling(top, extra) or {},
        head=head,
        messages=messages,
        extra=extra,
    )


def parse_attachments(entry: Entry) -> tuple[Attachment, ...]:
    """The attachments of a message or a draft. A path alone will do for one."""
    attachments = []
    for number, raw in enumerate(_listed(entry.get("attachments")), 1):
        item = entry.child({"path": raw} if isinstance(raw, str) else raw, f"attachment {number}")
        extra = item.unknown(("name", "kind", "path", "encoding"))
        item.require("path")
        path = PurePosixPath(item.text("path").replace("\\", "/"))
        pictured = _IMAGE_SUFFIX.fullmatch(path.suffix)
        kind = item.choice("kind", _KINDS) or ("image" if pictured else "document")
        shared = item.text("name", path.name), b"", item.text("path"), extra
        encoding = item.text("encoding")
        attachments.append(
            ImagePart(*shared) if kind == "image" else DocumentPart(*shared, encoding)
        )
    return tuple(attachments)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _tree(top: Entry) -> tuple[dict[int, Message], int]:
    items = [
        top.child(raw, f"message {number}")
        for number, raw in enumerate(_listed(top.get("messages")), 1)
    ]
    given = [item.whole("id", 1) for item in items]
    ids = _ids(given, top)
    head = top.whole("head")
    numbered = max((number for number, message_id in enumerate(given, 1) if message_id), default=0)
    appended = numbered < len(ids) and head in ids[:numbered]
    messages: dict[int, Message] = {}
    above = ROOT
    for index, (item, message_id) in enumerate(zip(items, ids, strict=True)):
        if appended and index == numbered and head:
            above = head
        messages[message_id] = _message(item, message_id, above)
        above = message_id
    _check_parents(messages, top)
    if head is None or appended:
        return messages, above
    if head != ROOT and head not in messages:
        problem = f"head is {head}, but no message has that id."
        raise top.error(f"{problem} Correct it, or remove it to show the last message.")
    return messages, head


def _ids(given: list[int | None], top: Entry) -> list[int]:
    """Each message's id. One that has none counts on from the message above, where it can."""
    taken: dict[int, int] = {}
    for number, message_id in enumerate(given, 1):
        if message_id and (first := taken.setdefault(message_id, number)) != number:
            problem = f"id {message_id} is a duplicate of message {first}'s. Change one."
            raise top.child({}, f"message {number}").error(problem)
    ids, above, highest = [], ROOT, max(taken, default=0)
    for number, message_id in enumerate(given, 1):
        above = message_id or (highest + 1 if above + 1 in taken else above + 1)
        taken[above], highest = number, max(highest, above)
        ids.append(above)
    return ids


def _check_parents(messages: dict[int, Message], top: Entry) -> None:
    rooted = {ROOT}
    for current in messages:
        trail = set()
        while current not in rooted:
            trail.add(current)
            parent = messages[current].parent
            if parent in trail or (parent != ROOT and parent not in messages):
                cause = "is circular: it leads back here" if parent in trail else "does not exist"
                entry = top.child({}, f"message {list(messages).index(current) + 1}")
                raise entry.error(f"parent {parent} {cause}. Name an earlier message's id, or 0.")
            current = parent
        rooted |= trail


def _message(entry: Entry, message_id: int, above: int) -> Message:
    extra = entry.unknown(_MESSAGE_KEYS)
    entry.require("role", "text")
    if entry.text("role").lower() == "system":
        raise entry.error('role cannot be system. Put system = "..." at the top of the file.')
    parent = entry.whole("parent")
    return Message.of(
        entry.choice("role", _ROLES) or "user",
        entry.text("text"),
        id=message_id,
        parent=above if parent is None else parent,
        uid=entry.text("uid"),
        created=entry.date("created"),
        attachments=parse_attachments(entry) if "attachments" in entry else (),
        thinking=entry.text("thinking"),
        finish=entry.choice("finish", _FINISHES),
        error=entry.text("error"),
        model=entry.text("model"),
        seed=entry.whole("seed", -1),
        usage=_usage(entry, extra),
        timings=_timings(entry, extra),
        system=entry.optional_text("system"),
        sampling=_sampling(entry, extra),
        extra=extra,
    )


def _inner(entry: Entry, key: str, known: tuple[str, ...], extra: dict[str, Any]) -> Entry:
    """A table within `entry`, whose unknown keys go into `extra` under its name."""
    table = entry.table(key)
    if unknown := table.unknown(known):
        extra[key] = unknown
    return table


def _usage(entry: Entry, extra: dict[str, Any]) -> Usage | None:
    if "usage" not in entry:
        return None
    table = _inner(entry, "usage", _USAGE_KEYS, extra)
    return Usage(*[table.whole(key) or 0 for key in _USAGE_KEYS])


def _timings(entry: Entry, extra: dict[str, Any]) -> Timings | None:
    if "timings" not in entry:
        return None
    table = _inner(entry, "timings", _TIMING_KEYS, extra)
    return Timings(*[table.number(key) or 0.0 for key in _TIMING_KEYS])


def _sampling(entry: Entry, extra: dict[str, Any]) -> dict[str, Value] | None:
    if "sampling" not in entry:
        return None
    table = _inner(entry, "sampling", tuple(SAMPLING), extra)
    unknown = extra.get("sampling", {})
    for key in unknown:
        # `temp` is a setting that would silently do nothing, not a later version's key.
        if meant := next((name for name in SAMPLING if name.startswith(normal_key(key))), None):
            raise table.error(f"there is no setting named {one_line(key)}. Did you mean {meant}?")
    return table.settings(SAMPLING, without=unknown)
