"""Reads what the user attaches, in the background."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadChoice
from termchat.core.text import one_line
from termchat.runtime.attachments import attach, left_out_note
from termchat.runtime.events import Failed, Noticed, WorkProgress
from termchat.runtime.pump import EventPump
from termchat.runtime.reading.requesting import read_as
from termchat.runtime.saver import SessionSaver
from termchat.ui.state.composer import ComposerState
from termchat.ui.state.updates import Emit

_Outcome = Attachment | Noticed | Failed
_LONGEST_NOTE = 240


class Attacher:
    """Checks and copies files, and adds them to the draft. One bad file holds back no other."""

    def __init__(
        self, composer: ComposerState, saver: SessionSaver, pump: EventPump, emit: Emit
    ) -> None:
        self._composer, self._saver, self._pump, self._emit = composer, saver, pump, emit
        self._jobs: dict[threading.Event, WorkProgress] = {}
        """By the event that stops each."""

    @property
    def progress(self) -> WorkProgress | None:
        """Of the oldest work that is under way."""
        return next(iter(self._jobs.values()), None)

    def start(
        self,
        sources: Sequence[Path | Attachment],
        *,
        vision: bool,
        read: ReadChoice,
        added: Callable[[Message], object],
    ) -> None:
        stop, folder = threading.Event(), self._saver.folder
        beside = list(self._composer.draft.attachments)

        def report(number: int, share: float) -> None:
            if stop.is_set():
                raise StoppedError
            work = _progress(sources[number], (number + share) / len(sources))
            self._pump.post(partial(self._jobs.__setitem__, stop, work), urgent=False)

        def outcomes() -> Iterator[_Outcome]:
            for number, source in enumerate(sources):
                try:
                    (watch := partial(report, number))(0)
                    files = attach(source, folder, vision=vision, beside=beside, on_progress=watch)
                    beside.extend(files)
                    yield from read_as(files, read)
                    yield from map(Noticed, filter(None, map(self._remark, files)))
                except TermchatError as error:
                    yield Failed(error)
                except StoppedError:
                    yield Noticed(f"Stopped. {one_line(source.name)} was not attached.")
                    return

        def finish(results: list[_Outcome] | TermchatError) -> None:
            del self._jobs[stop]
            results = results if isinstance(results, list) else [Failed(results)]
            for result in results:
                self._composer.add(result) if isinstance(result, Attachment) else self._emit(result)
            self._composer.save()  # the user may have left for another conversation meanwhile
            added(Message(parts=tuple(each for each in results if isinstance(each, Attachment))))

        if sources:
            self._jobs[stop] = _progress(sources[0], 0)
            self._pump.background(lambda: list(outcomes()), finish)

    def stop(self) -> None:
        for stop in self._jobs:
            stop.set()

    def switch_text(self, document: DocumentPart, readable: bool) -> None:
        """Have a web page of the draft go as its readable text, or as its source."""
        draft, switched = self._composer.draft, replace(document, readable=readable)
        either = (replace(document, readable=not readable), switched)
        files = [switched if each in either else each for each in draft.attachments]
        self._composer.put(draft.revised(attachments=files))

    def _remark(self, file: Attachment) -> str:
        """What the user would not expect of a document. It also has the text ready for its use."""
        from termchat.media.sections import is_html

        document = self._saver.locate(file) or file
        if not isinstance(document, DocumentPart):
            return ""
        if is_html(document) and not document.readable and not document.left_out:
            way = "For its readable text: Tab, v, then t."
            return f"{one_line(document.name)} goes in as HTML source if that fits.\n{way}"
        note = one_line(left_out_note([file], self._saver), _LONGEST_NOTE)
        return note and f"{note}\nTo see them all: Tab, v, then l."


def _progress(source: Path | Attachment, fraction: float) -> WorkProgress:
    return WorkProgress("attach", f"attaching {source.name}", fraction)
