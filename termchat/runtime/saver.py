"""Keeps the open conversation and its file in step."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.text import valid_unicode
from termchat.runtime.events import ConversationChanged, Noticed, SaveFailed, SessionEvent
from termchat.store.attachments import copy_attachments, locate, store_attachment
from termchat.store.library import SessionLibrary
from termchat.store.session_file import ChangedOnDiskError, SessionFile
from termchat.system.cache import owner_of

_MERGE_ATTEMPTS = 5
_TICKS_PER_AUTOSAVE = 3  # while changes keep coming, as in a reply: each save costs the model


class SessionSaver:
    """Saves and merges. A failed save loses nothing: `tick` tries again."""

    def __init__(
        self,
        conversation: Conversation,
        file: SessionFile | None,
        library: SessionLibrary | None,
        emit: Callable[[SessionEvent], object],
    ) -> None:
        """`library` gives a new conversation its file. With neither, nothing is saved."""
        self.conversation, self.file = conversation, file
        self.problem: TermchatError | None = None
        """Why the last save failed."""
        self._library, self._emit = library, emit
        self._dirty = self._warm = False
        self._writing: threading.Thread | None = None
        self._written = True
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

    def locate(self, attachment: Attachment) -> Attachment | None:
        return locate(self.folder, attachment) if self.folder else None

    def touch(self) -> None:
        """Have the next `tick` save."""
        self._dirty = True

    def commit(self, *, now: bool = True) -> None:
        """Save a change to the messages, now or at the next tick, and tell the front of it."""
        self.save() if now else self.touch()
        self._emit(ConversationChanged())

    def save(self) -> None:
        """Write now, taking in first whatever another writer has added."""
        self._await_writer()
        if self.file is None and self._library and self.conversation.messages:
            self.file = self._library.new_file(self.conversation.title)
        if self.file is None:
            return
        self._dirty = True
        try:
            for _ in range(_MERGE_ATTEMPTS):
                with suppress(ChangedOnDiskError):
                    self.file.write(self.conversation)
                    self._dirty = False
                    break
                self._merge(self.file)
        except TermchatError as error:
            self._set_problem(error)
        else:
            self._set_problem(None)

    def flush(self) -> None:
        self._await_writer()
        if self._dirty:
            self.save()

    def tick(self) -> None:
        if self.file is None or (self._writing and self._writing.is_alive()):
            return
        if not self._await_writer() or self.problem:
            self.save()
        elif self._dirty:
            self._ticks_dirty += 1
            if self._ticks_dirty % _TICKS_PER_AUTOSAVE == 1:
                self._write_behind(self.file)
        else:
            self._ticks_dirty = 0
            with suppress(TermchatError):  # half-way through an edit, perhaps; a save will say
                self._merge(self.file)

    def warm_up(self) -> None:
        """Serialise a long conversation ahead of its first save, which a send has to wait for."""
        if self.file and not self._warm:
            self._warm, copy = True, self.conversation.copy()
            threading.Thread(target=self.file.serialise, args=(copy,), daemon=True).start()

    def rename(self, title: str) -> None:
        if not title.strip():
            raise TermchatError("session", "A title cannot be empty. Give it at least a word.")
        self.conversation.title = valid_unicode(" ".join(title.split()))
        self.save()

    def save_as(self, path: Path, unsent: Iterable[Attachment]) -> None:
        """Carry on in a new file, with copies of all attachments beside it, sent or not."""
        self._await_writer()
        file = SessionFile(path)
        if self.folder:
            copy_attachments(self.conversation, self.folder, path.parent)
        for found in filter(None, map(self.locate, unsent)):
            store_attachment(path.parent, found)
        file.write(self.conversation)
        self.file, self._library, self._dirty = file, None, False
        self._set_problem(None)

    def discard_if_empty(self) -> None:
        """Undo the creation of a file whose only message was taken back."""
        self._await_writer()
        if self.file and self._library and not self.conversation.messages:
            with suppress(OSError):
                self.file.path.unlink()
            self.file, self._dirty = None, False
            self._set_problem(None)

    def _write_behind(self, file: SessionFile) -> None:
        copy, self._dirty, self._written = self.conversation.copy(), False, False

        def write() -> None:
            with suppress(ChangedOnDiskError, TermchatError):  # `save` deals with both
                file.write(copy)
                self._written = True

        self._writing = threading.Thread(target=write, name="autosave")
        self._writing.start()

    def _await_writer(self) -> bool:
        """Returns whether the last write in the background succeeded."""
        if self._writing:
            self._writing.join()
        written, self._written, self._writing = self._written, True, None
        self._dirty |= not written
        return written

    def _merge(self, file: SessionFile) -> None:
        if file.merge(self.conversation):
            self._dirty = True
            self._emit(ConversationChanged(merged=True))

    def _set_problem(self, problem: TermchatError | None) -> None:
        earlier, self.problem = self.problem, problem
        if problem and not earlier:
            self._emit(SaveFailed(problem))
        elif earlier and not problem:
            self._emit(Noticed("The conversation is saved again."))
