"""Turns a session file, written by termchat or typed by a person, into a conversation."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import astuple

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import (
    ROOT,
    FinishReason,
    Message,
    Role,
    Timings,
    Usage,
)
from termchat.core.parameters import Value
from termchat.core.sampling import SAMPLING
from termchat.core.text import normal_key, one_line
from termchat.store.dates import parse_date
from termchat.store.entry import Entry, Shape, listed
from termchat.store.sessions.parts import (
    MAX_INTEGER,
    Count,
    parse_attachments,
    parse_readings,
    parse_refreshed,
    with_result,
)
from termchat.store.sessions.upgrade import upgrade
from termchat.store.sessions.writer import FORMAT
from termchat.store.toml_file import parse_toml

_Number = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
_Amount = Annotated[float, Meta(ge=0)]


class _VersionKeys(Shape):
    format: _Number = FORMAT


class _TopKeys(_VersionKeys):
    title: str = ""
    created: Any = None
    model: str = ""
    system: str | None = None
    think: bool | None = None
    head: Count | None = None
    sampling: Any = None
    messages: Any = None
    deleted_uids: Any = None


class _MessageKeys(Shape):
    role: Role
    text: str
    id: _Number | None = None
    parent: Count | None = None
    uid: str = ""
    created: Any = None
    thinking: str = ""
    attachments: Any = None
    finish: FinishReason | None = None
    error: str = ""
    model: str = ""
    seed: Annotated[int, Meta(ge=-1, le=MAX_INTEGER)] | None = None
    usage: Any = None
    timings: Any = None
    system: str | None = None
    sampling: Any = None
    think_setting: Literal["auto", "on", "off"] | None = None
    dropped_messages: Count = 0
    files_changed: Count = 0
    keep_in_view: bool = False
    summary_so_far: str = ""
    documents_read: Any = None
    documents_refreshed: Any = None


class _UsageKeys(Shape):
    prompt_tokens: Count = 0
    cached_tokens: Count = 0
    completion_tokens: Count = 0


class _TimingKeys(Shape):
    load_s: _Amount = 0.0
    first_token_s: _Amount = 0.0
    tokens_per_s: _Amount = 0.0
    thinking_s: _Amount = 0.0


def parse_session(data: bytes, path: Path) -> Conversation:
    top = parse_toml(data, path, "session")
    present = top.normalised()
    version = Entry({"format": present.get("format", FORMAT)}, top.kind, top.where)
    if (number := version.parse(_VersionKeys).format) > FORMAT:
        problem = f"this is format {number}, and this termchat reads up to format {FORMAT}."
        raise top.error(f"{problem} Upgrade termchat to open it.")
    extra: dict[str, Any] = {}
    keys = top.parse(_TopKeys, extra)
    if misplaced := next((key for key in extra if normal_key(key) in SAMPLING), None):
        raise top.error(f"{one_line(misplaced)} belongs under [sampling]. Move it there.")
    if "role" in present and "text" in present:
        raise top.error("a message needs the line [[messages]] above it. Add that.")
    if extra and not present.keys() & {"format", "messages", "title"}:
        raise top.error("this is not a conversation: it has no [[messages]]. Choose another file.")
    messages, head = _tree(top, keys.messages, keys.head)
    conversation = Conversation(
        title=keys.title,
        created=_date(top, keys.created),
        model=keys.model,
        system=keys.system,
        think=keys.think,
        sampling=_sampling(top, keys.sampling, extra) or {},
        head=head,
        messages=messages,
        extra=extra,
        deleted=tuple(map(str, listed(keys.deleted_uids))),
    )
    return upgrade(conversation, top)


def _tree(top: Entry, tables: object, head: int | None) -> tuple[dict[int, Message], int]:
    """Return the messages and the head. Those typed at the end without an id extend the head."""
    items = [_message_keys(entry) for entry in top.children(tables, "message")]
    given = [keys.id for _, keys, _ in items]
    ids = _ids(given, top)
    numbered = max((number for number, message_id in enumerate(given, 1) if message_id), default=0)
    appended = numbered < len(ids) and head in ids[:numbered]
    messages: dict[int, Message] = {}
    above = ROOT
    for index, (item, message_id) in enumerate(zip(items, ids, strict=True)):
        if appended and index == numbered and head:
            above = head
        message = _message(*item, message_id, above)
        messages[message_id] = with_result(item[0], message) if message.role == "tool" else message
        above = message_id
    _check_parents(messages, top)
    if head is None or appended:
        return messages, above
    if head != ROOT and head not in messages:
        problem = f"head is {head}, but no message has that id."
        raise top.error(f"{problem} Correct it, or remove it to show the last message.")
    return messages, head


def _ids(given: list[int | None], top: Entry) -> list[int]:
    """Return each message's id. One that has none counts on from the message above, if it can."""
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


def _message_keys(entry: Entry) -> tuple[Entry, _MessageKeys, dict[str, Any]]:
    extra: dict[str, Any] = {}
    try:
        return entry, entry.parse(_MessageKeys, extra), extra
    except TermchatError:
        if str(entry.normalised().get("role")).lower() != "system":
            raise
    raise entry.error('role cannot be system. Put system = "..." at the top of the file.')


def _message(
    entry: Entry, keys: _MessageKeys, extra: dict[str, Any], message_id: int, above: int
) -> Message:
    def figures(name: str, raw: object, shape: type[Shape]) -> tuple[Any, ...]:
        unknown: dict[str, Any] = {}
        values = astuple(entry.child(raw, name).parse(shape, unknown))
        extra.update({name: unknown} if unknown else {})
        return values

    usage, timings = keys.usage, keys.timings
    return Message.of(
        keys.role,
        keys.text,
        parse_attachments(entry, keys.attachments),
        keys.thinking,
        parse_readings(entry, keys.documents_read),
        id=message_id,
        parent=above if keys.parent is None else keys.parent,
        uid=keys.uid,
        created=_date(entry, keys.created),
        finish=keys.finish,
        error=keys.error,
        model=keys.model,
        seed=keys.seed,
        usage=None if usage is None else Usage(*figures("usage", usage, _UsageKeys)),
        timings=None if timings is None else Timings(*figures("timings", timings, _TimingKeys)),
        system=keys.system,
        sampling=_sampling(entry, keys.sampling, extra),
        think=keys.think_setting,
        dropped=keys.dropped_messages,
        files_changed=keys.files_changed,
        pinned=keys.keep_in_view,
        summary=keys.summary_so_far,
        refreshed=parse_refreshed(entry, keys.documents_refreshed),
        extra=extra,
    )


def _date(entry: Entry, raw: object) -> datetime | None:
    if (date := parse_date(raw)) or raw is None:
        return date
    raise entry.wrong("created", raw, "a date with its year first, such as 2026-01-31T09:30:00Z")


def _sampling(entry: Entry, raw: object, extra: dict[str, Any]) -> dict[str, Value] | None:
    if raw is None:
        return None
    table = entry.child(raw, "sampling")
    if unknown := table.unknown(SAMPLING):
        extra["sampling"] = unknown
    # Format 1 let `think` stand here as an unknown key, so that cannot be refused as cut short.
    names = [row.name for row in SAMPLING.values() if row.group != "Reasoning"]
    for key in unknown:
        # `temp` is a setting that would silently do nothing, not a later version's key.
        if meant := next((name for name in names if name.startswith(normal_key(key))), None):
            raise table.error(f"there is no setting named {one_line(key)}. Did you mean {meant}?")
    return table.settings(SAMPLING, without=unknown)
