"""Shows what a reply has changed in the working folder."""

from textual.app import ComposeResult

from termchat.ui.attachments.pager import Pager
from termchat.ui.attachments.state.document_lines import DocumentLines
from termchat.ui.dialogs.base import Dialog
from termchat.ui.transcript.calls import DIFF_STYLES, spelt_out


class ChangesDialog(Dialog[bool]):
    """Gives True if the user wants to revert the changes."""

    DEFAULT_CLASSES = "full"
    HINTS = (("↑↓", "scroll"), ("←→", "jump"), ("r", "revert"))

    def __init__(self, title: str, diff: str) -> None:
        super().__init__(title)
        self._pager, self._lines = Pager(_style_of), DocumentLines()
        for file in spelt_out(diff).split("\n\n"):
            name, _, changes = file.partition("\n")
            self._lines.add_heading(name)
            self._lines.add_text(changes)

    def content(self) -> ComposeResult:
        yield self._pager

    def on_mount(self) -> None:
        self._pager.show(self._lines)

    def pressed(self, key: str) -> bool:
        if key == "r":
            self.finish(True)
        return key == "r" or self._pager.press(key) or super().pressed(key)


def _style_of(line: str) -> str:
    return f"${DIFF_STYLES[line[0]]}" if line[:1] in DIFF_STYLES else ""
