"""Several replies to one question, written together, of which the user picks one."""

from collections.abc import Sequence
from dataclasses import dataclass

from termchat.core.message import Message
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.turn.turn import Turn

MOST_REPLIES = 8


@dataclass(frozen=True)
class ComparedReply:
    message: Message
    streaming: bool
    tokens_per_s: float


class Comparison:
    """Each reply is a branch under the question. The conversation's head follows `chosen`."""

    def __init__(
        self, saver: SessionSaver, question: Message, entrants: Sequence[Turn | Message]
    ) -> None:
        """An entrant is a turn, or a reply that the question already had."""
        self._saver, self.question, self._entrants = saver, question, entrants
        self.turns = [entrant for entrant in entrants if isinstance(entrant, Turn)]
        self.choose(0)

    @property
    def running(self) -> bool:
        return not all(turn.ended for turn in self.turns)

    @property
    def chosen_turn(self) -> Turn | None:
        entrant = self._entrants[self.chosen]
        return entrant if isinstance(entrant, Turn) and self.can_pick(self.chosen) else None

    @property
    def replies(self) -> list[ComparedReply]:
        return list(map(self._compared, self._entrants))

    def choose(self, index: int) -> None:
        self.chosen = index % len(self._entrants)
        if self.can_pick(self.chosen):
            self._saver.conversation.show(_reply(self._entrants[self.chosen]).id)
            self._saver.touch()

    def can_pick(self, index: int) -> bool:
        """Whether there is such a reply to go on from. One that was refused has been withdrawn."""
        messages = self._saver.conversation.messages
        return index < len(self._entrants) and _reply(self._entrants[index]).id in messages

    def _compared(self, entrant: Turn | Message) -> ComparedReply:
        reply = self._saver.conversation.messages.get(_reply(entrant).id, _reply(entrant))
        streaming = isinstance(entrant, Turn) and not entrant.ended
        so_far = entrant.output.tokens_per_s if isinstance(entrant, Turn) else 0.0
        return ComparedReply(
            reply, streaming, reply.timings.tokens_per_s if reply.timings else so_far
        )


def _reply(entrant: Turn | Message) -> Message:
    return entrant.reply if isinstance(entrant, Turn) else entrant
