"""Remembers deleted messages, so that they can be put back."""

from dataclasses import replace

from termchat.core.conversation import Conversation, Message


class Deletions:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._stack: list[tuple[Message | None, list[Message]]] = []

    def __bool__(self) -> bool:
        return bool(self._stack)

    def remove(self, message_id: int) -> list[Message]:
        removed = self._conversation.remove(message_id)
        self._stack.append((self._conversation.messages.get(removed[0].parent), removed))
        return removed

    def undo(self) -> None:
        parent, (first, *rest) = self._stack.pop()
        self._conversation.restore([replace(first, parent=self._id_of(parent)), *rest])

    def _id_of(self, parent: Message | None) -> int:
        """A parent that was itself deleted and put back may have another id by now."""
        if parent is None:
            return 0
        messages = self._conversation.messages.values()
        alike = [m for m in messages if (m.created, m.role) == (parent.created, parent.role)]
        best = max(alike, key=lambda m: (m.text == parent.text, m.id == parent.id), default=parent)
        return best.id
