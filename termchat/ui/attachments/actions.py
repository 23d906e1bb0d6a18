"""The actions on attached files: choosing them, looking into them, and how they are read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.core.passages import READ_CHOICES, ReadChoice, parse_read
from termchat.core.text import byte_size, one_line
from termchat.media.paths import typed_files, typed_path
from termchat.media.web import WebAddress, path_or_address
from termchat.runtime.documents.read_choice import read_as, with_choice
from termchat.system.folders import current_folder
from termchat.ui.action_group import ActionGroup
from termchat.ui.attachments.panel import Intent
from termchat.ui.attachments.state.browser import last_folder, remember_folder
from termchat.ui.attachments.state.forecasts import choice_entries
from termchat.ui.attachments.state.path_completer import PathSuggestion, completed
from termchat.ui.commands.action import action
from termchat.ui.composer.state.draft import image_number


class AttachmentActions(ActionGroup):
    @action(
        "Attach files or a folder",
        "ctrl+o",
        argument="FILE",
        aliases=("/image", "/file", "/add"),
        words="upload picture photo pdf document directory rag",
    )
    async def attach(self, typed: str) -> None:
        from termchat.ui.attachments.file_dialog import AttachDialog

        words = [path_or_address(word.strip("<>'\"")) for word in typed.split()]
        if words and all(isinstance(word, WebAddress) for word in words):
            self.chat.attacher.start(words)
            return
        if typed:
            paths = typed_files(typed, Path()) or [typed_path(typed, Path()).absolute()]
        else:
            paths = await self.ask(AttachDialog("Attach", last_folder(self.state.workspace.state)))
            remember_folder(self.state.workspace.state, paths[-1])
        self.chat.attacher.start(paths)

    @action("Attach the draft's web address", "f4", "composer")
    def attach_address(self) -> None:
        if not (addresses := self.chat.attacher.addresses):
            self.screen.notify("The draft has no web address to attach.", timeout=2)
        self.chat.attacher.start(addresses[-1:])

    async def use_chip(self, intent: Intent, index: int) -> None:
        """Act on one of the draft's attachments."""
        composer = self.chat.composer
        if index >= len(files := composer.draft.attachments):
            return
        if intent == "remove":
            composer.detach(index)
        elif isinstance(document := files[index], DocumentPart) and intent == "read":
            (chosen,) = read_as([document], await _ask_how(self, document.name, [document]))
            changed = [chosen if each == document else each for each in composer.draft.attachments]
            composer.put(composer.draft.revised(attachments=changed))
        elif isinstance(document, DocumentPart):
            self._view_document(document)
        elif intent == "place":
            self.screen.composer.add(f"[img-{image_number(files, index)}]")
        elif image := self.chat.saver.locate(files[index]):
            self.preview(image)
        self.screen.set_focus(self.screen.composer)

    def complete_path(self, key: str) -> bool:
        """Act on a key in the list that `@` and `/attach` bring up, and say whether it was used."""
        screen, rows = self.screen, self.screen.completions
        chosen, text = rows.current, screen.composer.text
        command, argument = screen.commands.parse(text) or (None, "")
        bare_command = command and command.id == "attach" and not argument
        if key == "tab" and bare_command and text.endswith(" "):
            screen.composer.add("./")
        elif not isinstance(chosen, PathSuggestion):
            return False
        elif key == "escape":
            screen.paths.dismiss()
            screen.show_typed(screen.composer.whole_text)
        elif key == "tab" and (not chosen.is_mention or chosen.path.endswith("/")):
            paths = [each for each in rows.items if isinstance(each, PathSuggestion)]
            put = f"@{chosen.path}" if chosen.is_mention else completed(paths, rows.index)
            screen.composer.replace_before_cursor(chosen.replaces, put)
        elif key in ("tab", "enter") and chosen.is_mention:
            self.chat.attacher.start([typed_path(chosen.path, current_folder())])
            screen.composer.replace_before_cursor(chosen.replaces, f"{chosen.path} ")
        elif key == "enter":
            screen.composer.replace_before_cursor(chosen.replaces, chosen.path)
            return False  # so that it runs the command
        else:
            return rows.press(key)
        return True

    def _view_document(self, document: DocumentPart) -> None:
        """Show it as it would go. A web page whose source does not fit cannot be sent as source."""
        from termchat.ui.attachments.document_viewer import DocumentViewer

        forecast = self.state.status.forecasts.get(document.id)
        forced = bool(forecast and forecast.document.readable and not document.readable)
        file = self.chat.saver.locate(replace(document, readable=document.readable or forced))
        if not isinstance(file, DocumentPart):
            raise TermchatError("attachment", f"{document.name} is missing. Attach it again.")
        switch = None if forced else partial(self.chat.attacher.switch_text, document)
        self.app.push_screen(DocumentViewer(file, switch))


