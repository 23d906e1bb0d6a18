"""Finds the message that an action is meant for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.ui.handlers.base import Handlers


class AimedHandlers(Handlers):
    """A group of actions on one message: the one clicked, under the cursor, or last."""

    _clicked: Message | None = None

    @contextmanager
    def aimed_at(self, message_id: int) -> Iterator[None]:
        """Act on the message whose button was clicked, wherever the cursor is."""
        self._clicked = self.chat.conversation.messages.get(message_id)
        try:
            yield
        finally:
            self._clicked = None

    def _target(self, verb: str, suits: Callable[[Message], bool] = lambda _: True) -> Message:
        """The message that was clicked or is under the cursor, or else the last one that suits."""
        transcript = self.screen.transcript
        message = self._clicked or (
            transcript.cursor if self.screen.focused is transcript else None
        )
        message = message or next(filter(suits, reversed(self.chat.conversation.branch())), None)
        if message is None:
            raise TermchatError("session", f"There is nothing to {verb} here.")
        return self.chat.conversation.messages.get(message.id, message)
