"""Follows one reply from its request to its end."""

from collections.abc import Callable
from dataclasses import replace

from termchat.chat.session import Session
from termchat.core.message import FinishReason, Message
from termchat.core.protocol import ReplyFinished, TokenGenerated, TokenProbability


class Reply:
    """The message says `interrupted` until it ends, so any save of it is already the truth."""

    def __init__(
        self,
        session: Session,
        message: Message,
        undo: Callable[[], None],
        probabilities: list[TokenProbability],
    ) -> None:
        self._session = session
        self.message_id = message.id
        self.undo = undo
        """Puts the conversation back as it was, for a request that was never accepted."""
        self.probabilities = probabilities
        self.request = 0
        self.accepted = False
        self._text = self._thinking = ""
        self.latest = message
        self._earlier_tokens = message.usage.completion_tokens if message.usage else 0

    @property
    def message(self) -> Message:
        messages = self._session.conversation.messages
        if self.message_id not in messages:  # deleted by another writer: ours is not to be lost
            self._session.conversation.restore([self.latest])
        return messages[self.message_id]

    def add(self, token: TokenGenerated) -> None:
        self._text += token.text
        self._thinking += token.thinking
        if token.probability:
            self.probabilities.append(token.probability)

    def absorb(self) -> tuple[str, str]:
        """Move the text and thinking that have arrived into the message, and return them."""
        text, thinking, message = self._text, self._thinking, self.message
        if text or thinking:
            self._text = self._thinking = ""
            self._update(text=message.text + text, thinking=message.thinking + thinking)
        return text, thinking

    def end(self, reason: FinishReason, error: str = "") -> None:
        self._update(finish=reason, error=error)

    def account(self, result: ReplyFinished) -> None:
        count = self._earlier_tokens + result.usage.completion_tokens
        usage = replace(result.usage, completion_tokens=count)
        self._update(usage=usage, timings=result.timings, seed=result.seed)

    def _update(self, **changes: object) -> None:
        self.latest = self._session.conversation.update(self.message.id, **changes)
        self._session.touch()
