"""Opens a conversation's comparisons, and closes them with the user's pick."""

from collections.abc import Callable, Sequence

from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.pump import EventPump
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.session import Session
from termchat.store.sessions.labels import automatic_title
from termchat.ui.state.comparison import Comparison
from termchat.ui.state.updates import ComparisonChanged, Emit


class Comparer:
    """Holds the comparison that is open, if there is one, and tells the screen of it."""

    def __init__(self, session: Session, pump: EventPump, emit: Emit) -> None:
        self._session, self._pump, self._emit = session, pump, emit
        self.comparison: Comparison | None = None

    @property
    def update(self) -> ComparisonChanged:
        return self.comparison.update if self.comparison else ComparisonChanged()

    def start(
        self,
        models: Sequence[ModelHandle],
        parent: int,
        question: Message | None,
        observer: Callable[[TurnRequest, events.TurnEvent], object],
    ) -> None:
        """Ask a new question under `parent`, or else the branch's latest.

        A single model is set beside the reply that is there, or beside the conversation's model.
        """
        conversation = self._session.conversation
        if question:
            conversation.title = conversation.title or automatic_title(question)
            conversation.add(parent, question)
        branch = conversation.branch()
        asked = next((message for message in reversed(branch) if message.role == "user"), None)
        if asked is None:
            examples = "/variants 3 Name a colour, or /compare qwen gemma -- Name a colour"
            raise TermchatError("setting", f"There is no message to answer. Give one: {examples}.")
        entrants: list[ModelHandle | Message] = [*models]
        rival = branch[-1] if branch[-1].role == "assistant" else self._session.model
        if len(models) == 1 and rival:
            entrants.insert(0, rival)

        def observe(event: events.TurnEvent) -> None:
            observer(TurnRequest(asked.id), event)
            if self.comparison:  # once a frame, however many of the replies have grown
                self._pump.defer(self._publish)

        self.comparison = Comparison(self._session, asked, entrants, observe)
        self.comparison.start()
        self._publish()

    def choose(self, index: int) -> None:
        if self.comparison:
            self.comparison.choose(index)
            self._session.saver.commit(now=False)
            self._publish()

    def pick(self, index: int) -> None:
        if self.comparison and self.comparison.can_pick(index):
            self.comparison.choose(index)
            self.close()
        elif self.comparison:
            self._emit(events.Noticed(f"Reply {index + 1} has not been written. Pick another."))

    def stop(self, reason: FinishReason = "cancelled") -> None:
        """End the replies, and leave them on show."""
        if self.comparison:
            self.comparison.stop(reason)
            self._publish()

    def close(self) -> None:
        """Go on from the chosen reply, with its model. The others stop, and stay as branches."""
        if comparison := self.comparison:
            comparison.stop(spare_chosen=True)
            session, self.comparison = self._session, None
            if (turn := comparison.chosen_turn) and comparison.can_pick(comparison.chosen):
                session.use(turn.model)
                session.conversation.model = turn.model.name
            session.conversation.show(session.conversation.head)
            session.saver.commit()
            self._publish()

    def _publish(self) -> None:
        self._emit(self.update)
