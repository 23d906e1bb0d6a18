"""Several replies to one question, written together, of which the user picks one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from termchat.core.message import FinishReason, Message
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.session import Session
from termchat.runtime.turn import Turn, TurnState
from termchat.ui.state.updates import ComparedReply, ComparisonChanged

MOST_REPLIES = 8
_PAST_THE_PROMPT = (TurnState.READING, TurnState.WRITING, TurnState.FINISHED, TurnState.WITHDRAWN)


@dataclass
class _Candidate:
    reply: Message
    model: ModelHandle | None = None
    """Set while the reply is still to be asked for."""
    turn: Turn | None = None
    first_token_at: float = 0.0
    later_tokens: int = 0
    tokens_per_s: float = 0.0

    @property
    def unfinished(self) -> bool:
        return self.model is not None or (self.turn is not None and not self.turn.ended)

    def count(self, tokens: int) -> None:
        if not self.first_token_at:
            self.first_token_at = time.monotonic()
        elif seconds := time.monotonic() - self.first_token_at:
            self.later_tokens += tokens
            self.tokens_per_s = self.later_tokens / seconds


class Comparison:
    """Each reply is a branch under the question. The conversation's head follows `chosen`."""

    def __init__(
        self,
        session: Session,
        question: Message,
        entrants: Sequence[ModelHandle | Message],
        observer: events.TurnObserver,
    ) -> None:
        """An entrant is a model to ask, or a reply that the question already has."""
        self._session, self._question, self._observer = session, question, observer
        self._candidates = [
            _Candidate(each)
            if isinstance(each, Message)
            else _Candidate(Message("assistant", model=each.name), each)
            for each in entrants
        ]
        self.chosen = 0

    @property
    def running(self) -> bool:
        return any(candidate.unfinished for candidate in self._candidates)

    @property
    def chosen_turn(self) -> Turn | None:
        return self._candidates[self.chosen].turn

    @property
    def update(self) -> ComparisonChanged:
        replies = []
        for candidate in self._candidates:
            reply = self._stored(candidate) or candidate.reply
            speed = reply.timings.tokens_per_s if reply.timings else candidate.tokens_per_s
            replies.append(ComparedReply(reply, candidate.unfinished, speed))
        return ComparisonChanged(self._question.text, replies, self.chosen)

    def start(self) -> None:
        """A model's first reply goes ahead, so that the others find its documents read."""
        for index, candidate in enumerate(self._candidates):
            ahead = (other.turn for other in self._candidates if other.turn)
            model = candidate.model
            first = next((turn for turn in ahead if turn.model is model), None)
            if model and (first is None or first.state in _PAST_THE_PROMPT):
                candidate.model = None
                candidate.turn = self._ask(model, index, partial(self._on_event, candidate))
                if not candidate.turn.ended:
                    candidate.reply = candidate.turn.reply
        self.choose(self.chosen)

    def choose(self, index: int) -> None:
        self.chosen = index % len(self._candidates)
        conversation = self._session.conversation
        if reply := self._stored(self._candidates[self.chosen]):
            conversation.show(reply.id)
            self._session.saver.touch()

    def can_pick(self, index: int) -> bool:
        """One that was refused, or is yet to be asked for, is no branch to go on from."""
        return index < len(self._candidates) and self._stored(self._candidates[index]) is not None

    def stop(self, reason: FinishReason = "cancelled", *, spare_chosen: bool = False) -> None:
        """What has been written stays."""
        for candidate in self._candidates:
            if candidate.model:
                candidate.model, candidate.reply = None, candidate.reply.revised(finish="cancelled")
        for turn in [candidate.turn for candidate in self._candidates]:
            if turn and not (spare_chosen and turn is self.chosen_turn):
                turn.stop(reason)

    def _ask(self, model: ModelHandle, number: int, observer: events.TurnObserver) -> Turn:
        """With the settings that the conversation would have under that model."""
        session, own, named = self._session, self._session.model, self._session.conversation.model
        session.use(model)
        try:
            return session.start(TurnRequest(self._question.id, variant=number), observer)
        finally:
            session.use(own)
            session.conversation.model = named or model.name

    def _stored(self, candidate: _Candidate) -> Message | None:
        return self._session.conversation.messages.get(candidate.reply.id)

    def _on_event(self, candidate: _Candidate, event: events.TurnEvent) -> None:
        if isinstance(event, events.ReplyGrew):
            candidate.count(len(event.tokens))
        else:
            if isinstance(event, events.TurnEnded):
                problem = event.error.message if event.error else ""
                withdrawn = candidate.reply.revised(finish=event.reason, error=problem)
                candidate.reply = event.reply or withdrawn
            if candidate.turn:  # otherwise `start` is still at work
                self.start()
        self._observer(event)
