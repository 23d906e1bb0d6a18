"""The actions on the draft."""

import asyncio
import inspect
import math
from contextlib import suppress
from pathlib import Path

from textual.app import SuspendNotSupported

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.runtime.tasks import in_thread
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import Action, action

_LONGEST_PATH = 4096


class ComposerActions(ActionGroup):
    @action("Send the message", "enter", "composer")
    async def send(self) -> None:
        composer, commands = self.chat.composer, self.screen.commands
        text, held_back, composer.held_back = composer.draft.text, composer.held_back, ""
        if held_back:
            self.app.clear_notifications()
        if command := commands.parse(text):
            await self._run_command(text, *command)
        elif text != held_back and (typo := commands.typo(text)):
            composer.held_back = text
            again = f"{self.screen.keymap.label('send')} sends it as a message."
            correct = "Tab corrects it; " if typo.corrected else ""
            self.screen.notify(f"{typo.problem}\n{correct}{again}", severity="warning")
        else:
            with self.screen.input_queue.held():
                if await self.state.send():
                    self.screen.transcript.follow()

    @action("Start a new line", "ctrl+j,shift+enter,alt+enter", "composer")
    def newline(self) -> None:
        self.screen.composer.add("\n")

    @action("Clear the composer; Ctrl+Z undoes it", "ctrl+x", "composer")
    async def clear_draft(self) -> None:
        """Clear the draft, or cut the selection if there is one, as this key does elsewhere."""
        composer = self.screen.composer
        if selected := composer.pastes.unfolded(composer.selected_text):
            composer.add("")
            await self.copy_text(selected, "the selection")
        elif self.chat.composer.clear():
            self.screen.notify("Cleared. Ctrl+Z brings it back.", timeout=2)

    @action("Unfold pasted text, to edit it", "ctrl+t", "composer")
    def unfold(self) -> None:
        if not self.screen.composer.unfold():
            self.screen.notify("There is no folded paste in the composer.", timeout=2)

    @action("Write in $EDITOR", "ctrl+g")
    async def editor(self) -> None:
        from termchat.media.decoding import decode_text
        from termchat.system.editor import edit

        composer = self.chat.composer
        before = composer.draft.text
        try:
            # A reply goes on arriving and being saved meanwhile, but nothing is drawn or typed.
            with (
                self.screen.input_queue.held(math.inf),
                self.app.suspend(),
                self.app.batch_update(),
            ):
                editing = asyncio.ensure_future(in_thread(edit, before))
                await asyncio.wait([editing])  # an error in the block would leave it suspended
        except SuspendNotSupported:
            raise TermchatError("config", "This terminal cannot hand over to an editor.") from None
        composer.rewrite(before, decode_text(editing.result(), "The edited message").rstrip("\n"))

    @action("Paste text or an image", "ctrl+v,alt+v")
    async def paste(self) -> None:
        from termchat.media.clipboard import clipboard_content

        content: bytes | list[Path] | str = ""
        with self.screen.input_queue.held(), suppress(TermchatError):
            content = await in_thread(clipboard_content)
        if isinstance(content, bytes):
            self.chat.attacher.start([ImagePart("pasted image.png", content)])
        elif isinstance(content, list):
            self.chat.attacher.start(content)
        elif text := content or self.app.clipboard:
            self.paste_text(text)
        else:
            self.screen.notify("The clipboard is empty or out of reach: see termchat doctor.")

    def paste_text(self, text: str) -> None:
        in_command = self.screen.commands.parse(self.chat.composer.draft.text)
        if (in_command and len(text) < _LONGEST_PATH) or not self.chat.attacher.paste(text):
            self.screen.composer.add_pasted(text)

    def put(self, text: str) -> None:
        self.chat.composer.type(text)
        self.screen.show_draft(self.chat.composer.draft)

    def correct_typo(self) -> bool:
        """Put the nearest command in place of a mistyped one. False if there is none."""
        text = self.chat.composer.draft.text
        typo = self.chat.composer.held_back == text and self.screen.commands.typo(text)
        if not (typo and typo.corrected):
            return False
        self.app.clear_notifications()
        self.put(typo.corrected)
        return True

    def restore(self) -> bool:
        """Undo a clearing, once the typing since then has been undone."""
        return not self.screen.composer.history.undo_stack and self.chat.composer.restore()

    def recall(self, by: int) -> bool:
        """Put an earlier or a later prompt in the composer, if the cursor can go no further."""
        composer = self.screen.composer
        at_edge = composer.cursor_at_first_line if by < 0 else composer.cursor_at_last_line
        if not (at_edge or composer.cursor_at_end_of_text):
            return False
        if (text := self.state.history.step(composer.whole_text, by)) is not None:
            self.put(text)
        return text is not None

    async def _run_command(self, text: str, command: Action, argument: str) -> None:
        """Run a slash command. One that is refused goes back to the composer, to be corrected."""
        chat = self.chat
        self.put("")
        if argument:
            self.state.history.add(text, chat.saver)
        try:
            if inspect.isawaitable(outcome := self.screen.invoke(command, argument)):
                await outcome
        except TermchatError:
            if argument and chat is self.chat and not chat.composer.draft.text:
                self.put(text)
            raise
