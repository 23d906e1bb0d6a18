"""Holds what the user has written but the model has not been given."""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Sequence
from pathlib import Path

from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import Attachment, Message
from termchat.core.text import valid_unicode
from termchat.runtime.events import Failed
from termchat.runtime.session.session import Session
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from termchat.ui.composer.state.pastes import Pastes
from termchat.ui.updates import DraftChanged, Emit

_TAG = re.compile(r"\[img-(\d{1,6})\]")


class ComposerState:
    """The draft, and messages waiting their turn. On disk they are one draft."""

    def __init__(self, session: Session, emit: Emit) -> None:
        self._session, self._emit, self.pastes = session, emit, Pastes()
        self._file = DraftFile(session.runtime.workspace.folders.state)
        self.draft = _joined(*map(self.pastes.learn, self._file.claim(self._owner)))
        self.problem: TermchatError | None = None
        """Why the draft is not on disk."""
        self.held_back = ""
        """Text that was not sent, as it looks like a mistyped command. A second Enter sends it."""
        self._queued: tuple[DraftOwner, Message, bool] | None = None
        self._last_write: asyncio.Task[None] | None = None
        self.closed = False
        """Whether the user has left it, so that its draft is free for another window."""
        self.waiting: deque[Message] = deque()
        self.editing: int | None = None
        """The message that the draft will become a sibling of."""
        self._set_aside = self._unedited = self._cleared = Message()

    @property
    def unsent(self) -> Message:
        queued = (*self._session.being_saved, *self.waiting)
        return self.pastes.marked(_joined(*queued, self.draft, self._set_aside))

    def type(self, text: str) -> None:
        self.draft = self.draft.revised(text=valid_unicode(text))

    def rewrite(self, before: str, after: str) -> None:
        """Take an editor's version of the text, keeping what was given back while it was open."""
        returned = self.draft.text.removesuffix(before).rstrip("\n")
        self.put(self.draft.revised(text="\n\n".join(filter(None, (returned, after)))))

    def put(self, draft: Message) -> None:
        self._session.runtime.workspace.library.release(self.draft.attachments)
        self.draft = draft
        self._emit(DraftChanged(draft))

    def pop(self) -> Message:
        """Empty the composer, which ends an edit."""
        draft, aside = self.draft, self._set_aside
        self.editing, self._set_aside = None, Message()
        self.put(aside)
        return self.pastes.marked(draft)

    def clear(self) -> bool:
        """Put the text and the attachments away, for `restore`. False if there were none."""
        if written := bool(self.draft.parts):
            self._cleared = self.draft
            self.put(Message())
        return written

    def restore(self) -> bool:
        """Bring back what was cleared last. False if nothing was."""
        cleared, self._cleared = self._cleared, Message()
        if cleared.parts:
            self.put(_joined(cleared, self.draft) if self.draft.parts else cleared)
        return bool(cleared.parts)

    def give_back(self, *drafts: Message) -> None:
        """Return unsent messages, ahead of what is being written.

        They do not join an edit, since cancelling that would throw them away.
        """
        returned = [*drafts, *self.waiting]
        self.waiting.clear()
        if self.editing is None:
            self.put(_joined(*returned, self.draft))
        else:
            self._set_aside = _joined(*returned, self._set_aside)

    def begin_edit(self, message_id: int, draft: Message, *, changed: bool = False) -> None:
        """Set the draft aside for an edit. An earlier edit is dropped only if it is unchanged."""
        draft = self.pastes.learn(draft)
        if self.editing is None or self.draft != self._unedited:
            self._set_aside = _joined(self.draft, self._set_aside)
        self.editing, self._unedited = message_id, Message() if changed else draft
        self.put(draft)

    def cancel_edit(self) -> bool:
        """Drop the edit and bring back the earlier draft. False if there was no edit."""
        if editing := self.editing is not None:
            self.pop()
        return editing

    def keep_edit_as_draft(self) -> None:
        """Turn the edit into a plain draft, since there is no message left to edit."""
        edit = self.pop()
        self.put(_joined(edit, self.draft))

    def add(self, attachment: Attachment) -> None:
        if attachment not in self.draft.attachments:
            self.put(self.draft.revised(attachments=(*self.draft.attachments, attachment)))

    def detach(self, index: int) -> None:
        """Remove an attachment and its tag. Later images' tags go on naming the same images."""
        text, attachments = self.draft.text, list(self.draft.attachments)
        if (gone := image_number(attachments, index)) is not None:
            count = sum(attachment.kind == "image" for attachment in attachments)
            moves = {number: f"[img-{number - 1}]" for number in range(gone + 1, count)}
            moves[gone] = ""
            text = _TAG.sub(lambda tag: moves.get(int(tag[1]), tag[0]), text)
        del attachments[index]
        self.put(Message.of("user", text, tuple(attachments)))

    def move_to(self, session: Session, emit: Emit) -> None:
        """Go from one new conversation to another. They have one draft between them."""
        self._session, self._emit = session, emit

    @property
    def saving(self) -> bool:
        return self._last_write is not None and not self._last_write.done()

    def save(self) -> None:
        """Queue a write of any change at once, so that it reaches the disk before any later save.

        Each tick calls this, which also tries again after a failure.
        """
        saver, writes = self._session.saver, self._session.runtime.writes
        release = self.closed and (saver.on_disk or saver.path is None)
        content = (self._owner, self.unsent, release)
        if content != self._queued or (self.problem and not self.saving):
            self._queued, writing = content, writes.submit(lambda: self._file.write(*content))
            self._last_write = writes.start(self._check(writing))

    async def flush(self) -> None:
        self.save()
        if self._last_write:
            await asyncio.shield(self._last_write)

    async def _check(self, writing: Awaitable[None]) -> None:
        try:
            await writing
        except Exception as error:
            told, cause = self.problem, as_termchat_error(error).message
            self.problem = TermchatError("disk", f"The draft is not saved. {cause}")
            if not told:
                self._emit(Failed(self.problem))
        else:
            self.problem = None

    @property
    def _owner(self) -> DraftOwner:
        saver = self._session.saver
        name = saver.path.name if saver.path and saver.on_disk else ""
        return DraftOwner(saver.folder or Path(), name)


def image_number(attachments: Sequence[Attachment], index: int) -> int | None:
    """Return the N of an attachment's `[img-N]` tag; None for a document."""
    kinds = [attachment.kind for attachment in attachments]
    return kinds[:index].count("image") if kinds[index] == "image" else None


def _joined(*drafts: Message) -> Message:
    texts: list[str] = []
    attachments: tuple[Attachment, ...] = ()
    for draft in (each for each in drafts if not each.is_blank):
        texts.append(_shifted(draft, sum(each.kind == "image" for each in attachments)))
        attachments += draft.attachments
    return Message.of("user", "\n\n".join(filter(None, texts)), attachments)


def _shifted(draft: Message, by: int) -> str:
    count = sum(attachment.kind == "image" for attachment in draft.attachments)
    moves = {number: f"[img-{number + by}]" for number in range(count)}
    return _TAG.sub(lambda tag: moves.get(int(tag[1]), tag[0]), draft.text) if by else draft.text
