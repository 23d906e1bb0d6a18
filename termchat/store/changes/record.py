"""One turn's changes, kept in a folder that holds `record.json` and the old content of files.

Of what a tool has written, only a hash is kept until it is reverted. Of a private file, nothing is.
"""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from shutil import copyfile, rmtree
from zipfile import ZipFile

import msgspec

from termchat.core.conversation import Conversation
from termchat.core.diffs import diff
from termchat.core.errors import TermchatError
from termchat.core.text import counted
from termchat.media.privacy import MAX_SURVEYED, survey
from termchat.store.changes.versions import Version, read_version, restore
from termchat.system.files import disk_error, replacing, write_atomically
from termchat.system.process import is_running, process_token

MAX_SNAPSHOT_BYTES = 200 * 10**6
_HEARTBEAT_S = 0.2
_CLOCK_SLACK_S = 0.05
_EDITED = "it has been edited since"
_NO_COPY = "it was too large to keep a copy of"
_ONLY_COPY = "it may hold what was in a file of which there is no copy"


class TooManyFilesError(TermchatError):
    """A folder is too large for its changes to be found."""


class _Change(msgspec.Struct):
    before: Version | None
    after: Version | None
    moved_here: bool = False
    """Whether it is older than the call, and so was moved from where no copy was made."""
    by_command: bool = False
    """Whether it came about while a command ran, and so may also hold an edit of the user's."""

    @property
    def is_of_folder(self) -> bool:
        return all(version.is_folder for version in (self.before, self.after) if version)


class _Call(msgspec.Struct):
    """A call that is running, or that was when termchat was killed."""

    process: str
    began: float
    before: dict[str, Version | None]
    whole_folder: bool


class _RecordFile(msgspec.Struct):
    reply: str
    changes: dict[str, _Change] = {}
    call: _Call | None = None


@dataclass
class Reverted:
    restored: set[str] = field(default_factory=set)
    left: dict[str, str] = field(default_factory=dict)
    """Why each of the other files stays as it is."""
    kept: set[Path] = field(default_factory=set)
    """The folders with copies of what was replaced."""

    def __str__(self) -> str:
        left = (f" {name} stays as it is: {reason}." for name, reason in self.left.items())
        kept = (f" The replaced versions are in {folder}" for folder in sorted(self.kept))
        return f"Reverted {counted(len(self.restored), 'file')}.{''.join([*left, *kept])}"


