"""The actions on the draft."""

from pathlib import Path

from textual.app import SuspendNotSupported

from termchat.chat.drafting import image_number
from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.media.paths import typed_files, typed_path
from termchat.ui.actions import slash_command
from termchat.ui.handlers.base import Handlers
from termchat.ui.widgets.attach_panel import Intent


class Writing(Handlers):
    def do_send(self) -> None:
        text = self.dialogue.drafting.draft.text
        if command := slash_command(text):
            self.put("")
            if command[1]:  # so that a mistyped argument can be recalled and mended
                self.chat.history.add(text)
            self.screen.perform(*command)
        elif self.chat.send():
            self.screen.transcript.follow()

    def do_newline(self) -> None:
        self.screen.composer.add("\n")

    def do_editor(self) -> None:
        from termchat.media.documents import decode_text
        from termchat.system.editor import edit

        drafting, results = self.dialogue.drafting, list[bytes | TermchatError]()
        before = drafting.draft.text
        try:
            with self.screen.app.suspend():
                # On a thread, so that a reply goes on arriving and being saved meanwhile.
                self.chat.link.background(lambda: edit(before), results.append)
                self.chat.wait_until(lambda: results)
        except SuspendNotSupported:
            raise TermchatError("config", "This terminal cannot hand over to an editor.") from None
        if isinstance(saved := results[0], TermchatError):
            raise saved
        drafting.rewrite(before, decode_text(saved, "The edited message").rstrip("\n"))

    def do_paste(self) -> None:
        from termchat.media.clipboard import clipboard_content

        def use(content: bytes | list[Path] | str | TermchatError) -> None:
            if isinstance(content, bytes):
                self.dialogue.attach([ImagePart("pasted image.png", content)])
            elif isinstance(content, list):
                self.dialogue.attach(content)
            elif text := (isinstance(content, str) and content) or self.screen.app.clipboard:
                self.paste(text)
            else:
                self.screen.notify("The clipboard is empty or out of reach: see termchat doctor.")

        self.chat.link.background(clipboard_content, use)

    def do_attach(self, typed: str = "") -> None:
        from termchat.chat.browsing import last_folder, remember_folder
        from termchat.ui.dialogs.files import FileDialog

        state = self.chat.workspace.state
        if typed:
            self.dialogue.attach(typed_files(typed, Path.cwd()) or [typed_path(typed, Path.cwd())])
            return

        def attach(paths: list[Path]) -> None:
            remember_folder(state, paths[-1])
            self.dialogue.attach(paths)

        self.ask(FileDialog("Attach", last_folder(state)), attach)

    def put(self, text: str) -> None:
        self.dialogue.drafting.type(text)
        self.screen.show_draft()

    def paste(self, text: str) -> None:
        if not self.dialogue.paste(text):
            self.screen.composer.add(text)

    def recall(self, by: int) -> bool:
        composer = self.screen.composer
        at_edge = composer.cursor_at_first_line if by < 0 else composer.cursor_at_last_line
        text = (
            self.chat.history.step(composer.text, by)
            if at_edge or composer.cursor_at_end_of_text
            else None
        )
        if text is not None:
            self.put(text)
        return text is not None

    def use_attachment(self, intent: Intent, index: int) -> None:
        drafting = self.dialogue.drafting
        if index >= len(drafting.draft.attachments):
            return
        number = image_number(drafting.draft, index)
        if intent == "remove":
            drafting.detach(index)
        elif number is None:
            self.screen.notify("A document always comes before the text of its message.")
        elif intent == "place":
            self.screen.composer.add(f"[img-{number}]")
        elif file := self.dialogue.session.locate(drafting.draft.attachments[index]):
            self.screen.messages.preview(file)
        self.screen.set_focus(self.screen.composer)
