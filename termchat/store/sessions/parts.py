"""Writes and parses the parts of a message: attachments, passages, tool calls and pastes."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from termchat.core.message import (
    Attachment,
    AttachmentKind,
    DocumentPart,
    ImagePart,
    Message,
    Range,
    ToolCallPart,
    ToolResultPart,
)
from termchat.core.passages import Passage, ReadChoice, ReadingPart, ReadMode
from termchat.store.entry import Entry, Shape, listed

MAX_INTEGER = 2**63 - 1
Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
_IMAGE_SUFFIX = re.compile(r"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|hei[cf]|avif)")


class _AttachmentKeys(Shape):
    path: str
    name: str | None = None
    kind: AttachmentKind | None = None
    encoding: str = ""
    readable: bool = False
    read_as: ReadChoice = "whole"
    only: str = ""
    files_read: Count = 0
    files_left_out: Count = 0
    pictures: Count = 0
    attached_from: str = ""
    attached_through: str = ""
    attached_seal: str = ""
    replaces_id: str = ""
    what_changed: str = ""


class _ReadingKeys(Shape):
    mode: ReadMode
    documents: Any = None
    ids: tuple[str, ...] = ()
    read: Count = 0
    total: Count = 0
    passages: Any = None
    in_view: Any = None
    pictures: Any = None


class _PassageKeys(Shape):
    text: str
    name: str = ""
    where: str = ""


class _CallKeys(Shape):
    id: str
    name: str
    arguments: Any = "{}"
    signature: str = ""


class _ResultKeys(Shape):
    call: str
    seconds: Annotated[float, Meta(ge=0, le=10**9)] = 0.0
    cut: Count = 0


class _SpanKeys(Shape):
    start: int
    end: int


def with_extra(table: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Put back the unknown keys. Those from inside a known table are kept under its name."""
    for key, value in extra.items():
        table[key] = {**(table[key] or {}), **value} if key in table else value
    return table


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
            "pictures": attachment.pictures,
            "attached_from": attachment.origin,
            "attached_through": attachment.link,
            "attached_seal": attachment.seal,
            "replaces_id": attachment.replaces,
            "what_changed": attachment.changes,
        }
        table |= {key: value for key, value in details.items() if value}
    return with_extra(table, attachment.extra)


def parse_attachments(entry: Entry, value: object) -> list[Attachment]:
    """Parse the attachments of a message or a draft. A path alone will do for one."""
    attachments: list[Attachment] = []
    for number, raw in enumerate(listed(value), 1):
        item = entry.child({"path": raw} if isinstance(raw, str) else raw, f"attachment {number}")
        extra: dict[str, Any] = {}
        keys = item.parse(_AttachmentKeys, extra)
        path = PurePosixPath(keys.path.replace("\\", "/"))
        name = path.name if keys.name is None else keys.name
        if keys.kind == "image" or (not keys.kind and _IMAGE_SUFFIX.fullmatch(path.suffix)):
            attachments.append(ImagePart(name, b"", keys.path, extra))
        else:
            if not (part := Range.parse(keys.only)) and keys.only:
                raise item.wrong("only", keys.only, 'a range such as "pages 10-20"')
            document = DocumentPart(
                name,
                path=keys.path,
                extra=extra,
                encoding=keys.encoding,
                readable=keys.readable,
                read=keys.read_as,
                range=part,
                files=keys.files_read,
                left_out=keys.files_left_out,
                pictures=keys.pictures,
                origin=keys.attached_from,
                link=keys.attached_through,
                seal=keys.attached_seal,
                replaces=keys.replaces_id,
                changes=keys.what_changed,
            )
            attachments.append(document)
    return attachments


def parse_refreshed(entry: Entry, value: object) -> tuple[DocumentPart, ...]:
    return tuple(each for each in parse_attachments(entry, value) if isinstance(each, DocumentPart))


def reading_table(reading: ReadingPart) -> dict[str, Any]:
    table = {
        "mode": reading.mode,
        "documents": list(reading.documents),
        "ids": list(reading.ids),
        "read": reading.read,
        "total": reading.total,
        "passages": [vars(passage) for passage in reading.passages],
        "in_view": [vars(passage) for passage in reading.in_view],
        "pictures": [vars(place) for place in reading.pictures],
    }
    return {key: value for key, value in table.items() if value}


def parse_readings(message: Entry, value: object) -> list[ReadingPart]:
    readings = []
    for entry in message.children(value, "documents_read"):
        keys = entry.parse(_ReadingKeys)
        names = tuple(listed(keys.documents))
        if not all(isinstance(name, str) for name in names):
            raise entry.wrong("documents", keys.documents, "a list of names in quotes")
        passages, in_view = _passages(entry, keys.passages), _passages(entry, keys.in_view)
        details = (keys.read, keys.total, _passages(entry, keys.pictures), keys.ids)
        readings.append(ReadingPart(keys.mode, names, passages, in_view, *details))
    return readings


def _passages(entry: Entry, value: object) -> tuple[Passage, ...]:
    keys = (table.parse(_PassageKeys) for table in entry.children(value, "passage"))
    return tuple(Passage(each.name, each.where, each.text) for each in keys)


def tool_keys(message: Message) -> dict[str, Any]:
    """Return the keys of a call or a result. None stands for a key that is left out."""
    if result := message.tool_result:
        return {
            "call": result.call,
            "error": message.error or ("failed" if result.error else None),
            "seconds": result.seconds or None,
            "cut": result.cut or None,
        }
    return {"tool_calls": list(map(_call_table, message.tool_calls))} if message.tool_calls else {}


def _call_table(call: ToolCallPart) -> dict[str, str]:
    table = {"id": call.id, "name": call.name, "arguments": call.arguments}
    return table | {"signature": call.signature} if call.signature else table


def with_result(entry: Entry, message: Message) -> Message:
    """Make a `tool` message's result out of the keys that only that role has."""
    extra: dict[str, Any] = {}
    keys = replace(entry, raw=message.extra).parse(_ResultKeys, extra)
    result = ToolResultPart(keys.call, message.text, bool(message.error), keys.seconds, keys.cut)
    return message.revised(tool_result=result, extra=extra)


def parse_calls(message: Entry, value: object) -> list[ToolCallPart]:
    return [_call(entry) for entry in message.children(value, "tool call")]


def _call(entry: Entry) -> ToolCallPart:
    keys = entry.parse(_CallKeys)
    arguments = keys.arguments
    if isinstance(arguments, dict):  # as a person would type them
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    if not isinstance(arguments, str):
        raise entry.wrong("arguments", arguments, "a JSON object in quotes, or a table")
    return ToolCallPart(keys.id, keys.name, arguments, keys.signature)


def pasted_keys(message: Message) -> dict[str, Any]:
    spans = [{"start": start, "end": end} for start, end in message.pasted]
    return {"pasted": spans} if spans else {}


def parse_pasted(value: object, text: str) -> tuple[tuple[int, int], ...] | None:
    """Parse the spans of pastes, or return None. Spans that an edit has spoilt are dropped."""
    try:
        spans = msgspec.convert(value, list[_SpanKeys])
    except msgspec.ValidationError:
        return None
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(text)]
    in_order = edges == sorted(edges)
    return tuple((span.start, span.end) for span in spans if in_order and span.start < span.end)
