"""Remembers deleted messages, so that they can be put back."""

from termchat.core.conversation import Conversation
from termchat.core.message import Message


class Deletions:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._stack: list[list[Message]] = []

    def __bool__(self) -> bool:
        return bool(self._stack)

    def remove(self, message_id: int) -> list[Message]:
        self._stack.append(self._conversation.remove(message_id))
        return self._stack[-1]

    def undo(self) -> None:
        self._conversation.restore(self._stack.pop())
