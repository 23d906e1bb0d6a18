"""Writes a turn's messages into its conversation."""

from dataclasses import replace
from typing import Any

from termchat.core.message import Attachment, DocumentPart, Message
from termchat.runtime.events import TurnRequest
from termchat.runtime.saving.reply import ReplyBuilder
from termchat.runtime.saving.saver import SessionSaver
from termchat.store.sessions.labels import automatic_title


class TurnRecorder(ReplyBuilder):
    """Adds the question and the reply, keeps the reply up to date, and can take both back."""

    def __init__(self, saver: SessionSaver, request: TurnRequest, **details: Any) -> None:
        """`details` say what is behind the reply, such as its model."""
        self.saver, self.request = saver, request
        self._conversation = conversation = saver.conversation
        self._head, self._had_file = conversation.head, saver.file is not None
        self._added: list[int] = []
        self._title, self._earlier_title = "", conversation.title
        parent, reply = request.parent, request.reply
        if request.question:
            if not conversation.title or self._edits_the_titles_source():
                conversation.title = self._title = automatic_title(request.question)
            parent = self._add(parent, request.question).id
        reply = reply if reply.id else self._add(parent, reply)
        self._details, self._results = details, list[Message]()
        self._earlier_rounds: list[Message] = []
        # It says `interrupted` until it ends, so that any save of it is already the truth.
        # The calls of a reply that is continued go, so that none of them is ever run again.
        blank = {"finish": "interrupted", "error": "", "tool_calls": ()}
        super().__init__(conversation.update(reply.id, **blank, **details))
        self.probabilities += request.probabilities
        saver.touch()

    @property
    def messages(self) -> list[Message]:
        return [*self._earlier_rounds, self.message, *self._results]

    @property
    def untouched(self) -> bool:
        return self._conversation.messages.get(self.message.id) is self.message

    def revise(self, **changes: Any) -> None:
        self.message = self._conversation.update(self._current().id, **changes)
        self.saver.touch()

    def branch(self) -> list[Message]:
        """Return the messages from the conversation's start to the reply."""
        return self._conversation.branch(self._current().id)

    def add_result(self, result: Message) -> Message:
        """Put a call's result below the reply, or below the result before it, and save."""
        self._results.append(added := self._append(result))
        self.saver.commit()
        return added

    def replace_result(self, result: Message) -> Message:
        """Put a call's result in place of the last one, which stood for the call while it ran."""
        self._restore_round()
        content = {"tool_result": result.tool_result, "attachments": result.attachments}
        last = self._results[-1].id
        self._results[-1] = self._conversation.update(last, error=result.error, **content)
        self.saver.commit()
        return self._results[-1]

    def begin_round(self) -> list[Message]:
        """Close the reply and add an empty one below its results. Return the round that ended."""
        self.revise(finish="stop")
        ended = [self.message, *self._results]
        self.message = self._append(Message("assistant", finish="interrupted", **self._details))
        self._results, self.probabilities, self._thought_at = [], [], None
        self._earlier_rounds += ended
        self.saver.commit()
        return ended

    def note_readable(self, question: Message) -> None:
        """Record which web pages of the question went as their readable text."""
        readable = {document.id for document in question.documents if document.readable}

        def noted(file: Attachment) -> Attachment:
            if isinstance(file, DocumentPart) and file.id in readable:
                return replace(file, readable=True)
            return file

        if readable and (stored := self._conversation.messages.get(question.id)):
            self._conversation.update(stored.id, attachments=map(noted, stored.attachments))
            self.revise(refreshed=tuple(map(noted, self.message.refreshed)))

    def withdraw(self) -> None:
        """Put the conversation back as it was, unless another writer has built on the turn."""
        conversation, added = self._conversation, self._added
        messages = conversation.messages
        if self._title and conversation.title == self._title:
            conversation.title = self._earlier_title
        if not added and self.message.id in messages:
            messages[self.message.id] = self.request.reply
        answered = any(m.parent in added and m.id not in added for m in messages.values())
        if added and added[0] in messages and not answered:
            shown = conversation.head in added
            conversation.remove(added[0])
            if shown and self._head in messages:
                conversation.head = self._head
        self.saver.commit()
        if not self._had_file:
            self.saver.discard_if_empty()

    def _current(self) -> Message:
        """Return the reply as it stands in the conversation, where another writer may edit it."""
        if self.message.id not in self._conversation.messages:  # or delete it: ours is not lost
            self._conversation.restore([self.message])
        return self._conversation.messages[self.message.id]

    def _append(self, message: Message) -> Message:
        """The head follows only if it is at this turn's end, and not on another branch."""
        self._restore_round()
        head, parent = self._conversation.head, self.messages[-1].id
        added = self._conversation.add(parent, message)
        self._conversation.head = added.id if head == parent else head
        return added

    def _restore_round(self) -> None:
        """Undo another writer's deletion of this round: a call that has run must stay on record."""
        messages = self._conversation.messages
        if lost := [m for m in (self._current(), *self._results) if m.id not in messages]:
            self._conversation.restore(lost)

    def _edits_the_titles_source(self) -> bool:
        edited = self._conversation.messages.get(self.request.edited or 0)
        if edited is None or edited.parent:
            return False
        return self._conversation.title == automatic_title(edited)

    def _add(self, parent: int, message: Message) -> Message:
        added = self._conversation.add(parent, message)
        self._added.append(added.id)
        return added
