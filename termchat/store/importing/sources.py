"""Tells by its content which program a file is from, and loads its conversations."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.media.decoding import decode
from termchat.media.files import is_file
from termchat.store.importing.archive import Archive, open_zip
from termchat.store.importing.chatgpt import parse_chatgpt
from termchat.store.importing.claude import parse_claude
from termchat.store.importing.database import Database
from termchat.store.importing.foreign import ForeignChat, Loss
from termchat.store.importing.llm_logs import LlmLogs, is_llm
from termchat.store.importing.oterm import is_oterm, load_oterm
from termchat.store.library.summary import modified

_ACCEPTED = "Give ChatGPT's or Claude's export, llm's logs.db or oterm's store.db."
_DATABASES = ("logs.db", "store.db")
_SPACE = re.compile(r"\s*")
_START_BYTES = 4096
_MAX_OTHER_ITEMS = 1000
"""How many items of a list may be no conversations before it is taken for something else."""


def load_source(path: Path) -> Iterator[ForeignChat | Loss]:
    """Yield each conversation, or why it is lost. A file that is damaged yields none at all."""
    if os.path.isdir(path):  # noqa: PTH112 (false, not an error, for a name that is too long)
        if database := next(filter(is_file, (path / name for name in _DATABASES)), None):
            yield from _load_database(database)
        else:
            yield from _load_export(path, Archive.of_folder(path))
    elif (start := _first_bytes(path)).startswith(b"SQLite format 3\0"):
        yield from _load_database(path)
    elif start.startswith(b"PK"):
        with open_zip(path) as archive:
            yield from _load_export(path, archive)
    else:
        yield from _load_export(path, Archive.of_folder(path.parent, only=path))


def _first_bytes(path: Path) -> bytes:
    """Return nothing for a file that cannot be read. Reading it whole will then say why."""
    with suppress(OSError):
        if is_file(path):
            with path.open("rb") as file:
                return file.read(16)
    return b""


def _load_database(path: Path) -> Iterator[ForeignChat]:
    try:
        with closing(Database(path)) as database:
            database.begin()
            if is_llm(database):
                yield from LlmLogs(database).chats()
            elif is_oterm(database):
                yield from load_oterm(database, modified(path))
            else:
                raise TermchatError("session", f"{path} is some other database. {_ACCEPTED}")
    except (sqlite3.Error, UnicodeDecodeError) as error:  # the latter, from a damaged schema
        cause = error if isinstance(error, sqlite3.Error) else "it is damaged"
        advice = "Close the program that uses it, or import a backup."
        raise TermchatError("session", f"Cannot read {path}: {cause}. {advice}") from None


def _load_export(path: Path, archive: Archive) -> Iterator[ForeignChat | Loss]:
    if not (histories := archive.histories()):
        problem = f"{path} holds no conversations.json. If there is another zip in it, give that."
        several = "Of Claude's several zips, give conversations-000.zip."
        raise TermchatError("session", f"{problem} {several} {_ACCEPTED}")
    for name, read in histories:  # one at a time, and so twice, rather than all in memory
        _check(name, read())
    for name, read in histories:
        for number, item in enumerate(_items(name, read()), 1):
            yield _conversation(item, number, archive)


def _check(name: str, data: bytes) -> None:
    found = others = 0
    for item in _items(name, data):
        _refuse_manifest(name, item)
        found += _is_conversation(item)
        others += not _is_conversation(item)
        if others > _MAX_OTHER_ITEMS:
            break
    if others > (_MAX_OTHER_ITEMS if found else 0):
        problem = f"{name} is JSON, but no list of conversations with mapping or chat_messages."
        raise TermchatError("session", f"{problem} Give the export's zip or conversations.json.")


def _refuse_manifest(name: str, item: object) -> None:
    """Name what to download, where Claude's export is a list of links."""
    match item:
        case {"data_files": list(files)}:
            listed = (str(file.get("filename")) for file in files if isinstance(file, dict))
            zips = [each for each in listed if each.startswith("conversations")]
            wanted = one_line(", ".join(zips), 200) or "the conversations zip"
            problem = f"{name} holds only the links to Claude's export."
            advice = f"Open the export_url of {wanted} in your browser, and import what it saves."
            raise TermchatError("session", f"{problem} {advice}")


def _is_conversation(item: object) -> bool:
    return isinstance(item, dict) and ("mapping" in item or "chat_messages" in item)


def _conversation(item: object, number: int, archive: Archive) -> ForeignChat | Loss:
    keys = item if isinstance(item, dict) else {}
    try:
        return parse_chatgpt(item, archive.find_file) if "mapping" in keys else parse_claude(item)
    except msgspec.ValidationError as error:
        name = keys.get("title") or keys.get("name") or f"number {number}"
        return Loss("conversation", one_line(str(name)), f"it is damaged: {error}")


def _items(name: str, data: bytes) -> Iterator[object]:
    """Yield the values of a JSON list or of JSON Lines one by one, which spares memory."""
    if not decode(data[:_START_BYTES]).text.lstrip().startswith(("[", "{")):
        problem = "is not JSON, which starts with [ or {, nor a zip or a database"
        raise TermchatError("session", f"{name} {problem if data else 'is empty'}. {_ACCEPTED}")
    text, decoder = decode(data).text, json.JSONDecoder(strict=False)
    del data

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    at = skip(0)
    listed = text.startswith("[", at)
    at = skip(at + listed)
    try:
        while not (text.startswith("]", at) if listed else at == len(text)):
            item, at = decoder.raw_decode(text, at)
            yield from _unwrapped(item)
            at = skip(at)
            at = skip(at + text.startswith(",", at))
        if listed and skip(at + 1) < len(text):
            raise json.JSONDecodeError("Extra data", text, at + 1)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "a value is too long or deep"
        problem = f"{name} is damaged or cut short ({cause})."
        raise TermchatError("session", f"{problem} Download it again.") from None


def _unwrapped(item: object) -> list[object]:
    match item:
        case {"conversations": list(items)}:
            return items
    return [item]
