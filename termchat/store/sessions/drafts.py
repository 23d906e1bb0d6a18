"""Keeps the unsent message of each window on each conversation."""

import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.store.entry import Shape
from termchat.store.sessions.parts import (
    attachment_table,
    parse_attachments,
    parse_pasted,
    pasted_keys,
)
from termchat.store.toml_file import load_entry, to_toml
from termchat.system.cache import digest, owner_of
from termchat.system.files import disk_error, matching, replacing, write_atomically
from termchat.system.process import is_running, process_token

BESIDE_SESSIONS, IN_STATE = ".drafts", "drafts"
_NO_PROCESS = "closed"
log = logging.getLogger(__name__)


class _DraftKeys(Shape):
    text: str = ""
    attachments: Any = None
    pasted: Any = None


class DraftOwner(NamedTuple):
    """The conversation that a draft is for."""

    folder: Path
    name: str = ""
    """The name of its file, which is empty for a new conversation."""


class DraftFile:
    """One window's draft, in a file named `<conversation>.<process>.<random>.toml`.

    It lies beside the sessions, and so moves with them, or failing that in the state folder.
    """

    def __init__(self, state: Path) -> None:
        self._state, self._suffix = state, _window_suffix()
        self._held: set[Path] = set()

    def claim(self, owner: DraftOwner) -> list[Message]:
        """Claim the drafts that no other window has, oldest first. `write` then replaces them."""
        drafts = []
        for path in draft_paths(owner, self._state):
            stem, process, *_ = path.name.split(".")
            if is_running(process):
                continue
            try:
                path = path.rename(path.with_name(stem + _window_suffix()))
            except FileNotFoundError:  # another window was quicker
                continue
            except OSError as error:
                log.warning("%s cannot be renamed: %r", path, error)
            if draft := _load(path):
                self._held.add(path)
                drafts += [] if draft in drafts else [draft]
        return drafts

    def write(self, owner: DraftOwner, draft: Message, release: bool = False) -> None:
        """Save the draft unless it is blank, then remove its earlier files.

        With `release`, another window may take it although this process goes on.
        """
        suffix = self._suffix.replace(process_token(), _NO_PROCESS) if release else self._suffix
        written = set() if draft.is_blank else {self._store(owner, draft, suffix)}
        self._held |= written
        for path in self._held - written:
            with suppress(OSError):  # the next write tries again
                path.unlink(missing_ok=True)
                self._held.remove(path)

    def _store(self, owner: DraftOwner, draft: Message, suffix: str) -> Path:
        attachments = [attachment_table(item) for item in draft.attachments] or None
        data = to_toml({"text": draft.text, "attachments": attachments} | pasted_keys(draft))
        path, spare = (stem.with_name(stem.name + suffix) for stem in _stems(owner, self._state))
        try:
            write_atomically(path, data)
        except TermchatError:
            try:
                with replacing(spare) as file:
                    file.write(data)
            except OSError as error:
                raise disk_error(spare.parent, error) from error
            return spare
        with suppress(OSError), path.with_name(".gitignore").open("x") as ignored:
            ignored.write("*\n")
        return path


def draft_paths(owner: DraftOwner, state: Path, ending: str = "*toml") -> list[Path]:
    """List every window's draft, oldest first, and any `<conversation>.toml` of format 1."""
    stems = _stems(owner, state)
    paths = (path for stem in stems for path in matching(stem.parent, f"{stem.name}.{ending}"))
    return sorted(paths, key=_written_at)


def _written_at(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0


def _stems(owner: DraftOwner, state: Path) -> tuple[Path, Path]:
    return (
        owner.folder / BESIDE_SESSIONS / digest(owner.name),
        state / IN_STATE / owner_of(owner.folder / owner.name),
    )


def _window_suffix() -> str:
    return f".{process_token()}.{secrets.token_hex(4)}.toml"


def _load(path: Path) -> Message | None:
    """Load a draft. Set a damaged one aside, where no write will reach it."""
    try:
        entry = load_entry(path, "session")
        keys = entry.parse(_DraftKeys, extra={})
        pasted = parse_pasted(keys.pasted, keys.text) or ()
        attachments = parse_attachments(entry, keys.attachments)
        return Message.of("user", keys.text, attachments, pasted=pasted)
    except TermchatError as error:
        log.warning("%s", error)
        with suppress(OSError):
            path.rename(path.with_suffix(f".damaged-{time.time_ns()}"))
        return None
