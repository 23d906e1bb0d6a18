"""The Textual app: it runs the state's pump, and shows its screen."""

import asyncio
import gc
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from textual import events
from textual.app import App
from textual.notifications import SeverityLevel

from termchat.core.errors import TermchatError
from termchat.core.text import printable
from termchat.runtime.events import ReplyGrew
from termchat.ui.actions import Action
from termchat.ui.input.parser import install_parser
from termchat.ui.input.queue import InputQueue
from termchat.ui.keymap import Keymap
from termchat.ui.screen import ChatScreen
from termchat.ui.state.app import AppState
from termchat.ui.state.rescues import look_for_rescues
from termchat.ui.state.updates import DownloadEnded, ReplyEnded, Status, Update
from termchat.ui.theme_manager import ThemeManager
from termchat.ui.window import TerminalWindow

_FRAME_S = 1 / 8  # longer than the other fronts', since drawing costs more than writing
_CHARACTERS_READ_PER_S = 15


class TermchatApp(App[None], inherit_bindings=False):
    TITLE = "termchat"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours comes from the registry of actions

    def __init__(
        self, state: AppState, attach: Sequence[Path] = (), problems: Sequence[str] = ()
    ) -> None:
        super().__init__()
        install_parser()
        self.input = InputQueue(self, super().on_event)
        self.animation_level = "none"
        self.state, self._attach_first = state, attach
        self.interrupted = False
        """Ended by a signal rather than by the user."""
        keymap, themes = Keymap(state.workspace.config.keys), ThemeManager(self, state.workspace)
        self._problems = [*problems, *keymap.problems, *themes.problems]
        self.main = ChatScreen(state, keymap, themes, self.input)
        self._window = TerminalWindow(self._write_to_terminal, state.pump)

    def get_default_screen(self) -> ChatScreen:
        return self.main

    def on_ready(self) -> None:
        """After the first paint, so that typing never waits for a model."""
        self.state.observer = self._observe
        self.state.pump.frame_s = _FRAME_S
        for problem in self._problems:
            self.notify(problem, severity="error")
        if not self.is_headless:
            self._handle_signals()
            gc.freeze()  # or every full collection walks all that was made at launch
            gc.enable()
        self.app_resume_signal.subscribe(self, lambda _: self._window.repeat_title())
        self.state.workspace.disk.start(self.state.pump.post)
        self.state.start()
        look_for_rescues(self.state)
        self.state.mention_unused_gpu()
        if self._attach_first:
            self.state.chat.attach(self._attach_first)
        self.run_worker(self.state.pump.run())
        self.run_worker(self.input.run())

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
        """Never markup, and shown for as long as it takes to read."""
        timeout = timeout or 3 + len(message) / _CHARACTERS_READ_PER_S
        super().notify(printable(message), severity=severity, timeout=timeout, markup=False)

    def on_key(self, event: events.Key) -> None:
        """Quitting works from within a dialog too."""
        if self.main.keymap.action(event.key, "anywhere") is Action.QUIT:
            self.main.perform(Action.QUIT)

    def _observe(self, update: Update) -> None:
        if not self.main.is_attached:
            return
        if isinstance(update, Status):
            self._window.show_title(update.title)
        elif isinstance(update, ReplyEnded) and self.state.workspace.config.notify:
            self._window.announce(update, focused=self.app_focus)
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
        def leave() -> None:
            # Saved here, since the terminal may be gone and an orderly exit may never finish.
            self.interrupted = True
            self.state.close(interrupted=True)
            signal.alarm(2)
            self.exit()

        with suppress(NotImplementedError, AttributeError):  # Windows
            for number in (signal.SIGHUP, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, leave)
