"""Writes a turn's messages into its conversation."""

from dataclasses import dataclass, field, replace
from typing import Any

from termchat.core.message import DocumentPart, Message
from termchat.runtime.pump import Call
from termchat.runtime.saver import SessionSaver
from termchat.store.sessions.labels import automatic_title


@dataclass(frozen=True)
class TurnRequest:
    """Where in a conversation a reply is wanted."""

    parent: int
    question: Message | None = None
    """A new message to put under `parent`. Without one, the reply itself goes there."""
    reply: Message = field(default_factory=lambda: Message("assistant"))
    """What the reply starts from. One that has an id is continued in its place."""
    variant: int | None = None
    """Its number among replies that are written together. Those are offered no tools."""


class TurnRecorder:
    """Adds the question and the reply, keeps the reply up to date, and can take both back."""

    def __init__(self, saver: SessionSaver, request: TurnRequest, **details: Any) -> None:
        """`details` say what is behind the reply, such as its model."""
        self.saver, self.request = saver, request
        self._conversation = conversation = saver.conversation
        self._head, self._had_file = conversation.head, saver.file is not None
        self._added: list[int] = []
        self._title = ""
        parent, reply = request.parent, request.reply
        if request.question:
            if not conversation.title:
                conversation.title = self._title = automatic_title(request.question)
            parent = self._add(parent, request.question).id
        reply = reply if reply.id else self._add(parent, reply)
        self._details, self._results = details, list[Message]()
        self.earlier: list[Message] = []
        """The replies of the rounds before this one, each followed by its calls' results."""
        # It says `interrupted` until it ends, so that any save of it is already the truth.
        # The calls of a reply that is continued go, so that none of them is ever run again.
        blank = {"finish": "interrupted", "error": "", "tool_calls": ()}
        self._latest = conversation.update(reply.id, **blank, **details)

    @property
    def reply(self) -> Message:
        """As it stands in the conversation, where another writer may have edited it."""
        if self._latest.id not in self._conversation.messages:  # or deleted it: ours is not lost
            self._conversation.restore([self._latest])
        return self._conversation.messages[self._latest.id]

    @property
    def untouched(self) -> bool:
        """Whether nothing else has changed or removed the reply."""
        return self._conversation.messages.get(self._latest.id) is self._latest

    def revise(self, **changes: Any) -> Message:
        self._latest = self._conversation.update(self.reply.id, **changes)
        self.saver.touch()
        return self._latest

    @property
    def messages(self) -> list[Message]:
        """All that the turn has written."""
        return [*self.earlier, self._latest, *self._results]

    def add_result(self, result: Message, saved: Call = lambda: None) -> Message:
        """Put a call's result below the reply, or below the result before it, and save."""
        self._results.append(added := self._append(result))
        self.saver.commit(then=saved)
        return added

    def replace_result(self, result: Message) -> Message:
        """In place of the last one, which stood for the call while it ran."""
        self._restore_round()
        content = {"tool_result": result.tool_result, "attachments": result.attachments}
        last = self._results[-1].id
        self._results[-1] = self._conversation.update(last, error=result.error, **content)
        self.saver.commit()
        return self._results[-1]

    def begin_round(self) -> list[Message]:
        """Close the reply and add an empty one below its results. Gives that reply and those."""
        ended = [self.revise(finish="stop"), *self._results]
        reply = self._append(Message("assistant", finish="interrupted", **self._details))
        self._latest, self._results = reply, []
        self.earlier += ended
        return ended

    def note_readable(self, question: Message) -> None:
        """Keep which web pages of the question went as their readable text."""
        stored = self._conversation.messages.get(question.id)
        readable = {each.path or each.source for each in question.documents if each.readable}
        if stored and readable:
            files = [
                replace(file, readable=True)
                if isinstance(file, DocumentPart) and (file.path or file.source) in readable
                else file
                for file in stored.attachments
            ]
            self._conversation.update(stored.id, attachments=files)

    def withdraw(self) -> None:
        """Put the conversation back as it was, unless another writer has built on the turn."""
        conversation, added = self._conversation, self._added
        messages = conversation.messages
        if self._title and conversation.title == self._title:
            conversation.title = ""
        if not added and self._latest.id in messages:
            messages[self._latest.id] = self.request.reply
        answered = any(m.parent in added and m.id not in added for m in messages.values())
        if added and added[0] in messages and not answered:
            conversation.remove(added[0])
            conversation.head = self._head if self._head in messages else conversation.head
        self.saver.commit()
        if not self._had_file:
            self.saver.discard_if_empty()

    def _append(self, message: Message) -> Message:
        """The head follows only if it is at this turn's end, and not on another branch."""
        self._restore_round()
        head, parent = self._conversation.head, self.messages[-1].id
        added = self._conversation.add(parent, message)
        self._conversation.head = added.id if head == parent else head
        return added

    def _restore_round(self) -> None:
        """Another writer may have deleted it. A call that has run must stay on record."""
        messages = self._conversation.messages
        if lost := [m for m in (self.reply, *self._results) if m.id not in messages]:
            self._conversation.restore(lost)

    def _add(self, parent: int, message: Message) -> Message:
        added = self._conversation.add(parent, message)
        self._added.append(added.id)
        return added
