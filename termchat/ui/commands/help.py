"""The help screen, made from the registry of actions."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll

from termchat.ui.commands.keymap import Keymap
from termchat.ui.dialogs.base import Dialog
from termchat.ui.text import Styled, fitted
from termchat.ui.widgets.label import Label

_HEADINGS = {
    "composer": "While writing",
    "anywhere": "Anywhere",
    "message": "With the cursor on a message (↑↓ move it)",
}
_MORE = (
    "Up recalls earlier prompts, and Tab reaches the attachments. Drop files on the terminal to "
    "attach them; [img-0] in a message places the first image there.\n\n"
    "Commands from Ollama and others work too, such as /bye, /regen, /load NAME and "
    "/set parameter num_ctx 8192. Start with a space to send a command as a message.\n\n"
    'To change a key, name its command under [keys] in config.toml, as in retry = "f5".'
)


class Help(Dialog[None]):
    DEFAULT_CLASSES = "tall"
    HINTS = (("↑↓", "scroll"),)

    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Help")
        self._keymap = keymap

    def content(self) -> ComposeResult:
        parts: list[Styled] = []
        for scope, heading in _HEADINGS.items():
            parts.append((f"{heading}\n", "bold"))
            for action in (each for each in self._keymap.actions.values() if each.scope == scope):
                command = "" if scope == "composer" else f"{action.slash} {action.argument}"
                keys = (fitted(self._keymap.labels(action.id, most=2), 20), "$primary")
                parts += [keys, fitted(action.title, 37), (f"{command.strip()}\n", "$muted")]
            parts.append("\n")
        with VerticalScroll():
            yield Label(*parts, classes="table")
            yield Label((_MORE, "$muted"))
