"""Applies a theme to the app, and remembers the choice."""

from collections.abc import Callable
from typing import Any

from textual.app import App

from termchat.core.text import did_you_mean
from termchat.runtime.workspace import Workspace
from termchat.ui.themes.palette import Palette, load_themes, textual_theme

_DEFAULT = "dark"


class ThemeManager:
    """Holds the themes. One that was chosen in the app outranks the config's."""

    def __init__(self, app: App[Any], workspace: Workspace) -> None:
        self._app, self._state = app, workspace.state
        self.palettes, self.problems = load_themes(workspace.folders.themes)
        self.changed: Callable[[Palette], None] = lambda _: None
        configured = workspace.config.theme.lower()
        if configured and configured not in self.palettes:
            problem = f"config.toml, theme: there is no theme {configured}."
            self.problems.append(problem + did_you_mean(configured, self.palettes))
        wishes = (self._state.read().theme, configured, _DEFAULT)
        self.show(next(name for name in wishes if name in self.palettes))

    def show(self, name: str) -> None:
        self.palette = self.palettes[name]
        self._app.register_theme(textual_theme(self.palette))
        self._app.theme = name
        self.changed(self.palette)

    def keep(self, name: str) -> None:
        self.show(name)
        self._state.update(lambda state: setattr(state, "theme", name))
