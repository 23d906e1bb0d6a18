"""The actions on the draft."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.app import SuspendNotSupported

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, ImagePart
from termchat.media.paths import typed_files, typed_path
from termchat.ui.actions import Action
from termchat.ui.commands import slash_command, slip
from termchat.ui.handlers.base import Handlers
from termchat.ui.state.composer import image_number
from termchat.ui.widgets.attach_panel import Intent

_LONGEST_PATH = 4096


class WritingHandlers(Handlers):
    _queried = ""
    """The text that was held back as a mistyped command. A second Enter sends it."""

    def send(self) -> None:
        text, queried, self._queried = self.chat.composer.draft.text, self._queried, ""
        if queried:
            self.screen.app.clear_notifications()
        if command := slash_command(text):
            self._run_command(text, *command)
        elif text != queried and (mistyped := slip(text)):
            self._queried = text
            again = f"{self.screen.keymap.label(Action.SEND)} sends it as a message."
            mend = "Tab corrects it; " if mistyped.mended else ""
            self.screen.notify(f"{mistyped.problem}\n{mend}{again}", severity="warning")
        elif self.state.send():
            self.screen.transcript.follow()

    def mend(self) -> bool:
        """Put the nearest command in place of a mistyped one. False if there is none."""
        mistyped = self._queried == self.chat.composer.draft.text and slip(self._queried)
        if not (mistyped and mistyped.mended):
            return False
        self.screen.app.clear_notifications()
        self.put(mistyped.mended)
        return True

    def clear(self) -> None:
        """With some text selected, the same key cuts that, as it does everywhere."""
        composer = self.screen.composer
        if selected := composer.pastes.unfolded(composer.selected_text):
            self.copy_text(selected, "the selection")
            composer.add("")
        elif self.chat.composer.clear():
            self.screen.notify("Cleared. Ctrl+Z brings it back.", timeout=2)

    def restore(self) -> bool:
        """Undo a clearing, once the typing since then has been undone."""
        return not self.screen.composer.history.undo_stack and self.chat.composer.restore()

    def unfold(self) -> None:
        if not self.screen.composer.unfold():
            self.screen.notify("There is no folded paste in the composer.", timeout=2)

    def newline(self) -> None:
        self.screen.composer.add("\n")

    def editor(self) -> None:
        from termchat.media.decoding import decode_text
        from termchat.system.editor import edit

        composer, results = self.chat.composer, list[bytes | TermchatError]()
        before = composer.draft.text
        try:
            with self.screen.app.suspend():
                # On a thread, so that a reply goes on arriving and being saved meanwhile.
                self.state.pump.background(lambda: edit(before), results.append)
                self.state.pump.run_until(lambda: results)
        except SuspendNotSupported:
            raise TermchatError("config", "This terminal cannot hand over to an editor.") from None
        if isinstance(saved := results[0], TermchatError):
            raise saved
        composer.rewrite(before, decode_text(saved, "The edited message").rstrip("\n"))

    def paste_clipboard(self) -> None:
        from termchat.media.clipboard import clipboard_content

        def use(content: bytes | list[Path] | str | TermchatError) -> None:
            release()
            if isinstance(content, bytes):
                self.chat.attach([ImagePart("pasted image.png", content)])
            elif isinstance(content, list):
                self.chat.attach(content)
            elif text := (isinstance(content, str) and content) or self.screen.app.clipboard:
                self.paste(text)
            else:
                self.screen.notify("The clipboard is empty or out of reach: see termchat doctor.")

        release = self.screen.input_queue.hold()  # or the next keys would get there first
        self.state.pump.background(clipboard_content, use)

    def attach(self, typed: str = "") -> None:
        from termchat.ui.dialogs.files import AttachDialog
        from termchat.ui.state.file_browser import last_folder, remember_folder

        state = self.state.workspace.state
        if typed:
            self.chat.attach(typed_files(typed, Path.cwd()) or [typed_path(typed, Path.cwd())])
            return

        def attach(paths: list[Path]) -> None:
            remember_folder(state, paths[-1])
            self.chat.attach(paths)

        self.ask(AttachDialog("Attach", last_folder(state)), attach)

    def put(self, text: str) -> None:
        self.chat.composer.type(text)
        self.screen.show_draft(self.chat.composer.draft)

    def paste(self, text: str) -> None:
        is_argument = slash_command(self.chat.composer.draft.text) and len(text) < _LONGEST_PATH
        if is_argument or not self.chat.paste(text):
            self.screen.composer.add_pasted(text)

    def recall(self, by: int) -> bool:
        composer = self.screen.composer
        at_edge = composer.cursor_at_first_line if by < 0 else composer.cursor_at_last_line
        text = (
            self.state.history.step(composer.whole_text, by)
            if at_edge or composer.cursor_at_end_of_text
            else None
        )
        if text is not None:
            self.put(text)
        return text is not None

    def use_attachment(self, intent: Intent, index: int) -> None:
        composer = self.chat.composer
        if index >= len(composer.draft.attachments):
            return
        number = image_number(composer.draft.attachments, index)
        if intent == "remove":
            composer.detach(index)
        elif isinstance(document := composer.draft.attachments[index], DocumentPart):
            self._view_document(document)
        elif intent == "place":
            self.screen.composer.add(f"[img-{number}]")
        elif file := self.chat.saver.locate(composer.draft.attachments[index]):
            self.preview(file)
        self.screen.set_focus(self.screen.composer)

    def _view_document(self, document: DocumentPart) -> None:
        """As it would go. A web page whose source does not fit cannot be switched to that."""
        from termchat.ui.dialogs.document import DocumentViewer

        forecast = self.state.status.forecasts.get(document.path)
        forced = bool(forecast and forecast.document.readable and not document.readable)
        file = self.chat.saver.locate(replace(document, readable=document.readable or forced))
        if not isinstance(file, DocumentPart):
            self.screen.notify(f"{document.name} is missing. Attach it again.", severity="error")
            return
        switch = None if forced else partial(self.chat.attacher.switch_text, document)
        self.screen.app.push_screen(DocumentViewer(file, switch))

    def _run_command(self, text: str, action: Action, argument: str) -> None:
        """One that is refused stays in the composer, to be mended."""
        chat = self.chat
        self.put("")
        if argument:
            self.state.history.add(text)
        done = self.screen.perform(action, argument)
        if argument and not done and chat is self.chat and not chat.composer.draft.text:
            self.put(text)
