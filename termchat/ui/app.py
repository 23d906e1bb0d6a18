"""The Textual app, which shows the state on its screen."""

import asyncio
import gc
import signal
from collections.abc import Sequence
from contextlib import suppress

from textual import events
from textual.app import App
from textual.notifications import SeverityLevel

from termchat.core.errors import TermchatError
from termchat.core.text import printable
from termchat.runtime.documents.attachments import Source
from termchat.runtime.events import ReplyGrew
from termchat.runtime.tasks import in_thread
from termchat.ui.chat.state.app import AppState
from termchat.ui.commands.keymap import Keymap
from termchat.ui.history.actions import HistoryActions
from termchat.ui.input.parser import install_parser
from termchat.ui.input.queue import InputQueue
from termchat.ui.markdown.syntax import parser as markdown_parser
from termchat.ui.registry import ACTIONS
from termchat.ui.screen import ChatScreen
from termchat.ui.themes.manager import ThemeManager
from termchat.ui.updates import DownloadEnded, ReplyEnded, Status, Update
from termchat.ui.window import TerminalWindow

_FRAME_S = 1 / 8  # longer than the other fronts', since drawing costs more than writing
_CHARACTERS_READ_PER_S = 15
_SETTLED_S = 1


class TermchatApp(App[None], inherit_bindings=False):
    TITLE = "termchat"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours comes from the registry of actions

    def __init__(
        self, state: AppState, attach: Sequence[Source] = (), problems: Sequence[str] = ()
    ) -> None:
        super().__init__()
        install_parser()
        self.input = InputQueue(self, super().on_event)
        self.animation_level = "none"
        self.state, self._attach_first = state, attach
        keymap = Keymap(ACTIONS, state.workspace.config.keys)
        themes = ThemeManager(self, state.workspace)
        self._problems = [*problems, *keymap.problems, *themes.problems]
        self.main = ChatScreen(state, keymap, themes, self.input)
        self._window = TerminalWindow(self._write_to_terminal)

    def get_default_screen(self) -> ChatScreen:
        return self.main

    def on_ready(self) -> None:
        """Start the work only after the first paint, so that typing never waits for a model."""
        self.state.observer = self._observe
        self.state.runtime.client.frame_s = _FRAME_S
        for problem in self._problems:
            self.notify(problem, severity="error")
        if not self.is_headless:
            self._handle_signals()
            gc.freeze()  # or every full collection walks all that was made at launch
            gc.enable()
        self.app_resume_signal.subscribe(self, lambda _: self._window.repeat_title())
        self.state.start()
        self.state.chat.attacher.start(
            [*self.state.chat.session.persona_files, *self._attach_first]
        )
        self.main.attempt(HistoryActions(self.main).offer_rescues)
        self.main.attempt(self.state.mention_unused_gpu)
        self.run_worker(self.state.keep_ticking())
        self.run_worker(self.input.run())
        # Importing the parser would slow the launch if done sooner, and the first reply if later.
        self.set_timer(_SETTLED_S, lambda: in_thread(markdown_parser))

    async def on_event(self, event: events.Event) -> None:
        if not self.input.offer(event):
            await super().on_event(event)

    def watch_app_focus(self, focused: bool) -> None:
        """Textual gives no focus to a dialog that opened while the user was in another window."""
        if focused and self.screen.focused is None:
            self.screen.focus_next()

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show plain text, never markup, for as long as it takes to read."""
        timeout = timeout or 3 + len(message) / _CHARACTERS_READ_PER_S
        super().notify(printable(message), severity=severity, timeout=timeout, markup=False)

    def on_key(self, event: events.Key) -> None:
        """Quitting works from within a dialog too."""
        if self.main.keymap.action(event.key, "anywhere") == "quit":
            self.main.perform("quit")

    def _observe(self, update: Update) -> None:
        if not self.main.is_attached:
            return
        if isinstance(update, Status):
            self._window.show_title(update.title)
        elif isinstance(update, ReplyEnded) and self.state.workspace.config.notify:
            self.main.attempt(lambda: self._window.announce(update, focused=self.app_focus))
        observe = None if self.screen is self.main else getattr(self.screen, "observe", None)
        if observe and not isinstance(update, ReplyGrew):
            observe(update)
        elif isinstance(update, DownloadEnded) and isinstance(update.result, TermchatError):
            self.notify(update.result.message, severity="error")
        self.main.observe(update)

    def _write_to_terminal(self, sequence: str) -> None:
        if self._driver:
            self._driver.write(sequence)

    def _handle_signals(self) -> None:
        async def leave() -> None:
            # Saved here, since the terminal may be gone and an orderly exit may never finish.
            with self.batch_update():
                await self.state.close(interrupted=True)
            signal.alarm(2)
            self.exit()

        with suppress(NotImplementedError, AttributeError):  # Windows
            for number in (signal.SIGHUP, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, self.main.attempt, leave)
