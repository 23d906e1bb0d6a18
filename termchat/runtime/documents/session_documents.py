"""One conversation's documents: attaching them, keeping them current, and searching them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import one_line
from termchat.media.layout import is_missing
from termchat.media.packs import pack_data, pack_names
from termchat.media.sections import forget_sections
from termchat.media.web import WebAddress, fetch, path_or_address
from termchat.runtime.documents.attachments import Source, attach
from termchat.runtime.events import ApprovalWanted, Noticed, OnProgress, Progressed, WorkProgress
from termchat.runtime.runtime import Runtime
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.tasks import Reporter, in_thread
from termchat.runtime.versions import DocumentVersions
from termchat.store.sessions.attachments import store_attachment
from termchat.system.memory import keep_little_in_reserve, return_freed_memory

if TYPE_CHECKING:
    from termchat.runtime.search.searcher import Searcher
    from termchat.tools.tool import CallContext

_REPORT_EVERY_S = 0.1
_T = TypeVar("_T")
_Report = Callable[[float], None]


class SessionDocuments:
    def __init__(
        self, runtime: Runtime, saver: SessionSaver, emit: Callable[[Noticed | Progressed], object]
    ) -> None:
        self._runtime, self._saver, self._emit = runtime, saver, emit
        self._workspace = runtime.workspace
        self._searcher: Searcher | None = None
        self._questions: list[ApprovalWanted] = []

    @property
    def searcher(self) -> "Searcher":
        from termchat.runtime.search.searcher import Searcher

        self._searcher = self._searcher or Searcher(self._runtime, self._emit)
        return self._searcher

    @property
    def indexing(self) -> WorkProgress | None:
        """How far the indexing in the background has come, if there is any."""
        return self._searcher.progress if self._searcher else None

    @property
    def question(self) -> ApprovalWanted | None:
        """The question about a long reading that awaits the user's answer."""
        return next((each for each in self._questions if not each.answer.done()), None)

    @property
    def attached(self) -> Sequence[DocumentPart]:
        """The newest version of each document on the branch being shown."""
        return DocumentVersions(self._saver.conversation.branch()).newest

    def is_own(self, document: DocumentPart) -> bool:
        """Tell whether this user attached its origin, rather than a session file just naming it."""
        folder = self._saver.folder
        if not document.path:
            return bool(document.origin and document.source)
        return bool(document.origin and folder and self._workspace.seals.holds(document, folder))

    def not_attached(self, named: Iterable[str]) -> list[Path | WebAddress]:
        """List those of some paths and addresses that the branch does not have."""
        from termchat.media.attachments import origin_of

        have = {document.origin for document in self.attached if self.is_own(document)}
        sources = map(path_or_address, named)
        return [s for s in sources if (origin_of(s) if isinstance(s, Path) else s.name) not in have]

    async def attach(
        self, source: Source, beside: Sequence[Attachment], show: OnProgress, *, keep: bool = True
    ) -> list[Attachment]:
        """Load what the user has named. With `keep`, a saved session gets its copy."""
        if isinstance(source, WebAddress):
            source = _with_origin(await fetch(source), source.name)
        folder, attached = self._saver.folder if keep else None, self.attached
        is_pasted = isinstance(source, DocumentPart) and not source.origin

        def work(report: _Report) -> list[Attachment]:
            lost = [each for each in attached if not is_pasted and self._why_lost(each)]
            others = [*(each for each in attached if each not in lost), *beside]
            with self._workspace.index.reading(saved=bool(folder)) as cache:
                files = attach(source, folder, beside=others, cache=cache, on_progress=report)
            self._workspace.library.release(files)  # in case they never reach a message or a draft
            return [self._kept(f, lost, folder) if type(f) is DocumentPart else f for f in files]

        files = await _with_progress(work, f"attaching {source.name}", show)
        if isinstance(new := files[0], DocumentPart) and new.replaces:
            self._emit(Noticed(f"{one_line(new.name)} takes the place of the one attached before."))
        return files

    async def refresh(
        self, documents: Sequence[DocumentPart], show: OnProgress, *, keep: bool = True
    ) -> tuple[DocumentPart, ...]:
        """Return the new versions of those that have changed. The others' copies go on serving."""
        refreshed = []
        for document in documents:
            if Path(document.origin).is_absolute() and not is_missing(document):
                work = partial(self._newer, document, self._saver.folder if keep else None)
                try:
                    refreshed.append(await _with_progress(work, f"checking {document.name}", show))
                except TermchatError as error:
                    self._emit(Noticed(f"{error.message} Its stored copy is used.", "warning"))
        return tuple(filter(None, refreshed))

    async def agree_to_wait(self, wait: str) -> bool:
        """Tell of a long reading before it begins. Where there is someone to ask, they decide."""
        if not self._runtime.interactive:
            self._emit(Noticed(f"{wait} --read passages would be quick."))
            return True
        choices = {"all": "Read it all", "search": "Answer now, from a few passages"}
        self._questions.append(question := ApprovalWanted("Read it all?", choices, note=wait))
        self._emit(Progressed())
        try:
            return (await question.answer).choice == "all"
        finally:
            self._questions.remove(question)

    def lend_search(self, context: "CallContext") -> "CallContext":
        from termchat.runtime.search.for_tools import lend_search

        lend_search(context, self._runtime)
        return context

    def stop_indexing(self) -> None:
        if self._searcher:
            self._searcher.stop()

    def close(self) -> None:
        """End the indexing, and give back the memory that the documents took."""
        if searcher := self._searcher:
            self._searcher = None
            self._runtime.tasks.start(_free(searcher))

    def _why_lost(self, document: DocumentPart) -> str:
        """Say why a document's original cannot be followed, or return "". An address never is."""
        from termchat.media.attachments import is_still_there

        if document.origin and not Path(document.origin).is_absolute():
            return ""
        if not self.is_own(document):
            return "was attached elsewhere. To follow its changes, attach it again"
        return "" if is_still_there(document) else "is no longer where it was attached"

    def _kept(
        self, document: DocumentPart, lost: Sequence[DocumentPart], folder: Path | None
    ) -> DocumentPart:
        """Seal a new document's origin, and have it replace any namesake that is `lost`."""
        if document.files:  # so that the index keeps what was read of it
            self._workspace.index.hold(self._saver.locate(document) or document)
        for earlier in lost:
            if earlier.label == document.label and earlier.origin != document.origin:
                document = replace(document, replaces=earlier.id)
        seals = self._workspace.seals
        return seals.sealed(document, folder) if folder and document.origin else document

    def _newer(
        self, document: DocumentPart, folder: Path | None, report: _Report
    ) -> DocumentPart | None:
        from termchat.runtime.documents.refreshing import newer_version

        if why := self._why_lost(document):
            raise TermchatError("attachment", f"{one_line(document.name)} {why}.")
        cache = self._workspace.index.text_cache(saved=bool(folder))
        if not (newer := newer_version(document, cache, report)):
            return None
        if folder:
            return store_attachment(folder, newer)
        # Unstored, it is not beside the packs that it shares with the version before.
        shared = set(pack_names(newer) if newer.files else ()) - newer.packs.keys()
        return replace(newer, packs={n: pack_data(document, n) for n in shared} | dict(newer.packs))


async def _free(searcher: "Searcher") -> None:
    from termchat.retrieval.terms import forget_words

    keep_little_in_reserve()
    await searcher.close()
    forget_words()
    forget_sections()
    await in_thread(return_freed_memory)


def _with_origin(file: Attachment, origin: str) -> Attachment:
    return replace(file, origin=origin) if isinstance(file, DocumentPart) else file


async def _with_progress(work: Callable[[_Report], _T], label: str, show: OnProgress) -> _T:
    """Run work on a thread, which stops if the caller is cancelled. Brief work is never shown."""
    reported = time.monotonic()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_EVERY_S:
            reported = time.monotonic()
            reporter(share)

    with Reporter[float](lambda share: show(WorkProgress("attach", label, share))) as reporter:
        return await in_thread(work, report)
