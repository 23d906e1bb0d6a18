"""A conversation and its replies, as a program sees them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from termchat.core.answer import Answer
from termchat.core.passages import ReadChoice, parse_read
from termchat.core.sampling import SAMPLING
from termchat.runtime import questions
from termchat.runtime.events import ReplyGrew, TurnEvent
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.session import Session


class Reply:
    """A reply that is being written. Iterate over it for its text, or ask for its `answer`."""

    def __init__(self, session: Session, request: TurnRequest, owner: object) -> None:
        self._saver, self._owner = session.saver, owner
        self._pieces: deque[str] = deque()
        self._turn = session.start(request, self._on_event)

    def __iter__(self) -> Iterator[str]:
        """The answer's text, piece by piece. Leaving the loop early stops the reply."""
        try:
            while self._wait(lambda: self._pieces):
                yield self._pieces.popleft()
        finally:
            self.stop()
        self.answer()

    def answer(self) -> Answer:
        """Wait for the end. Raises `TermchatError` if the reply failed, or could not be saved."""
        self._wait()
        answer = questions.answer_of(self._turn, self._saver)
        if answer.error:
            raise answer.error
        return answer

    def stop(self) -> None:
        """End the reply. What has been written of it is kept."""
        questions.interrupt(self._turn)
        self._saver.flush()

    def _wait(self, ready: Callable[[], object] = lambda: False) -> bool:
        pump = self._turn.model.client.pump
        pump.on_tick = self._saver.tick
        try:
            pump.run_until(lambda: ready() or self._turn.ended)
        except KeyboardInterrupt:
            self.stop()
            raise
        return bool(ready())

    def _on_event(self, event: TurnEvent) -> None:
        if isinstance(event, ReplyGrew):
            self._pieces.extend(token.text for token in event.tokens if token.text)


class Chat:
    """A conversation. The model remembers it, and reads only what is new in each message."""

    def __init__(self, session: Session, owner: object) -> None:
        """`owner` is kept alive, since it frees the model when it is collected."""
        self._session, self._owner = session, owner
        self._overlay = session.settings.overlay
        self._latest: Reply | None = None

    def send(
        self,
        prompt: str,
        *,
        attach: Iterable[str | PathLike[str]] = (),
        read: ReadChoice = "auto",
        **sampling: object,
    ) -> Reply:
        """Start a reply, once the one before has ended. `sampling` holds for this reply alone.

        `read` says how documents reach the model: those attached, or else the chat's earlier ones.
        """
        session, overlay = self._session, self._overlay
        settings = overlay.sampling | SAMPLING.parse(sampling)
        files = map(Path, [attach] if isinstance(attach, str | PathLike) else attach)
        if self._latest:
            self._latest._wait()
        question = questions.compose(session, prompt, files, parse_read(read))
        session.settings.overlay = replace(overlay, sampling=settings)
        self._latest = Reply(session, TurnRequest(session.conversation.head, question), self._owner)
        return self._latest
