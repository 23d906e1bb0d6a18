"""What the user can do within one conversation."""

from collections.abc import Callable, Sequence
from pathlib import Path

from termchat.chat.deletions import Deletions
from termchat.chat.drafting import Drafting
from termchat.chat.exchange import Exchange
from termchat.chat.inspection import Inspection, aligned
from termchat.chat.link import Link
from termchat.chat.model import ActiveModel
from termchat.chat.session import Session
from termchat.chat.tuning import Tuning
from termchat.chat.updates import (
    BranchChanged,
    ContextOutgrown,
    Failed,
    ModelWanted,
    Noticed,
    Observer,
    StatusChanged,
)
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import Attachment, DocumentPart, FinishReason, Message
from termchat.core.protocol import TokenProbability
from termchat.core.text import printable
from termchat.media.paths import pasted_paths
from termchat.store.drafts import Drafts
from termchat.store.titles import automatic_title

_LONGEST_TYPED_PASTE = 10_000


class Dialogue:
    """Edits and retries add branches; only `delete` removes anything, and it can be undone."""

    def __init__(
        self,
        session: Session,
        model: ActiveModel,
        tuning: Tuning,
        link: Link,
        drafts: Drafts | None,
        tell: Observer,
    ) -> None:
        """`drafts` is given where somebody is typing."""
        self.session, self._model, self._tuning = session, model, tuning
        self._link, self._tell = link, tell
        self.conversation = session.conversation
        self.drafting = Drafting(session, drafts, link, tell)
        self.exchange = Exchange(
            session, model, tuning, link, tell, self._after_reply, interactive=drafts is not None
        )
        self._deletions = Deletions(self.conversation)
        self._again: Callable[[], object] = self.send

    def branches(self) -> dict[int, tuple[int, int]]:
        """For each message that has siblings, its place among them from 1, and their number."""
        forks = (ids for ids in self.conversation.children().values() if len(ids) > 1)
        return {id_: (place, len(ids)) for ids in forks for place, id_ in enumerate(ids, 1)}

    @property
    def draft_parent(self) -> int:
        edited = self.conversation.messages.get(self.drafting.editing or 0)
        return edited.parent if edited else self.conversation.head

    def send(self) -> bool:
        """Send the draft, or queue it behind the reply. False if it has to stay where it is."""
        drafting = self.drafting
        edited = self.conversation.messages.get(drafting.editing or 0)
        if drafting.reading:
            self._tell(Noticed("A file is still being attached. Send again in a moment."))
        if drafting.reading or drafting.draft.is_blank:
            return False
        rewrites_reply = edited is not None and edited.role == "assistant"
        if not (
            rewrites_reply or (self._can_reply() and self._can_see(drafting.draft.attachments))
        ):
            return False
        if edited:
            self.stop()  # which may take the edited message back
            edited = self.conversation.messages.get(edited.id)
        parent, draft = self.draft_parent, drafting.take()
        if edited and rewrites_reply:
            self.conversation.add(parent, Message.of("assistant", draft.text))
            self._changed()
        elif self.exchange.reply:
            drafting.waiting.append(draft)
            self._tell(StatusChanged())
        else:
            self._ask(parent, draft, edited.id if edited else None)
        drafting.save()
        return True

    def attach(self, sources: Sequence[Path | Attachment]) -> None:
        self.drafting.attach(sources, vision=not self._model.blind, added=self._can_see)

    def paste(self, text: str) -> bool:
        """Attach dropped files, or a very long text. False leaves the text to be typed."""
        if paths := pasted_paths(text):
            self.attach(paths)
        elif len(text) > _LONGEST_TYPED_PASTE and text.strip():
            self.attach([DocumentPart("pasted text", printable(text).encode())])
        else:
            return False
        return True

    def stop(self) -> None:
        self.exchange.stop()

    def retry(self, message: Message) -> None:
        """Another reply beside this one, or to this question."""
        self._branch(message.parent if message.role == "assistant" else message.id)

    def resume(self, message: Message) -> None:
        """Have the model carry on with a reply. One that has been answered gets a new branch."""
        self.stop()
        message = self.conversation.messages.get(message.id, message)
        self._again = self._resume_last
        known = list(self.exchange.probabilities.get(message.id, ()))
        if message.role == "user":
            self._branch(message.id)
        elif message.id != self.conversation.head:
            self._branch(message.parent, message.text, message.thinking, known)
        elif self._can_reply():

            def undo() -> None:
                self.conversation.messages[message.id] = message
                self.session.save()

            self.exchange.start(message, undo, known)

    def fork(self, inspection: Inspection, index: int, choice: int) -> None:
        """Continue from one of a token's alternatives, as a new branch."""
        if message := self.conversation.messages.get(inspection.message_id):
            tokens = inspection.fork(index, choice)
            self._branch(message.parent, "".join(t.token for t in tokens), message.thinking, tokens)

    def edit(self, message: Message) -> None:
        self.drafting.begin_edit(message.id, Message.of("user", message.text, message.attachments))

    def switch(self, message_id: int, step: int) -> None:
        """Show the branch of an earlier or a later sibling."""
        self.stop()
        if message := self.conversation.messages.get(message_id):
            siblings = self.conversation.children()[message.parent]
            self.show(siblings[(siblings.index(message_id) + step) % len(siblings)])

    def show(self, message_id: int) -> None:
        """Make sure that a message is on the branch being shown."""
        shown = any(message.id == message_id for message in self.conversation.branch())
        if not shown and message_id in self.conversation.messages:
            self.stop()
            self.conversation.show(message_id)
            self._changed()

    def delete(self, message_id: int) -> int:
        """Remove a message and all that follows it. Returns how many went."""
        self.stop()
        if message_id not in self.conversation.messages:
            return 0
        removed = self._deletions.remove(message_id)
        for message in removed:
            self.exchange.probabilities.pop(message.id, None)  # its id may be used again
        self._changed()
        return len(removed)

    def undo_delete(self) -> bool:
        if not self._deletions:
            return False
        self.stop()
        self._deletions.undo()
        self._changed()
        return True

    def find(self, text: str) -> list[int]:
        """The messages of the branch that hold `text`, in any letter case."""
        wanted = text.casefold()
        branch = self.conversation.branch() if wanted else []
        return [
            m.id for m in branch if wanted in m.text.casefold() or wanted in m.thinking.casefold()
        ]

    def inspect(self, message: Message, show: Callable[[Inspection], None]) -> None:
        """Hand `show` a reply's token probabilities, computing them first if they are not known."""
        if message.role != "assistant" or not message.text:
            self._tell(Noticed("Only a reply with some text can be inspected."))
        elif tokens := aligned(message.text, self.exchange.probabilities.get(message.id, ())):
            show(Inspection(message.id, message.model, tokens))
        elif self.exchange.reply:
            self._tell(Noticed("The model is busy. Inspect this reply when it has finished."))
        elif self._can_reply():
            self.exchange.score(message, show)

    def _ask(self, parent: int, draft: Message, edited: int | None = None) -> None:
        conversation, drafting = self.conversation, self.drafting
        head, title, new = conversation.head, conversation.title, not self.session.file
        self._again = self.send
        conversation.title = automatic = title or automatic_title(draft)
        question = conversation.add(
            parent, Message.of("user", draft.text, attachments=draft.attachments)
        )
        reply = conversation.add(question.id, Message.of("assistant", ""))

        def undo() -> None:
            if edited in conversation.messages and drafting.editing is None:
                drafting.begin_edit(edited, draft)  # so that sending it again still makes a branch
            else:
                drafting.give_back(draft)
            drafting.save()
            if conversation.title == automatic:
                conversation.title = title
            self._withdraw([question.id, reply.id], head)
            if new:
                self.session.discard_if_empty()
                drafting.save()

        self.exchange.start(reply, undo, [])

    def _branch(
        self,
        parent: int,
        text: str = "",
        thinking: str = "",
        known: list[TokenProbability] | None = None,
    ) -> None:
        self.stop()
        if parent in self.conversation.messages and self._can_reply():
            head = self.conversation.head
            self._again = lambda: self._branch(parent, text, thinking, known)
            reply = self.conversation.add(parent, Message.of("assistant", text, thinking=thinking))
            self.exchange.start(reply, lambda: self._withdraw([reply.id], head), known or [])

    def _resume_last(self) -> None:
        if last := self.conversation.messages.get(self.conversation.head):
            self.resume(last)

    def _withdraw(self, ids: list[int], head: int) -> None:
        """Take back what the engine never accepted, unless another writer has built on it."""
        conversation = self.conversation
        answered = any(m.parent in ids and m.id not in ids for m in conversation.messages.values())
        if ids[0] in conversation.messages and not answered:
            conversation.remove(ids[0])
            if head in conversation.messages:
                conversation.head = head
        self._changed()

    def _can_reply(self) -> bool:
        if self._model.choice is None:
            self._tell(ModelWanted())
        return self._model.choice is not None

    def _can_see(self, attachments: Sequence[Attachment]) -> bool:
        image = next((each.name for each in attachments if each.kind == "image"), None)
        if image is None or not self._model.blind:
            return True
        reason = f"{self._model.name} reads text only, so it cannot see {image}."
        self._tell(ModelWanted(reason, vision=True))
        return False

    def _after_reply(self, reason: FinishReason, error: TermchatError | None) -> None:
        needed = self.exchange.gauge.used if reason == "context" else 0
        if isinstance(error, ContextOverflowError):
            needed = error.needed
        if needed and (size := self._model.larger_context(needed)):
            self._tell(ContextOutgrown(error, size, self._again if error else self._resume_last))
        elif error:
            self._tell(Failed(error))
        waiting = self.drafting.waiting
        if waiting and reason in ("stop", "length") and self._can_reply():
            self._ask(self.conversation.head, waiting.popleft())
            self.drafting.save()
        elif waiting:
            self.drafting.give_back()

    def _changed(self) -> None:
        if self.drafting.editing and self.drafting.editing not in self.conversation.messages:
            self.drafting.keep_edit_as_draft()
        self.session.save()
        self._tell(BranchChanged())
