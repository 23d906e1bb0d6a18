"""The conversation's screen: it routes keys to actions, and the controller's updates to widgets."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen

from termchat.chat import updates
from termchat.chat.controller import Chat
from termchat.core.message import Attachment
from termchat.ui.actions import ACTIONS, Action, Scope, completions
from termchat.ui.failures import reporting
from termchat.ui.handlers.conversations import Conversations
from termchat.ui.handlers.messages import Messages
from termchat.ui.handlers.models import Models
from termchat.ui.handlers.view import View
from termchat.ui.handlers.writing import Writing
from termchat.ui.keymap import Keymap
from termchat.ui.text import Styled, fitted
from termchat.ui.theme_manager import ThemeManager
from termchat.ui.transcript.widget import Transcript
from termchat.ui.widgets.attach_panel import AttachPanel, Chip
from termchat.ui.widgets.bars import StatusLine, TitleBar
from termchat.ui.widgets.composer import Composer
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.rows import RowList

if TYPE_CHECKING:
    from termchat.ui.sampling_panel import SamplingPanel
    from termchat.ui.widgets.find_bar import FindBar

_MOST_COMPLETIONS = 6
_WELCOME = {
    "attach": "Attach a picture or file",
    "model": "Choose a model",
    "chats": "Earlier conversations",
    "help": "All keys and commands",
}


class ChatScreen(Screen[None]):
    AUTO_FOCUS = "Composer"

    def __init__(self, chat: Chat, keymap: Keymap, themes: ThemeManager) -> None:
        super().__init__()
        self.chat, self.keymap, self.themes = chat, keymap, themes
        self.writing, self.messages, self.models = Writing(self), Messages(self), Models(self)
        self._handlers = (self.writing, self.messages, self.models, Conversations(self), View(self))
        self.transcript = Transcript(themes.palette, self._locate)
        themes.changed = self.transcript.set_palette
        self.composer = Composer(self._composer_key, self.writing.paste, self._typed)
        self.attachments = AttachPanel(self._locate)
        self.completions: RowList[Action] = RowList(_describe_command)
        self._title, self._status = TitleBar(), StatusLine()
        self._body, self._entry = Horizontal(id="body"), Horizontal(id="entry")
        # Mounted when first wanted: every widget on this screen slows the launch and each layout.
        self.sampling: SamplingPanel | None = None
        self._find_bar: FindBar | None = None
        self._context_start: int | None = None

    def compose(self) -> ComposeResult:
        yield self._title
        with self._body:
            yield self.transcript
        yield self.completions
        yield self.attachments
        with self._entry:
            yield Label(("❯ ", "bold $primary"), classes="lead")
            yield self.composer
        yield self._status

    def on_mount(self) -> None:
        welcome = Text.assemble(("termchat\n\n", "bold"))
        for action, meaning in _WELCOME.items():
            welcome.append(f"{meaning:<26}{self.keymap.label(action):>8}\n")
        self.transcript.set_placeholder(welcome)
        self._show_branch(fresh=True)
        self.show_draft()

    def perform(self, action: Action, argument: str = "") -> None:
        name = f"do_{action.id}"
        method = next(getattr(each, name) for each in self._handlers if hasattr(each, name))
        with reporting(self):
            method(*[argument] * bool(argument))
        self.show_status()

    def observe(self, update: updates.Update) -> None:
        match update:
            case updates.ReplyGrew(message=message):
                self.transcript.stream(message)
            case updates.BranchChanged(fresh=fresh):
                self._show_branch(fresh=fresh)
            case updates.DraftChanged():
                self.show_draft()
            case updates.StatusChanged():
                self.show_status()
            case updates.SettingsChanged() | updates.ReplyEnded() if self.sampling:
                self.sampling.show()
            case updates.ModelWanted(reason=reason, vision=vision):
                self.models.pick(reason, vision=vision)
            case updates.ContextOutgrown():
                self.models.offer_larger_context(update)
            case updates.Noticed(message=message, severity=severity):
                self.notify(message, severity=severity)
            case updates.Failed(error=error) if error is self.chat.dialogue.session.problem:
                self.perform(ACTIONS["save_as"])
            case updates.Failed(error=error):
                self.notify(error.message, severity="error")

    def show_draft(self) -> None:
        self.composer.put(self.chat.dialogue.drafting.draft.text)
        self._show_completions()
        self.show_status()

    def show_status(self) -> None:
        dialogue, focused = self.chat.dialogue, self.focused
        kinds = {Composer: "composer", Transcript: "message", Chip: "chip"}
        self._title.show(self.chat)
        self._status.show(
            self.chat, self.keymap, kinds.get(type(focused or self.composer), "panel")
        )
        self.attachments.show(dialogue.drafting.draft, dialogue.exchange.gauge.file_tokens)
        if self._context_start != dialogue.exchange.gauge.first_seen:
            self._context_start = dialogue.exchange.gauge.first_seen
            self.transcript.set_context_start(self._context_start)

    async def toggle_sampling(self) -> None:
        from termchat.ui.sampling_panel import SamplingPanel

        if self.sampling is None:
            self.sampling = SamplingPanel(self.chat)
            await self._body.mount(self.sampling)
        if self.sampling.has_focus_within:
            self.close_panel()
        else:
            self.sampling.enter()
            self.add_class("tuning")

    async def find(self, text: str, at: int | None = None) -> None:
        from termchat.ui.widgets.find_bar import FindBar

        if self._find_bar is None:
            self._find_bar = FindBar(self.transcript, lambda text: self.chat.dialogue.find(text))
            await self.mount(self._find_bar, after=self._body)
        self._find_bar.open(text, at)

    def close_panel(self) -> bool:
        """Close what is open and return to the composer. False if there was nothing to leave."""
        away = self.focused is not self.composer
        self.set_focus(self.composer)
        if self._find_bar and self._find_bar.display:
            self._find_bar.close()
        elif self.sampling and self.sampling.display:
            self.sampling.display = False
            self.remove_class("tuning")
        else:
            return away
        return True

    def on_key(self, event: events.Key) -> None:
        if event.key == "tab":
            self._focus_next_area()
        elif not self._run_key(
            event.key, "message" if self.focused is self.transcript else "anywhere"
        ):
            return
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        self.writing.paste(event.text)

    def on_resize(self) -> None:
        self.call_after_refresh(self.show_status)

    def on_descendant_focus(self) -> None:
        self.show_status()

    def on_chip_wanted(self, event: Chip.Wanted) -> None:
        self.writing.use_attachment(event.intent, event.index)

    def on_row_list_chosen(self) -> None:
        self._composer_key("enter")

    def on_transcript_branch_clicked(self, event: Transcript.BranchClicked) -> None:
        self.chat.dialogue.switch(event.message_id, event.delta)

    def on_transcript_image_clicked(self, event: Transcript.ImageClicked) -> None:
        self.messages.preview(event.file)

    def on_transcript_link_clicked(self, event: Transcript.LinkClicked) -> None:
        self.app.open_url(event.url)

    def _run_key(self, key: str, scope: Scope) -> bool:
        action = self.keymap.action(key, scope)
        if action:
            self.perform(action)
        return action is not None

    def _composer_key(self, key: str) -> bool:
        command = self.completions.current
        if command and key in ("tab", "enter"):
            self.writing.put(command.slash + " " * (key == "tab" and bool(command.argument)))
            return key == "tab" or self._run_key(key, "composer")
        if command and self.completions.press(key):
            return True
        recalled = key in ("up", "down") and self.writing.recall(-1 if key == "up" else 1)
        return recalled or self._run_key(key, "composer")

    def _typed(self, text: str) -> None:
        self.chat.dialogue.drafting.type(text)
        self._show_completions()

    def _focus_next_area(self) -> None:
        sliders = [self.sampling.form.controls["temperature"]] if self.sampling else []
        stops = [self.composer, *self.attachments.chips, *filter(lambda s: s.is_on_screen, sliders)]
        at = next((index for index, stop in enumerate(stops) if stop is self.focused), -1)
        self.set_focus(stops[(at + 1) % len(stops)])

    def _show_branch(self, *, fresh: bool) -> None:
        dialogue = self.chat.dialogue
        reply = dialogue.exchange.reply
        self.transcript.show(dialogue.conversation.branch(), dialogue.branches(), fresh=fresh)
        self.transcript.set_streaming(reply.message_id if reply else None)
        if fresh and self._find_bar:
            self._find_bar.close()
        if fresh or not dialogue.conversation.messages:
            self.set_focus(self.composer)

    def _show_completions(self) -> None:
        found = completions(self.chat.dialogue.drafting.draft.text)
        if found != self.completions.items:
            self.completions.show(found)
            self.completions.display = bool(found)
            self.completions.styles.height = min(len(found), _MOST_COMPLETIONS)

    def _locate(self, attachment: Attachment) -> Attachment | None:
        return self.chat.dialogue.session.locate(attachment)


def _describe_command(action: Action, width: int) -> list[Styled]:
    return [fitted(f"{action.slash} {action.argument}", 20), (action.title, "$muted")]
