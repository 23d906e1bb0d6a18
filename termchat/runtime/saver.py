"""Keeps the open conversation and its file in step."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.runtime.events import ConversationChanged, Noticed, SaveFailed, SessionEvent
from termchat.runtime.pump import Call
from termchat.runtime.workspace import Workspace
from termchat.store.sessions.attachments import copy_attachments, locate, store_attachment
from termchat.store.sessions.file import ChangedOnDiskError, DiskVersion, SessionFile
from termchat.store.sessions.rescue import RescueFile
from termchat.system.cache import owner_of
from termchat.system.files import remove

_MERGE_ATTEMPTS = 5
_TICKS_PER_AUTOSAVE = 3  # while changes keep coming, as in a reply: each save costs the model


class UnsavedError(TermchatError):
    """A conversation could not go to its own file."""

    def __init__(self, cause: TermchatError, rescue: Path | None) -> None:
        kept = " Until then it is kept in a rescue file, which the app offers at its next start."
        super().__init__(cause.kind, cause.message + (kept if rescue else ""))
        self.cause, self.rescue = cause, rescue


class SessionSaver:
    """Saves and merges, one step at a time, through the workspace's `DiskThread`.

    A failed save loses nothing: the conversation goes to a rescue file, and `tick` tries again.
    """

    def __init__(
        self,
        conversation: Conversation,
        file: SessionFile | None,
        workspace: Workspace,
        emit: Callable[[SessionEvent], object],
        *,
        keep: bool,
    ) -> None:
        """A conversation without a `file` gets one in the library if `keep` is set."""
        self.conversation, self.file, self._emit = conversation, file, emit
        self.problem: UnsavedError | None = None
        """Why the last save failed."""
        self.on_disk = file is not None
        """Whether its file has been read or written."""
        self._library = workspace.library if keep and not file else None
        self._disk, self._rescue = workspace.disk, RescueFile(workspace.folders.state)
        self._dirty = self._warm = self._busy = False
        self._wanted: list[Call] = []
        """What follows each of the saves that have yet to begin."""
        self._ticks_dirty = 0

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    @property
    def folder(self) -> Path | None:
        """Where attachments are stored. None for a conversation that is not kept."""
        if self.file:
            return self.file.path.parent
        return self._library.folder if self._library else None

    @property
    def owner(self) -> str:
        return owner_of(self.file.path) if self.file else ""

    @property
    def saved(self) -> bool:
        """Whether its file holds all of it, if it has one."""
        return not (self._busy or (self.file and (self._dirty or self.problem)))

    def locate(self, attachment: Attachment) -> Attachment | None:
        return locate(self.folder, attachment) if self.folder else None

    def touch(self) -> None:
        """Have the next `tick` save."""
        self._dirty = True

    def commit(self, *, now: bool = True, then: Call = lambda: None) -> None:
        """Save a change to the messages, now or at the next tick, and tell the front of it."""
        self.save(then) if now else self.touch()
        self._emit(ConversationChanged())

    def save(self, then: Call = lambda: None) -> None:
        """Write, taking in first whatever another writer has added.

        `then` is called once all that the conversation holds now is on disk, or `problem` is set.
        """
        if self.file is None and self._library and self.conversation.messages:
            self.file = self._library.new_file(self.conversation.title)
        self._dirty = True
        self._wanted.append(then)
        self._begin()

    def flush(self, then: Call = lambda: None) -> None:
        """Like `save`, but it writes only if there is need."""
        if self._dirty or self._busy or self.problem:
            self._wanted.append(then)
            self._begin()
        else:
            then()

    def tick(self) -> None:
        if self.file is None or self._busy:
            return
        self._ticks_dirty = self._ticks_dirty + 1 if self._dirty else 0
        if self.problem or self._ticks_dirty % _TICKS_PER_AUTOSAVE == 1:
            self.flush()
        elif not self._dirty and self.file.changed:
            self._busy = True
            self._disk.submit(self.file.fetch, partial(self._on_fetched, self.file))

    def warm_up(self) -> None:
        """Serialise a long conversation ahead of its first save, which a send has to wait for."""
        if self.file and not self._warm:
            self._warm, copy = True, self.conversation.copy()
            threading.Thread(target=self.file.serialise, args=(copy,), daemon=True).start()

    def save_as(
        self,
        path: Path,
        unsent: Iterable[Attachment],
        done: Callable[[Path | TermchatError], object],
    ) -> None:
        """Carry on in a new file, with copies of all attachments beside it, sent or not."""
        file, folder, copy = SessionFile(path), self.folder, self.conversation.copy()
        before, files = dict(copy.messages), list(filter(None, map(self.locate, unsent)))

        def write() -> Path:
            if folder:
                copy_attachments(copy, folder, path.parent)
            for found in files:
                store_attachment(path.parent, found)
            file.write(copy)
            return path

        def move(result: Path | TermchatError) -> None:
            if isinstance(result, Path):
                for n, message in copy.messages.items():
                    if message is not before[n] and n in self.conversation.messages:
                        self.conversation.update(n, attachments=message.attachments)
                self.file, self._library = file, None
                self.save()
            done(result)

        self._disk.submit(write, move)

    def discard_if_empty(self) -> None:
        """Undo the creation of a file whose only message was taken back."""
        if not ((file := self.file) and self._library and not self.conversation.messages):
            return

        def discard() -> None:
            self._rescue.discard()
            if file.fetch() is None:  # or another writer has added to it
                remove(file.path)

        self.file, self.on_disk = None, False
        self._set_problem(None)
        self._emit(ConversationChanged())  # the draft moves before the file goes
        self._disk.submit(discard, lambda _: None)

    def _begin(self) -> None:
        if self._wanted and not self._busy:
            waiting, self._wanted = self._wanted, []
            self._write(waiting, _MERGE_ATTEMPTS)

    def _write(self, waiting: list[Call], attempts: int) -> None:
        if (file := self.file) is None or not (self._dirty or self.problem):
            self._end(waiting)
            return
        copy, problem = self.conversation.copy(), self.problem
        rescued = problem.rescue if problem and not self._dirty else None
        self._busy, self._dirty = True, False

        def write() -> DiskVersion | None:
            """On the disk's thread. Gives another writer's version, if that is in the way."""
            try:
                try:
                    file.write(copy, wait=problem is None)
                except ChangedOnDiskError:
                    if attempts and (version := file.fetch()):
                        return version
                    raise
            except TermchatError as error:
                raise UnsavedError(error, rescued or self._try_rescue(file, copy)) from error
            self._rescue.discard()
            return None

        def written(result: DiskVersion | TermchatError | None) -> None:
            if file is not self.file or isinstance(result, DiskVersion):
                self._merge(file, result)
                self._dirty = True
                self._write(waiting, attempts - 1)
            else:
                self.on_disk |= result is None
                assert result is None or isinstance(result, UnsavedError)
                self._set_problem(result)
                self._end(waiting)

        self._disk.submit(write, written)

    def _try_rescue(self, file: SessionFile, copy: Conversation) -> Path | None:
        with suppress(TermchatError):
            return self._rescue.write(file, copy)
        return None

    def _on_fetched(self, file: SessionFile, result: DiskVersion | TermchatError | None) -> None:
        """An error may be an edit that is half done. A save will tell of it."""
        self._merge(file, result)
        self._end([])

    def _merge(self, file: SessionFile, version: DiskVersion | TermchatError | None) -> None:
        current = file is self.file
        if current and isinstance(version, DiskVersion) and file.apply(version, self.conversation):
            self._dirty = True
            self._emit(ConversationChanged(merged=True))

    def _end(self, waiting: list[Call]) -> None:
        self._busy = False
        for then in waiting:
            then()
        self._begin()

    def _set_problem(self, problem: UnsavedError | None) -> None:
        earlier, self.problem = self.problem, problem
        if problem and (not earlier or (earlier.rescue and not problem.rescue)):
            self._emit(SaveFailed(problem))
        elif earlier and not problem:
            self._emit(Noticed("The conversation is saved again."))