class ChangeRecord:
    def __init__(self, path: Path, root: Path, own: Sequence[Path], reply: str = "") -> None:
        """Begin a record of the folder `root`, but for termchat's `own` paths in it.

        `reply` is the uid of the turn's first reply.
        """
        self.path, self._root, self._content = path, root, _RecordFile(reply)
        self._own = [each for each in own if root in each.parents]
        self._file, self._snapshot = path / "record.json", path / "snapshot.zip"
        self._replaced = path / "replaced"

    @property
    def reply(self) -> str:
        return self._content.reply

    @property
    def owner(self) -> str:
        return self.path.suffix.removeprefix(".")

    @property
    def files(self) -> list[str]:
        changes = self._content.changes.copy()  # a stopped call's thread may still be adding some
        return sorted(name for name, change in changes.items() if not change.is_of_folder)

    def load(self) -> None:
        """Read the record, and complete it if termchat was killed in the middle of a call."""
        self._content = msgspec.convert(json.loads(self._file.read_bytes()), _RecordFile)
        if (call := self._content.call) and not is_running(call.process):
            self._end_call(call, until=self._snapshot.stat().st_mtime + 2 * _HEARTBEAT_S)

    @contextmanager
    def watching(self, target: Path) -> Iterator[None]:
        """Record what the block does to a file, or to the whole working folder."""
        call, ended = self._begin_call(target), threading.Event()

        def beat() -> None:
            """Leave the time of a kill behind, after which any change is the user's."""
            while not ended.wait(_HEARTBEAT_S):
                with suppress(OSError):
                    os.utime(self._snapshot)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self._end_call(call)

    def diff(self) -> str:
        return "\n\n".join(map(self._diff, self.files))

    def revert(self) -> Reverted:
        """Restore each file that is still as the tools left it. The others stay on record."""
        if self._content.call:
            raise TermchatError("session", "A tool is still running here. Stop it, or wait for it.")
        changes, outcome = self._content.changes, Reverted()
        new = sorted((name for name in changes if not changes[name].before), reverse=True)
        obstacles = self._obstacles()
        for name in (*new, *sorted(changes.keys() - new)):
            problem = self._revert(name, obstacles.get(name, ""))
            if problem and not changes[name].is_of_folder:
                outcome.left[name] = problem
            elif not changes.pop(name).is_of_folder:
                outcome.restored.add(name)
        self._save()
        if self._replaced.exists():
            outcome.kept.add(self._replaced)
        return outcome

    def recount(self, conversation: Conversation) -> None:
        """Correct the number of changed files under each round of the reply, after `revert`."""
        children = conversation.children()
        rounds = [m for m in conversation.messages.values() if m.uid == self.reply]
        for message in rounds:
            if message.files_changed:
                conversation.update(message.id, files_changed=len(self.files))
            below = (conversation.messages[n] for n in children.get(message.id, ()))
            rounds.extend(each for each in below if each.role != "user")

    def _obstacles(self) -> dict[str, str]:
        """Say which files cannot be restored, and which cannot be removed without a loss."""
        changes = {name: self._content.changes[name] for name in self.files}
        lost = {n: _NO_COPY for n, c in changes.items() if c.before and not self._has(c.before)}
        return lost | {
            name: _ONLY_COPY
            for name, change in changes.items()
            if not change.before and (lost or change.moved_here) and not self._has(change.after)
        }

    def _revert(self, name: str, obstacle: str) -> str:
        """Restore one path, or return why not."""
        change, path = self._content.changes[name], self._root / name
        try:
            now, _ = read_version(path)
            if now == change.before:
                return ""
            if now != change.after or obstacle:
                return obstacle or _EDITED
            if change.by_command and path.is_file() and not path.is_symlink():
                (self._replaced / name).parent.mkdir(parents=True, exist_ok=True)
                copyfile(path, self._replaced / name)
            restore(path, now, change.before, self._copy(change.before))
        except OSError as error:
            return error.strerror or str(error)
        return ""

    def _diff(self, name: str) -> str:
        change = self._content.changes[name]
        now, data = read_version(self._root / name)
        title = name + (
            " (deleted)" if not change.after else "" if change.before else " (new file)"
        )
        if now != change.after:
            return f"{title}\n({_EDITED})"
        if (change.before and not self._has(change.before)) or (now and data is None):
            return f"{title}\n(too large to show)"
        sides = (self._copy(change.before), data or b"")
        if any(b"\0" in side for side in sides):
            return f"{title}\n(not text)"
        return f"{title}\n{diff(*(side.decode(errors='replace') for side in sides))}"

    def _has(self, version: Version | None) -> bool:
        return bool(version and (version.is_folder or (self.path / version.digest).exists()))

    def _copy(self, version: Version | None) -> bytes:
        return (self.path / version.digest).read_bytes() if version and version.digest else b""

    def _begin_call(self, target: Path) -> _Call:
        """Copy all that the call may change, before it starts."""
        whole = target == self._root
        paths = self._listing() if whole else [target, *target.parents]
        before, copied, room = {}, set(), MAX_SNAPSHOT_BYTES
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(self._snapshot) as file, ZipFile(file, "w") as snapshot:
                for path in (path for path in paths if self._root in path.parents):
                    version, data = read_version(path)
                    before[path.relative_to(self._root).as_posix()] = version
                    if version and data is not None and len(data) <= room:
                        room -= len(data)
                        if version.digest not in copied:
                            snapshot.writestr(version.digest, data)
                            copied.add(version.digest)
        except OSError as error:
            raise disk_error(self._snapshot, error) from error
        self._content.call = call = _Call(process_token(), time.time(), before, whole)
        self._save()
        return call

    def _end_call(self, call: _Call, until: float = float("inf")) -> None:
        """Note what has changed up to a time, and keep the copies of only that."""
        listed = self._listing() if call.whole_folder else []
        names = {path.relative_to(self._root).as_posix() for path in listed} | call.before.keys()
        with ZipFile(self._snapshot) as snapshot:
            copied = set(snapshot.namelist())
            for name in names:
                path, before = self._root / name, call.before.get(name)
                if (after := read_version(path)[0]) == before:
                    continue
                status = path.lstat() if after else None
                if status and status.st_ctime > until and not (after and after.is_folder):
                    continue
                if before and before.digest in copied:
                    write_atomically(self.path / before.digest, snapshot.read(before.digest))
                older = bool(status and status.st_mtime < call.began - _CLOCK_SLACK_S)
                unknown = bool(after and not before and after.digest not in copied)
                self._note(name, _Change(before, after, older and unknown, call.whole_folder))
        self._content.call = None
        self._save()

    def _note(self, name: str, change: _Change) -> None:
        """Join a change to the turn's earlier one, unless the user edited the file in between."""
        earlier = self._content.changes.pop(name, None)
        if earlier and earlier.after == change.before:
            change.before, change.moved_here = earlier.before, earlier.moved_here
            change.by_command |= earlier.by_command
        if change.before != change.after:
            self._content.changes[name] = change

    def _listing(self) -> list[Path]:
        """List what may be copied, the small files first so that most of them have room."""
        found = list(islice(survey(self._root), MAX_SURVEYED + 1))
        if len(found) > MAX_SURVEYED:
            raise TooManyFilesError("disk", f"{self._root} has over {MAX_SURVEYED:,} files.")
        paths = (path for path, reason in found if not reason)
        paths = (path for path in paths if not any(map(path.is_relative_to, self._own)))
        return sorted(paths, key=_size)

    def _save(self) -> None:
        """Write the record, and remove the copies that it no longer needs."""
        content = self._content
        if not (content.changes or content.call or self._replaced.exists()):
            rmtree(self.path, ignore_errors=True)
            return
        # The standard library's JSON can hold a file name that is not Unicode.
        write_atomically(self._file, json.dumps(msgspec.to_builtins(content)).encode())
        needed = {change.before.digest for change in content.changes.values() if change.before}
        for path in () if content.call else self.path.iterdir():
            if path not in (self._file, self._replaced) and path.name not in needed:
                path.unlink()


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:  # it has just been removed
        return 0