class DocumentActions(ActionGroup):
    @action("Choose how documents are read", argument="MODE")
    async def read(self, typed: str) -> None:
        """Choose for the draft's documents. If it has none, the conversation's join it again."""
        composer, conversation = self.chat.composer, self.chat.conversation
        documents = composer.draft.documents
        if not (documents or any(message.documents for message in conversation.branch())):
            raise TermchatError("attachment", "There is no document to read. Attach one first.")
        read = parse_read(typed) if typed else await _ask_how(self, "the documents", documents)
        composer.put(with_choice(composer.draft, conversation.branch(), read))
        if not composer.draft.documents:
            self.screen.notify("Your next question reads the documents that way already.")

    @action("Download a model to search by meaning", "f5", words="embedding semantic index")
    def embedder(self) -> None:
        if not self.state.resolver.lacks_embedder():
            self.screen.notify("Documents are searched by meaning already.")
        self.state.download_embedder()

    def offer_embedder(self, document: str) -> None:
        from termchat.models.catalog.starters import EMBEDDER

        if self.state.take_embedder_offer():
            key, size = self.screen.keymap.label("embedder"), byte_size(EMBEDDER.size)
            offer = f"{key} downloads a model that searches by meaning ({size})."
            self.screen.notify(
                f"{one_line(document)} will be searched by words.\n{offer}", timeout=20
            )

    @action("View an image, or a document's text", "v", "message")
    async def view(self) -> None:
        message = self.target("view", lambda message: message.attachments)
        files = list(filter(None, map(self.chat.saver.locate, message.attachments)))
        if not files:
            self.screen.notify("That message has no image or document to show.")
            return
        entries: list[tuple[str, str]] = [(file.name, file.kind) for file in files]
        self.preview(files[await self.ask_choice("View", entries) if len(files) > 1 else 0])

    @action("Open the passages behind a reply", "enter", "message", words="citations references")
    def sources(self, index: int = 0) -> None:
        from termchat.ui.attachments.source_viewer import SourceViewer

        latest = next(filter(_has_sources, reversed(self.chat.conversation.branch())), None)
        if not ((reply := self.pointed_at or latest) and _has_sources(reply)):
            self.screen.notify("No passages were given. /view shows a whole document.")
            return
        stored = (file for m in self.chat.conversation.branch(reply.id) for file in m.files)
        located = [d for d in map(self.chat.saver.locate, stored) if isinstance(d, DocumentPart)]
        self.app.push_screen(SourceViewer(reply, index, located))


async def _ask_how(
    group: ActionGroup, subject: str, documents: Sequence[DocumentPart]
) -> ReadChoice:
    known = group.state.status.forecasts
    entries = choice_entries([known[each.id] for each in documents if each.id in known])
    start = READ_CHOICES.index(documents[0].read) if documents else 0
    return READ_CHOICES[await group.ask_choice(f"How to read {subject}", entries, start)]


def _has_sources(message: Message) -> bool:
    return any(reading.sources for reading in message.readings)
