"""The widgets of the conversation's screen, and how each update shows on them."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widget import Widget

from termchat.core.message import Attachment, Message
from termchat.runtime import events
from termchat.ui import jobs, updates
from termchat.ui.attachments.panel import AttachPanel, Chip
from termchat.ui.attachments.state.path_completer import PathCompleter, PathSuggestion
from termchat.ui.chat.bars import Focus, StatusLine, TitleBar
from termchat.ui.chat.state.app import AppState
from termchat.ui.commands.action import Action
from termchat.ui.commands.keymap import Keymap
from termchat.ui.commands.slash import Command, SlashCommands
from termchat.ui.composer.widget import Composer
from termchat.ui.input.queue import InputQueue
from termchat.ui.text import Styled, fitted, tail
from termchat.ui.themes.manager import ThemeManager
from termchat.ui.transcript.widget import Transcript
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.rows import RowList

if TYPE_CHECKING:
    from termchat.ui.chat.find_bar import FindBar
    from termchat.ui.compare.panel import ComparisonPanel

_MOST_COMPLETIONS = 6
_WELCOME = {
    "Mention a file": "@",
    "Ask about a folder": "attach",
    "Let the model use tools": "tools",
    "Give it a persona": "persona",
    "Copy, edit or retry a message": "cursor",
    "Commands": "/",
}


class SidePanel(Vertical):
    """What stands beside the transcript when it is called for."""

    first_control: Widget
    """Where Tab enters it."""

    def show(self) -> None:
        """Draw the settings as they are now."""
        raise NotImplementedError


class ChatView(Screen[None]):
    """Shows the state. `ChatScreen` adds what keys and clicks do."""

    AUTO_FOCUS = "Composer"

    def __init__(
        self,
        state: AppState,
        keymap: Keymap,
        themes: ThemeManager,
        composer: Composer,
        input_queue: InputQueue,
    ) -> None:
        super().__init__()
        self.input_queue = input_queue
        self.state, self.keymap, self.themes, self.composer = state, keymap, themes, composer
        self.commands = SlashCommands(keymap.actions)
        self.transcript = Transcript(themes.palette, self._locate)
        themes.changed = self.transcript.set_palette
        self.attachments = AttachPanel(self._locate)
        self.completions: RowList[Command | PathSuggestion] = RowList(_describe_completion)
        self.paths = PathCompleter(
            state.runtime.tasks, lambda: self.show_typed(composer.whole_text)
        )
        self._title, self._status = TitleBar(), StatusLine()
        self._body, self._entry = Horizontal(id="body"), Horizontal(id="entry")
        # Mounted when first wanted: every widget on this screen slows the launch and each layout.
        self.side_panel: SidePanel | None = None
        self.comparison: ComparisonPanel | None = None
        self._find_bar: FindBar | None = None
        self._context_start: int | None = None
        self._hinted: Focus = "composer"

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
        for meaning, key in _WELCOME.items():
            label = self.keymap.label(key) if key in self.keymap.actions else key
            welcome.append(f"{meaning:<30}{label:>10}\n")
        self.transcript.set_placeholder(welcome)
        self._show_branch(self.state.chat.branch(fresh=True))
        self.show_draft(self.state.chat.composer.draft)

    def perform(self, action_id: str, argument: str = "", clicked: int | None = None) -> None:
        """Do what a key or a click asks, and show any failure."""
        raise NotImplementedError

    def invoke(self, action: Action, argument: str) -> object:
        """Call an action's method. The result may have to be awaited."""
        raise NotImplementedError

    def attempt(self, work: Callable[[], object]) -> None:
        """Call a function or start a coroutine. Afterwards show its failure, and the new status."""

        async def finish(outcome: Awaitable[object]) -> None:
            try:
                await outcome
            finally:
                self.state.refresh()

        with jobs.reporting(self):
            if inspect.isawaitable(outcome := work()):
                jobs.spawn(self, finish(outcome))
        self.state.refresh()

    @property
    def filling(self) -> bool:
        """Whether the files for a mention are still to come. Enter and Tab wait for them."""
        return self.paths.indexing.running

    def on_text_area_selection_changed(self) -> None:
        if isinstance(self.completions.current, PathSuggestion):
            self.show_typed(self.composer.whole_text)

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_descendant_focus)

    def on_descendant_focus(self) -> None:
        self._show_status(self.state.status)

    def observe(self, update: updates.Update) -> None:
        match update:
            case events.ReplyGrew(message=message):
                self.transcript.stream(message)
            case updates.BranchChanged():
                self._show_branch(update)
            case updates.ComparisonChanged():
                self._show_comparison(update)
            case updates.DraftChanged(draft=draft):
                self.show_draft(draft)
            case updates.Status():
                self._show_status(update)
            case updates.SettingsChanged() if self.side_panel:
                self.side_panel.show()
            case events.Noticed(message=message, severity=severity):
                self.notify(message, severity=severity)
            case events.Failed(error=error):
                self.notify(error.message, severity="error")

    def show_draft(self, draft: Message) -> None:
        self.composer.pastes = self.state.chat.composer.pastes
        self.composer.put(draft.text)
        self.attachments.show(draft.attachments)
        if not isinstance(self.completions.current, PathSuggestion):
            self._show_completions(self.commands.completions(draft.text))
        self.on_descendant_focus()

    def show_typed(self, text: str) -> None:
        before = self.composer.before_cursor
        action, argument = (before == text and self.commands.parse(text)) or (None, "")
        typing_path = argument and action and action.id == "attach"
        typed = before[before.rindex(argument) :] if typing_path else None
        self._show_completions(
            self.paths.suggest("" if action else before, typed) or self.commands.completions(text)
        )
        if self._focus != self._hinted:
            self.on_descendant_focus()

    async def mount_side_panel(self, panel: SidePanel) -> None:
        self.side_panel = panel
        with self.input_queue.held():
            await self._body.mount(panel)

    def show_match(self, message_id: int, words: list[str]) -> None:
        """Scroll to what a search found, and mark it until Escape or the next message."""
        if self._find_bar:
            self._find_bar.close()
        self.transcript.highlight(*words)
        self.transcript.reveal(message_id)
        self.set_focus(self.composer)

    async def find(self, text: str) -> None:
        from termchat.ui.chat.find_bar import FindBar

        if self._find_bar is None:
            self._find_bar = FindBar(self.transcript, lambda text: self.state.chat.find(text))
            with self.input_queue.held():
                await self.mount(self._find_bar, after=self._body)
        self._find_bar.open(text)

    def close_panel(self) -> bool:
        """Close what is open and return to the composer. False if there was nothing to leave."""
        away = self.focused is not self.composer
        self.set_focus(self.composer)
        self.transcript.highlight()
        if self._find_bar and self._find_bar.display:
            self._find_bar.close()
        elif self.side_panel and self.side_panel.display:
            self.side_panel.display = False
            self.remove_class("tuning")
        else:
            return away
        return True

    @property
    def _focus(self) -> Focus:
        composer = self.composer
        if isinstance(self.focused, Chip) and self.focused.is_document:
            return "document"
        if self.comparison and self.focused is self.comparison:
            return "comparison"
        if self.focused not in (None, composer):
            kinds: dict[type, Focus] = {Transcript: "message", Chip: "chip"}
            return kinds.get(type(self.focused), "panel")
        if composer.pastes.chips(composer.text):
            return "paste"
        if self.state.chat.attacher.addresses and not self.commands.parse(composer.text):
            return "address"
        return "draft" if self.state.chat.composer.draft.parts else "composer"

    def _show_completions(self, found: Sequence[Command | PathSuggestion]) -> None:
        if found != self.completions.items:
            self.completions.show(found)
            self.completions.display = bool(found)
            self.completions.styles.height = min(len(found), _MOST_COMPLETIONS)

    def _show_status(self, status: updates.Status) -> None:
        self._hinted = self._focus
        self._title.show(status, self.perform)
        self._status.show(status, self.keymap, self._hinted, self.perform)
        self.attachments.show_costs(status.costs, status.forecasts)
        if self._context_start != status.context.first_seen:
            self._context_start = status.context.first_seen
            self.transcript.set_context_start(self._context_start)

    def _show_branch(self, branch: updates.BranchChanged) -> None:
        self.transcript.show(branch.messages, branch.siblings, fresh=branch.fresh)
        self.transcript.set_streaming(branch.streaming)
        if branch.fresh and self._find_bar:
            self._find_bar.close()
        if not (self._find_bar and self._find_bar.display):
            self.transcript.highlight()
        if branch.fresh:
            self.remove_class("comparing")
        if branch.fresh or not branch.messages:
            self.set_focus(self.composer)

    def _show_comparison(self, update: updates.ComparisonChanged) -> None:
        if self.comparison is None and update.replies:
            from termchat.ui.compare.panel import ComparisonPanel

            self.comparison = ComparisonPanel(lambda: self.themes.palette, self._choose_reply)
            self._body.mount(self.comparison, before=self.transcript)
        if self.comparison is None:
            return
        if update.replies:
            self.comparison.show(update)
        if bool(update.replies) != self.has_class("comparing"):
            self.toggle_class("comparing")
            self.set_focus(self.comparison if update.replies else self.composer)
            self.transcript.follow()

    def _choose_reply(self, index: int, picked: bool) -> None:
        self.attempt(lambda: self.state.chat.choose_reply(index, pick=picked))

    def _locate(self, attachment: Attachment) -> Attachment | None:
        return self.state.chat.saver.locate(attachment)


def _describe_completion(item: Command | PathSuggestion, width: int) -> list[Styled]:
    if isinstance(item, Command):
        return [fitted(f"{item.slash} {item.argument}", 20), (item.title, "$muted")]
    path = tail(item.path.replace("\n", "↵"), width - len(item.note) - 2)
    name = path.removesuffix("/").rfind("/") + 1
    style = "$primary" if path.endswith("/") else ""
    return [(path[:name], "$muted"), (path[name:], style), (f"  {item.note}", "$muted")]
