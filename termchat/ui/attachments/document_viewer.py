"""A document's text as the model would get it."""

from collections.abc import Callable
from dataclasses import replace

from textual.app import ComposeResult

from termchat.core.message import DocumentPart
from termchat.core.text import counted
from termchat.media.sections import is_html
from termchat.runtime.tasks import in_thread
from termchat.ui.attachments.pager import Pager
from termchat.ui.attachments.state.document_lines import DocumentLines, left_out_lines, text_lines
from termchat.ui.dialogs.base import Dialog
from termchat.ui.jobs import job, reporting


class DocumentViewer(Dialog[None]):
    DEFAULT_CLASSES = "full"

    def __init__(self, document: DocumentPart, switch: Callable[[bool], object] | None = None):
        """`switch` is told when a web page is to go as readable text, or no longer."""
        super().__init__(document.label)
        self._document, self._switch = document, switch
        self._pager = Pager()
        self._is_page = self._shows_left_out = False

    def content(self) -> ComposeResult:
        yield self._pager

    def on_mount(self) -> None:
        self._show()

    def pressed(self, key: str) -> bool:
        if key == "t" and self._is_page and self._switch:
            self._document = replace(self._document, readable=not self._document.readable)
            self._switch(self._document.readable)
        elif key == "l" and self._document.left_out:
            self._shows_left_out = not self._shows_left_out
        else:
            return self._pager.press(key) or super().pressed(key)
        self._show()
        return True

    def on_pager_scrolled(self, event: Pager.Scrolled) -> None:
        self.box.border_subtitle = f"{event.share:.0%}"

    def _show(self) -> None:
        self._pager.show(DocumentLines(["Reading…"]))
        self._load()

    @job
    async def _load(self) -> None:
        document, text = self._document, DocumentLines()
        with reporting(self):
            self._is_page = await in_thread(is_html, document)
            lay_out = left_out_lines if self._shows_left_out else text_lines
            text = await in_thread(lay_out, document)
        self._pager.show(text)
        self.retitle(" · ".join(filter(None, (document.label, self._subject))))
        self.show_hints(self._hints(text))

    @property
    def _subject(self) -> str:
        document = self._document
        if self._shows_left_out:
            return f"{document.left_out:,} left out"
        if self._is_page:
            return "readable text" if document.readable else "source"
        return counted(document.files, "file") if document.files else ""

    def _hints(self, text: DocumentLines) -> list[tuple[str, str]]:
        document, hints = self._document, [("↑↓", "scroll")]
        if len(text.headings) > 1:
            hints.append(("←→", "jump"))
        if document.left_out:
            hints.append(
                ("l", "text" if self._shows_left_out else f"{document.left_out:,} left out")
            )
        if self._is_page and self._switch:
            hints.append(("t", "send as source" if document.readable else "send as readable text"))
        return hints
