"""Loads what the user attaches, in the background."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from termchat.core.errors import as_termchat_error
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.text import one_line, printable
from termchat.media.paths import pasted_paths
from termchat.media.web import WebAddress, addresses_in
from termchat.runtime.documents.attachments import (
    Source,
    code_page_note,
    left_out_note,
)
from termchat.runtime.documents.read_choice import read_as
from termchat.runtime.events import Failed, Noticed, OnProgress, Progressed, WorkProgress
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import cancel_soon, in_thread
from termchat.ui.composer.state.draft import ComposerState
from termchat.ui.updates import Emit, ModelWanted

_LONGEST_NOTE = 240
_LONGEST_TYPED_PASTE = 10_000
_BRIEF_WAIT_S = 3


class Attacher:
    """Checks and copies files, and adds them to the draft. One bad file holds back no other."""

    def __init__(self, session: Session, composer: ComposerState, emit: Emit) -> None:
        self._session, self._composer, self._emit = session, composer, emit
        self._jobs: dict[asyncio.Task[bool] | None, WorkProgress] = {}

    @property
    def progress(self) -> WorkProgress | None:
        """How far the oldest job has come. None if there is no job."""
        return next(iter(self._jobs.values()), None)

    @property
    def addresses(self) -> list[WebAddress]:
        """The web addresses in the draft's text that are not attached."""
        draft = self._composer.draft
        names = tuple(file.name for file in draft.attachments)
        return [each for each in addresses_in(draft.text) if not each.name.endswith(names)]

    def start(self, sources: Sequence[Source]) -> None:
        if sources:
            task = self._session.runtime.tasks.start(self._attach_all(sources))
            self._jobs[task] = WorkProgress("attach", f"attaching {sources[0].name}", 0)

    def paste(self, text: str) -> bool:
        """Attach dropped files, or a very long text. False leaves the text to be typed."""
        if paths := pasted_paths(text):
            self.start(paths)
        elif len(text) > _LONGEST_TYPED_PASTE and text.strip():
            self.start([DocumentPart("pasted text", printable(text).encode())])
        else:
            return False
        return True

    async def finish(self) -> bool:
        """Wait briefly for the files that are loading. True if all of them can now be sent."""
        if not (jobs := list(filter(None, self._jobs))):
            return True
        done, late = await asyncio.wait(jobs, timeout=_BRIEF_WAIT_S)
        if late:
            self._emit(Noticed("A file is still being attached. Send again in a moment."))
        return not late and all(not job.cancelled() and job.result() for job in done)

    def stop(self) -> None:
        for task in filter(None, self._jobs):
            cancel_soon(task)

    def model_can_see(self, message: Message) -> bool:
        """Whether the model can see a message's images. If not, the user is asked for another."""
        refusal = self._session.model and self._session.model.image_refusal([message])
        if refusal:
            self._emit(ModelWanted(refusal.reason, vision=True))
        return refusal is None

    def switch_text(self, document: DocumentPart, readable: bool) -> None:
        """Have a web page of the draft go as its readable text, or as its source."""
        draft, switched = self._composer.draft, replace(document, readable=readable)
        either = (replace(document, readable=not readable), switched)
        files = [switched if each in either else each for each in draft.attachments]
        self._composer.put(draft.revised(attachments=files))

    async def _attach_all(self, sources: Sequence[Source]) -> bool:
        """Return whether every source was attached, and suits the model."""
        task, added, complete = asyncio.current_task(), list[Attachment](), True

        def show(work: WorkProgress) -> None:
            self._jobs[task] = replace(work, fraction=(number + work.fraction) / len(sources))
            self._emit(Progressed())

        try:
            for number, source in enumerate(sources):  # noqa: B007 - `show` uses it
                show(WorkProgress("attach", f"attaching {source.name}", 0))
                added += (files := await self._attach(source, added, show))
                complete &= bool(files)
        except asyncio.CancelledError:
            self._emit(Noticed(f"Stopped. {one_line(source.name)} was not attached."))
            raise
        finally:
            del self._jobs[task]
            for file in added:
                self._composer.add(file)
            self._composer.save()  # the user may have left for another conversation meanwhile
            complete &= self.model_can_see(Message(parts=tuple(added)))
        return complete

    async def _attach(
        self, source: Source, added: Sequence[Attachment], show: OnProgress
    ) -> list[Attachment]:
        session, beside = self._session, [*self._composer.draft.attachments, *added]
        try:
            files = await session.documents.attach(source, beside, show)
            for remark in await in_thread(lambda: list(filter(None, map(self._remark, files)))):
                self._emit(Noticed(remark))
        except Exception as error:
            self._emit(Failed(as_termchat_error(error)))
            return []
        return read_as(files, session.runtime.workspace.flags.read)

    def _remark(self, file: Attachment) -> str:
        """Say what the user would not expect of a document. This also extracts its text early."""
        from termchat.media.sections import is_html

        document = self._session.saver.locate(file) or file
        if not isinstance(document, DocumentPart):
            return ""
        if is_html(document) and not document.readable and not document.left_out:
            way = "For its readable text: Tab, v, then t."
            return f"{one_line(document.name)} goes in as HTML source if that fits.\n{way}"
        saver, model = self._session.saver, self._session.model
        vision = not (model and model.text_only)
        notes = [code_page_note([file], saver), left_out_note([file], saver, vision=vision)]
        lines = [one_line(note, _LONGEST_NOTE) for note in notes if note]
        return "\n".join(lines + ["To see them all: Tab, v, then l."] * bool(document.left_out))
