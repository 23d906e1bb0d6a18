"""The actions on what the model sees: how documents are read, sources, pins and the summary."""

from collections.abc import Callable, Sequence
from functools import partial

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.core.passages import READ_CHOICES, ReadChoice, parse_read
from termchat.runtime.reading.requesting import read_as, with_choice
from termchat.ui.handlers.aimed import AimedHandlers
from termchat.ui.state.read_choices import choice_entries


class ContextHandlers(AimedHandlers):
    def read(self, typed: str = "") -> None:
        """For the draft's documents. If it has none, those of the conversation join it again."""
        documents = self.chat.composer.draft.documents
        if not (documents or any(m.documents for m in self.chat.conversation.branch())):
            raise TermchatError("attachment", "There is no document to read. Attach one first.")
        if typed:
            self._read_all(parse_read(typed))
        else:
            self._ask_how("How to read the documents", documents, self._read_all)

    def read_one(self, index: int) -> None:
        files = self.chat.composer.draft.attachments
        if index < len(files) and isinstance(document := files[index], DocumentPart):
            title = f"How to read {document.name}"
            self._ask_how(title, [document], partial(self._read_only, document))

    def sources(self, index: int = 0) -> None:
        from termchat.ui.dialogs.sources import SourceViewer

        reply = self._target("open the sources of", _has_sources)
        if not _has_sources(reply):
            self.screen.notify("That message was given no passages.")
            return
        stored = (d for m in self.chat.conversation.branch(reply.id) for d in m.documents)
        located = [d for d in map(self.chat.saver.locate, stored) if isinstance(d, DocumentPart)]
        self.screen.app.push_screen(SourceViewer(reply, index, located))

    def pin_message(self) -> None:
        message = self._target("pin")
        self.chat.conversation.update(message.id, pinned=not message.pinned)
        self.chat.saver.commit()
        if not message.pinned:
            self.screen.notify("Pinned. The model goes on seeing it, however long the chat gets.")

    def compact(self) -> None:
        self.chat.compact()

    def summary(self) -> None:
        from termchat.ui.dialogs.prompts import TextDialog

        message, note = self._summarised(), "The model reads this in place of the older messages."
        rewrite = partial(self.chat.compactor.rewrite, message.id)
        self.ask(TextDialog("Summary", message.summary, note), rewrite)

    def uncompact(self) -> None:
        self.chat.compactor.rewrite(self._summarised().id, "")
        self.screen.notify("The summary is gone. The model reads the messages again, if they fit.")

    def _summarised(self) -> Message:
        if message := self._clicked or self.chat.compactor.latest:
            return message
        raise TermchatError("session", "There is no summary. /compact writes one.")

    def _ask_how(
        self, title: str, documents: Sequence[DocumentPart], then: Callable[[ReadChoice], object]
    ) -> None:
        from termchat.ui.dialogs.prompts import Menu

        known = self.state.status.forecasts
        entries = choice_entries([known[each.path] for each in documents if each.path in known])
        start = READ_CHOICES.index(documents[0].read) if documents else 0
        self.ask(Menu(title, entries, start), lambda index: then(READ_CHOICES[index]))

    def _read_all(self, read: ReadChoice) -> None:
        composer = self.chat.composer
        composer.put(with_choice(composer.draft, self.chat.conversation.branch(), read))
        if not composer.draft.documents:
            self.screen.notify("Your next question reads the documents that way already.")

    def _read_only(self, document: DocumentPart, read: ReadChoice) -> None:
        draft = self.chat.composer.draft
        files = [read_as([f], read)[0] if f == document else f for f in draft.attachments]
        self.chat.composer.put(draft.revised(attachments=files))
        self.screen.set_focus(self.screen.composer)


def _has_sources(message: Message) -> bool:
    return any(reading.sources for reading in message.readings)
