"""Follows a chat's turns, and decides what each of their events means for the typist."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from termchat.core.errors import ContextOverflowError
from termchat.core.protocol import TokenProbability
from termchat.runtime import events
from termchat.runtime.overflow import explained
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.session import Session
from termchat.ui.state.compactor import Compactor
from termchat.ui.state.comparer import Comparer
from termchat.ui.state.composer import ComposerState
from termchat.ui.state.context_meter import ContextMeter
from termchat.ui.state.inspection import ProbabilityCache
from termchat.ui.state.updates import ContextOutgrown, Emit, ReplyEnded, SettingsChanged


@dataclass
class TurnFollower:
    """Keeps the meter, the inspector and the composer in step with the replies being written."""

    session: Session
    composer: ComposerState
    meter: ContextMeter
    probabilities: ProbabilityCache
    compactor: Compactor
    comparer: Comparer
    emit: Emit
    _said: set[events.Noticed] = field(default_factory=set)
    _started_at: float = 0.0

    def start(
        self,
        request: TurnRequest,
        known: Sequence[TokenProbability] = (),
        edited: int | None = None,
    ) -> None:
        """`known` are the tokens that the reply begins with; `edited` is the question's sibling."""
        self.make_way()
        self.session.start(request, partial(self.follow, request, known=known, edited=edited))

    def make_way(self) -> None:
        """A reply is about to be asked for, so end the engine's lesser work."""
        self.meter.abandon()
        self.probabilities.abandon()
        self._started_at = time.monotonic()

    def follow(
        self,
        request: TurnRequest,
        event: events.TurnEvent,
        known: Sequence[TokenProbability] = (),
        edited: int | None = None,
    ) -> None:
        match event:
            case events.ContextChanged(context=context):
                self.meter.context = context
            case events.QuestionReturned(question=question):
                if edited in self.session.conversation.messages and self.composer.editing is None:
                    self.composer.begin_edit(edited, question)  # so that it still makes a branch
                else:
                    self.composer.give_back(question)
                self.composer.save()
            case events.TurnEnded():
                if event.reply:
                    self.meter.context = event.context
                    self.probabilities.keep(event.reply.id, [*known, *event.probabilities])
                    self.compactor.offer(event.reply)
                    self.emit(SettingsChanged())  # its chart shows the latest reply
                self._after_turn(request, event)
            case events.Noticed() if event not in self._said:
                self._said.add(event)
                self.emit(event)
            case events.ReplyGrew() if not self.comparer.comparison:
                self.emit(event)

    def _after_turn(self, request: TurnRequest, ended: events.TurnEnded) -> None:
        comparison, waiting = self.comparer.comparison, self.composer.waiting
        others_go_on = comparison and comparison.running
        if ended.reason not in ("cancelled", "interrupted") and not others_go_on:
            title, seconds = self.session.conversation.title, time.monotonic() - self._started_at
            self.emit(ReplyEnded(title, seconds, failed=ended.error is not None))
        if comparison:  # which shows each reply's trouble in its place
            return
        self._report_trouble(request, ended)
        if waiting and ended.reason in ("stop", "length") and self.session.model:
            self.start(TurnRequest(self.session.conversation.head, waiting.popleft()))
        elif waiting:
            self.composer.give_back()
        self.composer.save()

    def _report_trouble(self, request: TurnRequest, ended: events.TurnEnded) -> None:
        error, model = ended.error, self.session.model
        needed = ended.context.used if ended.reason == "context" else 0
        if isinstance(error, ContextOverflowError):
            needed = error.needed
        if error and ended.reply:  # refused after some calls, so there is a reply to go on with
            request = TurnRequest(ended.reply.parent, reply=ended.reply)
        if error and model:
            error = explained(error, model, ended.prompt, in_app=True)
        if needed and model and (size := model.larger_context(needed)):
            self.emit(ContextOutgrown(error, size, request))
        elif error:
            self.emit(events.Failed(error))
