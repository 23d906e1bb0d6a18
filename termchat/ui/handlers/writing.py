"""The actions on the draft."""

from collections.abc import Callable
from pathlib import Path

from textual.app import SuspendNotSupported

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.media.paths import typed_files, typed_path
from termchat.ui.actions import Action, slash_command
from termchat.ui.handlers.base import Handlers
from termchat.ui.state.composer import image_number
from termchat.ui.widgets.attach_panel import Intent


class WritingHandlers(Handlers):
    def send(self, perform: Callable[[Action, str], None]) -> None:
        text = self.chat.composer.draft.text
        if command := slash_command(text):
            self.put("")
            if command[1]:  # so that a mistyped argument can be recalled and mended
                self.state.history.add(text)
            perform(*command)
        elif self.state.send():
            self.screen.transcript.follow()

    def newline(self) -> None:
        self.screen.composer.add("\n")

    def editor(self) -> None:
        from termchat.media.documents import decode_text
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
            if isinstance(content, bytes):
                self.chat.attach([ImagePart("pasted image.png", content)])
            elif isinstance(content, list):
                self.chat.attach(content)
            elif text := (isinstance(content, str) and content) or self.screen.app.clipboard:
                self.paste(text)
            else:
                self.screen.notify("The clipboard is empty or out of reach: see termchat doctor.")

        self.state.pump.background(clipboard_content, use)

    def attach(self, typed: str = "") -> None:
        from termchat.ui.dialogs.files import FileDialog
        from termchat.ui.state.file_browser import last_folder, remember_folder

        state = self.state.workspace.state
        if typed:
            self.chat.attach(typed_files(typed, Path.cwd()) or [typed_path(typed, Path.cwd())])
            return

        def attach(paths: list[Path]) -> None:
            remember_folder(state, paths[-1])
            self.chat.attach(paths)

        self.ask(FileDialog("Attach", last_folder(state)), attach)

    def put(self, text: str) -> None:
        self.chat.composer.type(text)
        self.screen.show_draft(self.chat.composer.draft)

    def paste(self, text: str) -> None:
        if not self.chat.paste(text):
            self.screen.composer.add(text)

    def recall(self, by: int) -> bool:
        composer = self.screen.composer
        at_edge = composer.cursor_at_first_line if by < 0 else composer.cursor_at_last_line
        text = (
            self.state.history.step(composer.text, by)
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
        elif number is None:
            self.screen.notify("A document always comes before the text of its message.")
        elif intent == "place":
            self.screen.composer.add(f"[img-{number}]")
        elif file := self.chat.saver.locate(composer.draft.attachments[index]):
            self.preview(file)
        self.screen.set_focus(self.screen.composer)
