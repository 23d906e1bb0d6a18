"""Answers many separate questions, several at a time, and reports the answers in order."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.runtime import questions
from termchat.runtime.batch_items import BatchItem
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.turn import Turn

_HELD_PER_REPLY = 8
"""How far the batch runs ahead of an answer that is slow to come. This bounds its memory."""


@dataclass
class _Pending:
    id: object
    session: Session
    question: Message | TermchatError
    turn: Turn | None = None

    @property
    def running(self) -> bool:
        return self.turn is not None and not self.turn.ended

    @property
    def waiting(self) -> bool:
        return self.turn is None and isinstance(self.question, Message)


class Batch:
    """Each item is a conversation of its own. One that fails gets an answer with its error."""

    def __init__(
        self,
        runtime: Runtime,
        model: ModelHandle,
        items: Iterator[BatchItem],
        report: Callable[[object, Answer], object],
        *,
        overlay: Overlay,
        keep: bool = False,
    ) -> None:
        """`items` is read on another thread, so that a slow pipe holds back no answer."""
        self._runtime, self._model, self._items = runtime, model, items
        self._report, self._overlay, self._keep = report, overlay, keep
        self._entries: deque[_Pending] = deque()
        self._fetching = self._exhausted = False
        self._input_error: TermchatError | None = None
        self.stopping = False
        """Set it to end the run early. It is safe to set in a signal handler."""

    def run(self) -> None:
        """However it ends, every question that was begun is reported."""
        pump = self._runtime.pump
        pump.on_tick = self._save
        try:
            pump.run_until(lambda: self.stopping or self._advance())
        finally:
            pump.deliver()
            for entry in self._entries:
                entry.session.stop()
            while self._entries and not self._entries[0].waiting:
                self._finish(self._entries.popleft())
        if self._input_error:
            raise self._input_error

    def _advance(self) -> bool:
        """Start, report and fetch what can be. True once nothing is left."""
        entries, parallel = self._entries, self._model.parallel
        while sum(entry.running for entry in entries) < parallel:
            if (entry := next((entry for entry in entries if entry.waiting), None)) is None:
                break
            assert isinstance(entry.question, Message)
            entry.turn = entry.session.start(TurnRequest(0, entry.question), lambda _: None)
        while entries and not (entries[0].waiting or entries[0].running):
            self._finish(entries.popleft())
        wanted = sum(entry.waiting for entry in entries) < parallel
        room = len(entries) < parallel * _HELD_PER_REPLY
        if wanted and room and not (self._fetching or self._exhausted):
            self._fetching = True
            self._runtime.pump.background(self._fetch, self._on_fetched)
        return self._exhausted and not entries

    def _fetch(self) -> _Pending | None:
        if (item := next(self._items, None)) is None:
            return None
        usual = self._overlay
        overlay = replace(
            usual,
            system=usual.system if item.system is None else item.system,
            think=usual.think if item.think is None else item.think,
            sampling=usual.sampling | item.sampling,
        )
        session = Session(self._runtime.workspace, overlay, keep=self._keep)
        session.use(self._model)
        try:
            read = self._runtime.workspace.flags.read
            question = item.error or questions.compose(session, item.prompt, item.attach, read)
        except TermchatError as error:
            question = error
        return _Pending(item.id, session, question)

    def _on_fetched(self, fetched: _Pending | TermchatError | None) -> None:
        self._fetching = False
        if isinstance(fetched, _Pending):
            self._entries.append(fetched)
        else:
            self._exhausted, self._input_error = True, fetched

    def _finish(self, entry: _Pending) -> None:
        saver = entry.session.saver
        saver.flush()
        if isinstance(entry.question, TermchatError):
            self._report(entry.id, Answer(error=entry.question, model=self._model.name))
        elif entry.turn:
            self._report(entry.id, questions.answer_of(entry.turn, saver))

    def _save(self) -> None:
        for entry in self._entries:
            entry.session.saver.tick()
