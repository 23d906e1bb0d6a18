"""The conversation's screen: it routes keys, clicks and commands to their handlers."""

from collections.abc import Callable
from pathlib import Path

from textual import events

from termchat.runtime.events import SaveFailed
from termchat.runtime.saver import UnsavedError
from termchat.ui.actions import Action, Scope
from termchat.ui.commands import Command
from termchat.ui.failures import reporting
from termchat.ui.handlers.completing import CompletionHandlers
from termchat.ui.handlers.context import ContextHandlers
from termchat.ui.handlers.conversations import ConversationHandlers
from termchat.ui.handlers.messages import MessageHandlers
from termchat.ui.handlers.models import ModelHandlers
from termchat.ui.handlers.navigation import NavigationHandlers
from termchat.ui.handlers.settings import SettingsHandlers
from termchat.ui.handlers.tools import ToolHandlers
from termchat.ui.handlers.writing import WritingHandlers
from termchat.ui.input.queue import InputQueue, typed_text
from termchat.ui.keymap import Keymap
from termchat.ui.markdown.code import CodeButton
from termchat.ui.state import updates
from termchat.ui.state.app import AppState
from termchat.ui.theme_manager import ThemeManager
from termchat.ui.transcript.widget import Transcript
from termchat.ui.view import ChatView
from termchat.ui.widgets.attach_panel import Chip
from termchat.ui.widgets.composer import Composer

_UNDO_KEYS = ("ctrl+z", "super+z")


