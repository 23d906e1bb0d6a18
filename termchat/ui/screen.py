"""Routes the keys, clicks and updates of the conversation's screen to their actions."""

from collections.abc import Awaitable
from pathlib import Path

from textual import events

from termchat.runtime.events import SaveFailed
from termchat.runtime.saving.saver import UnsavedError
from termchat.ui import updates
from termchat.ui.attachments.actions import AttachmentActions, DocumentActions
from termchat.ui.attachments.panel import Chip
from termchat.ui.chat.actions.messages import MessageActions
from termchat.ui.chat.state.app import AppState
from termchat.ui.chat.view import ChatView
from termchat.ui.commands.action import Action, Scope
from termchat.ui.commands.keymap import Keymap
from termchat.ui.commands.slash import Command
from termchat.ui.composer.actions import ComposerActions
from termchat.ui.composer.widget import Composer
from termchat.ui.input.queue import InputQueue, typed_text
from termchat.ui.markdown.blocks import CodeBlock
from termchat.ui.markdown.code import CodeButton
from termchat.ui.markdown.inline import Link
from termchat.ui.models.actions import ModelActions
from termchat.ui.registry import ACTIONS, GROUPS
from termchat.ui.themes.manager import ThemeManager
from termchat.ui.tools.actions import ToolActions
from termchat.ui.transcript.attachments import OpenAttachment
from termchat.ui.transcript.buttons import MessageButton
from termchat.ui.transcript.context_notes import OpenSource
from termchat.ui.transcript.message_view import SwitchBranch
from termchat.ui.transcript.widget import Transcript

_UNDO_KEYS = ("ctrl+z", "super+z")


class ChatScreen(ChatView):
    def __init__(
        self, state: AppState, keymap: Keymap, themes: ThemeManager, input_queue: InputQueue
    ) -> None:
        composer = Composer(self._composer_key, self._pasted, self._typed)
        super().__init__(state, keymap, themes, composer, input_queue)

    def perform(self, action_id: str, argument: str = "", clicked: int | None = None) -> None:
        self.attempt(lambda: self.invoke(ACTIONS[action_id], argument, clicked))

    def invoke(self, action: Action, argument: str, clicked: int | None = None) -> object:
        group = GROUPS[action](self, clicked)
        return action.method(group, *[argument] * bool(action.argument or argument))

    def observe(self, update: updates.Update) -> None:
        match update:
            case updates.ModelWanted(reason=reason, vision=vision):
                self.attempt(lambda: ModelActions(self).pick(reason, vision=vision))
            case updates.ContextOutgrown():
                self.attempt(lambda: ModelActions(self).offer_larger_context(update))
            case updates.EmbedderWanted(document=document):
                DocumentActions(self).offer_embedder(document)
            case SaveFailed(error=UnsavedError(rescue=Path()) as error):
                self.notify(error.message, severity="error")
            case SaveFailed():
                self.perform("save_as")
            case _:
                super().observe(update)
        if isinstance(update, updates.Status):
            ToolActions(self).offer_approval()

    def on_screen_resume(self) -> None:
        ToolActions(self).offer_approval()

    def on_key(self, event: events.Key) -> None:
        if event.key == "tab":
            self._focus_next_area()
        elif self.comparison and self.focused is self.comparison and (text := typed_text(event)):
            self.set_focus(self.composer)
            self.composer.add(text)
        elif not self._run_key(
            event.key, "message" if self.focused is self.transcript else "anywhere"
        ):
            return
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        self._pasted(event.text)

    def on_chip_wanted(self, event: Chip.Wanted) -> None:
        self.attempt(lambda: AttachmentActions(self).use_chip(event.intent, event.index))

    def on_row_list_chosen(self) -> None:
        self._composer_key("enter")

    def on_transcript_clicked(self, event: Transcript.Clicked) -> None:
        self.attempt(lambda: self._follow_click(event.target))

    def _follow_click(self, target: object) -> Awaitable[None] | None:
        match target:
            case SwitchBranch(message_id, step):
                return self.state.chat.session.switch(message_id, step)
            case (CodeButton.COPY, CodeBlock() as block):
                return MessageActions(self).copy_code(block)
            case (CodeButton(), CodeBlock() as block):
                return MessageActions(self).save_code("", block)
            case MessageButton(action_id, message_id):
                self.perform(action_id, clicked=message_id)
            case OpenSource(message_id, index):
                DocumentActions(self, message_id).sources(index)
            case OpenAttachment(file):
                AttachmentActions(self).preview(file)
            case Link(url):
                self.app.open_url(url)
        return None

    def _run_key(self, key: str, scope: Scope) -> bool:
        if action_id := self.keymap.action(key, scope):
            self.perform(action_id)
        return action_id is not None

    def _composer_key(self, key: str) -> bool:
        if AttachmentActions(self).complete_path(key):
            return True
        row, writing = self.completions.current, ComposerActions(self)
        command = row if isinstance(row, Command) else None
        if command and key in ("tab", "enter"):
            writing.put(command.slash + " " * (key == "tab" and bool(command.argument)))
            return key == "tab" or self._run_key(key, "composer")
        if command and self.completions.press(key):
            return True
        if (key == "tab" and writing.correct_typo()) or (key in _UNDO_KEYS and writing.restore()):
            return True
        recalled = key in ("up", "down") and writing.recall(-1 if key == "up" else 1)
        return recalled or self._run_key(key, "composer")

    def _pasted(self, text: str) -> None:
        self.attempt(lambda: ComposerActions(self).paste_text(text))

    def _typed(self, text: str) -> None:
        self.state.chat.composer.type(text)
        self.show_typed(text)

    def _focus_next_area(self) -> None:
        sliders = [self.side_panel.first_control] if self.side_panel else []
        panels = [each for each in (self.comparison, *sliders) if each and each.is_on_screen]
        stops = [self.composer, *self.attachments.chips, *panels]
        at = next((index for index, stop in enumerate(stops) if stop is self.focused), -1)
        self.set_focus(stops[(at + 1) % len(stops)])
