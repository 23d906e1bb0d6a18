"""Keeps an open conversation and its file in step."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import Attachment
from termchat.runtime.events import ConversationChanged, Noticed, SaveEvent, SaveFailed
from termchat.runtime.runtime import Runtime
from termchat.runtime.tasks import TICK_S, in_thread
from termchat.store.sessions.attachments import copy_attachments, locate, store_attachment
from termchat.store.sessions.file import ChangedOnDiskError, SessionFile
from termchat.store.sessions.rescue import RescueFile
from termchat.system.cache import owner_of

_File = TypeVar("_File", bound=Attachment)
_MERGE_ATTEMPTS = 5
_TICKS_PER_AUTOSAVE = 3  # while changes keep coming, as in a reply: each save costs the model


class UnsavedError(TermchatError):
    """A conversation could not go to its own file."""

    def __init__(self, cause: TermchatError, rescue: Path | None) -> None:
        kept = " Until then it is kept in a rescue file, which the app offers at its next start."
        super().__init__(cause.kind, cause.message + (kept if rescue else ""))
        self.cause, self.rescue = cause, rescue


class SessionSaver:
    """Saves a conversation, and merges in what other writers have saved.

    A failed save loses nothing: the conversation goes to a rescue file, and `tick` tries again.
    """

    def __init__(
        self,
        conversation: Conversation,
        file: SessionFile | None,
        runtime: Runtime,
        emit: Callable[[SaveEvent], object],
        *,
        keep: bool,
    ) -> None:
        """A conversation without a `file` gets one in the library if `keep` is set."""
        self.conversation, self.file, self._emit = conversation, file, emit
        self.problem: UnsavedError | None = None
        """Why the last save failed."""
        self.on_disk = file is not None
        """Whether its file has been read or written."""
        self._library = runtime.workspace.library if keep and not file else None
        self._writes, self._rescue = runtime.writes, RescueFile(runtime.workspace.folders.state)
        self._seals, self._lock = runtime.workspace.seals, asyncio.Lock()
        self.prompt_lock = asyncio.Lock()
        """Held while a turn makes its prompt, so that compared replies start in their order."""
        self._dirty = False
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
        return not (self._lock.locked() or (self.file and (self._dirty or self.problem)))

    def locate(self, attachment: _File) -> _File | None:
        return locate(self.folder, attachment) if self.folder else None

    def touch(self) -> None:
        """Note a change, for the next `tick` or `flush` to save."""
        if self.file is None and self._library and self.conversation.messages:
            self.file = self._library.new_file(self.conversation.title)
        self._dirty = True

    def commit(self) -> None:
        """Begin to save a change to the messages, and tell the front of it."""
        self.touch()
        self._writes.start(self._flush())
        self.announce()

    def announce(self) -> None:
        """Tell the front that the messages have changed."""
        self._emit(ConversationChanged())

    async def save(self) -> None:
        self.touch()
        await self.flush()

    async def flush(self) -> None:
        """Wait until all the changes so far are on disk, or `problem` is set."""
        await self._writes.protect(self._flush())

    def tick(self) -> None:
        """Save now and then while there are changes, and else look for another writer's."""
        if self.file is None or self._lock.locked():
            return
        self._ticks_dirty = self._ticks_dirty + 1 if self._dirty else 0
        if self.problem or self._ticks_dirty % _TICKS_PER_AUTOSAVE == 1:
            self._writes.start(self._flush())
        elif not self._dirty and self.file.changed:
            self._writes.start(self._refresh(self.file))

    async def warm_up(self) -> None:
        """Serialise a long conversation ahead of its first save, which a send has to wait for."""
        await asyncio.sleep(TICK_S)  # its thread would slow the first keys
        if self.file:
            await in_thread(self.file.serialise, self.conversation.copy())

    async def save_as(self, path: Path, unsent: Iterable[Attachment]) -> None:
        """Carry on in a new file, with copies of all attachments beside it, sent or not."""
        file, folder, copy = SessionFile(path), self.folder, self.conversation.copy()
        before, unsent_files = dict(copy.messages), list(filter(None, map(self.locate, unsent)))

        def write() -> None:
            if folder:
                moved = partial(self._seals.moved, source=folder, target=path.parent)
                copy_attachments(copy, folder, path.parent, moved)
            for found in unsent_files:
                store_attachment(path.parent, found)
            file.write(copy)

        await self._writes.submit(write)
        for n, message in copy.messages.items():
            if message is not before[n] and n in self.conversation.messages:
                files = {"attachments": message.attachments, "refreshed": message.refreshed}
                self.conversation.update(n, **files)
        self.file, self._library = file, None
        await self.save()

    def discard_if_empty(self) -> None:
        """Undo the creation of a file whose only message was taken back."""
        if not ((file := self.file) and (library := self._library)) or self.conversation.messages:
            return

        def discard() -> None:
            self._rescue.discard()
            with suppress(TermchatError):
                if file.fetch() is None:  # or another writer has added to it
                    library.discard(file.path)

        self.file, self.on_disk = None, False
        self._set_problem(None)
        self.announce()  # the draft moves before the file goes
        self._writes.submit(discard)

    async def _flush(self) -> None:
        async with self._lock:
            if not ((file := self.file) and (self._dirty or self.problem)):
                return
            rescued = self.problem.rescue if self.problem and not self._dirty else None
            problem = None
            try:
                await self._write(file)
            except Exception as error:
                rescued = rescued or await self._write_rescue(file)
                problem = UnsavedError(as_termchat_error(error), rescued)
            if file is self.file:
                self.on_disk |= problem is None
                self._set_problem(problem)

    async def _write(self, file: SessionFile) -> None:
        """Write the conversation, merging in first whatever another writer has put in the way."""
        for attempts_left in range(_MERGE_ATTEMPTS, -1, -1):
            copy, self._dirty = self.conversation.copy(), False
            try:
                await self._writes.submit(partial(self._store, file, copy, wait=not self.problem))
                return
            except ChangedOnDiskError:
                if not (attempts_left and await self._merge(file)):
                    raise

    def _store(self, file: SessionFile, copy: Conversation, *, wait: bool) -> None:
        file.write(copy, wait=wait)
        self._rescue.discard()

    async def _write_rescue(self, file: SessionFile) -> Path | None:
        with suppress(Exception):  # the failure of the save itself is the one to tell
            if file is self.file:
                copy = self.conversation.copy()
                return await self._writes.submit(partial(self._rescue.write, file, copy))
        return None

    async def _refresh(self, file: SessionFile) -> None:
        async with self._lock:
            with suppress(TermchatError):  # an edit may be half done; a save will tell of it
                await self._merge(file)

    async def _merge(self, file: SessionFile) -> bool:
        """Take in another writer's version of the file. Return whether there was one."""
        version = await self._writes.submit(file.fetch)
        if version is None or file is not self.file:
            return False
        if file.apply(version, self.conversation):
            self._dirty = True
            self._emit(ConversationChanged(merged=True))
        return True

    def _set_problem(self, problem: UnsavedError | None) -> None:
        earlier, self.problem = self.problem, problem
        if problem and (not earlier or (earlier.rescue and not problem.rescue)):
            self._emit(SaveFailed(problem))
        elif earlier and not problem:
            self._emit(Noticed("The conversation is saved again."))