class ChatScreen(ChatView):
    def __init__(
        self, state: AppState, keymap: Keymap, themes: ThemeManager, input_queue: InputQueue
    ) -> None:
        composer = Composer(self._composer_key, lambda text: self.writing.paste(text), self._typed)
        super().__init__(state, keymap, themes, composer, input_queue)
        settings, self.tools = SettingsHandlers(self), ToolHandlers(self)
        self.writing, self.models = WritingHandlers(self), ModelHandlers(self)
        self.messages, self.seeing = MessageHandlers(self), ContextHandlers(self)
        self._completing = CompletionHandlers(self)
        writing, models, messages = self.writing, self.models, self.messages
        self.chats = chats = ConversationHandlers(self)
        navigation = NavigationHandlers(self)
        self._with_argument: dict[Action, Callable[[str], None]] = {
            Action.ATTACH: writing.attach,
            Action.READ: self.seeing.read,
            Action.MODEL: models.model,
            Action.VARIANTS: state.variants,
            Action.COMPARE: models.compare,
            Action.SYSTEM: models.system,
            Action.SET: settings.set,
            Action.PERSONA: settings.persona,
            Action.SAVE_PERSONA: settings.save_persona,
            Action.CHATS: chats.chats,
            Action.FIND: chats.find,
            Action.RENAME: chats.rename,
            Action.TAG: chats.tag,
            Action.EXPORT: chats.export,
            Action.SAVE_AS: chats.save_as,
            Action.SAVE_CODE: messages.save_code,
            Action.THEME: navigation.theme,
        }
        self._plain: dict[Action, Callable[[], None]] = {
            Action.SEND: writing.send,
            Action.NEWLINE: writing.newline,
            Action.CLEAR_DRAFT: writing.clear,
            Action.UNFOLD: writing.unfold,
            Action.EDITOR: writing.editor,
            Action.PASTE: writing.paste_clipboard,
            Action.UNLOAD: models.unload,
            Action.ENLARGE: models.enlarge,
            Action.COMPACT: self.seeing.compact,
            Action.SUMMARY: self.seeing.summary,
            Action.UNCOMPACT: self.seeing.uncompact,
            Action.SAMPLING: models.sampling,
            Action.NEW: chats.new,
            Action.BACK: chats.back,
            Action.PIN: chats.pin,
            Action.CLEAR: settings.clear,
            Action.SHOW: settings.show,
            Action.TOOLS: self.tools.tools,
            Action.QUIT: chats.quit,
            Action.STOP: navigation.stop,
            Action.ANSWER_NOW: lambda: state.chat.answer_now(),
            Action.COPY_SELECTION: navigation.copy_selection,
            Action.CURSOR: navigation.cursor,
            Action.PAGE_UP: navigation.page_up,
            Action.PAGE_DOWN: navigation.page_down,
            Action.PALETTE: navigation.palette,
            Action.HELP: navigation.help,
            Action.COPY: messages.copy,
            Action.COPY_CODE: messages.copy_code,
            Action.SOURCE: messages.source,
            Action.EDIT: messages.edit,
            Action.RETRY: messages.retry,
            Action.CONTINUE: messages.resume,
            Action.INSPECT: messages.inspect,
            Action.PREVIOUS_BRANCH: messages.previous_branch,
            Action.NEXT_BRANCH: messages.next_branch,
            Action.THINKING: messages.thinking,
            Action.VIEW: messages.view,
            Action.SOURCES: self.seeing.sources,
            Action.PIN_MESSAGE: self.seeing.pin_message,
            Action.DELETE: messages.delete,
            Action.UNDO: messages.undo,
        }

    def perform(self, action: Action, argument: str = "") -> bool:
        done = False
        with reporting(self):
            self._with_argument[action](argument) if action.argument else self._plain[action]()
            done = True
        self.state.publish_status()
        return done

    def observe(self, update: updates.Update) -> None:
        match update:
            case updates.ModelWanted(reason=reason, vision=vision):
                self.models.pick(reason, vision=vision)
            case updates.ContextOutgrown():
                self.models.offer_larger_context(update)
            case updates.RescueFound(rescued=rescued):
                self.chats.offer_rescue(rescued)
            case SaveFailed(error=UnsavedError(rescue=Path()) as error):
                self.notify(error.message, severity="error")
            case SaveFailed():
                self.perform(Action.SAVE_AS)
            case _:
                super().observe(update)
        if isinstance(update, updates.Status):
            self.tools.offer_approval()

    def on_screen_resume(self) -> None:
        self.tools.offer_approval()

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
        self.writing.paste(event.text)

    def on_chip_wanted(self, event: Chip.Wanted) -> None:
        if event.intent == "read":
            self.seeing.read_one(event.index)
        else:
            self.writing.use_attachment(event.intent, event.index)

    def on_row_list_chosen(self) -> None:
        self._composer_key("enter")

    def on_transcript_branch_clicked(self, event: Transcript.BranchClicked) -> None:
        self.state.chat.switch(event.message_id, event.delta)

    def on_transcript_button_clicked(self, event: Transcript.ButtonClicked) -> None:
        message_id = event.button.message_id
        with self.messages.aimed_at(message_id), self.seeing.aimed_at(message_id):
            self.perform(event.button.action)

    def on_transcript_source_clicked(self, event: Transcript.SourceClicked) -> None:
        with self.seeing.aimed_at(event.source.message_id), reporting(self):
            self.seeing.sources(event.source.index)

    def on_transcript_code_clicked(self, event: Transcript.CodeClicked) -> None:
        if event.button is CodeButton.COPY:
            self.messages.copy_block(event.block)
        else:
            self.messages.save_block(event.block)

    def on_transcript_image_clicked(self, event: Transcript.ImageClicked) -> None:
        self.writing.preview(event.file)

    def on_transcript_link_clicked(self, event: Transcript.LinkClicked) -> None:
        self.app.open_url(event.url)

    def _run_key(self, key: str, scope: Scope) -> bool:
        action = self.keymap.action(key, scope)
        if action:
            self.perform(action)
        return action is not None

    def _composer_key(self, key: str) -> bool:
        if self._completing.pressed(key):
            return True
        row = self.completions.current
        command = row if isinstance(row, Command) else None
        if command and key in ("tab", "enter"):
            self.writing.put(command.slash + " " * (key == "tab" and bool(command.argument)))
            return key == "tab" or self._run_key(key, "composer")
        if command and self.completions.press(key):
            return True
        if (key == "tab" and self.writing.mend()) or (key in _UNDO_KEYS and self.writing.restore()):
            return True
        recalled = key in ("up", "down") and self.writing.recall(-1 if key == "up" else 1)
        return recalled or self._run_key(key, "composer")

    def _typed(self, text: str) -> None:
        self.state.chat.composer.type(text)
        self.show_typed(text)

    def _focus_next_area(self) -> None:
        sliders = [self.sampling.form.controls["temperature"]] if self.sampling else []
        panels = [each for each in (self.comparison, *sliders) if each and each.is_on_screen]
        stops = [self.composer, *self.attachments.chips, *panels]
        at = next((index for index, stop in enumerate(stops) if stop is self.focused), -1)
        self.set_focus(stops[(at + 1) % len(stops)])
