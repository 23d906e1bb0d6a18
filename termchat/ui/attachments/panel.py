"""The draft's attachments, each with its thumbnail, tag, size and cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, HorizontalScroll
from textual.message import Message

from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import counted
from termchat.media.signatures import WEB_PAGE_SUFFIXES
from termchat.ui.attachments.state.browser import measure
from termchat.ui.attachments.state.forecasts import Forecasts, choice_label
from termchat.ui.composer.state.draft import image_number
from termchat.ui.text import fitted, tail
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.picture import Picture

Intent = Literal["remove", "place", "read", "view"]
_KEYS: dict[str, Intent] = {
    "delete": "remove",
    "backspace": "remove",
    "enter": "place",
    "v": "view",
}
_NAME_WIDTH = 24


class Chip(Horizontal, can_focus=True):
    """One attachment of the draft."""

    @dataclass
    class Wanted(Message):
        intent: Intent
        index: int

    def __init__(
        self, attachments: Sequence[Attachment], index: int, file: Attachment | None
    ) -> None:
        super().__init__()
        self._index, self._file = index, file
        self._attachment, self._number = attachments[index], image_number(attachments, index)
        self._size_text = measure(file)
        self._label = Label(classes="label")

    def compose(self) -> ComposeResult:
        if self._number is not None:
            yield Picture(self._file)
        yield self._label
        yield Label(("✕", "$muted"), classes="remove")

    @property
    def is_document(self) -> bool:
        return self._number is None

    def show_cost(self, tokens: int | None, forecasts: Forecasts) -> None:
        file, size = self._attachment, self._size_text
        if isinstance(file, DocumentPart):
            forecast = forecasts.get(file.id)
            way, refused = choice_label(file, forecast)
            tokens = forecast.costs["whole"].tokens if forecast else None
            facts = [size * (size == "missing" or not (file.range or file.files or file.pictures))]
            facts.append(file.encoding if file.files else "")
            facts.append(counted(file.pictures, "picture") if file.pictures else "")
            facts.append(f"{file.left_out:,} left out" if file.left_out else "")
            facts.append("" if tokens is None else counted(tokens, "token"))
            size = " · ".join(filter(None, facts))
            kind = _kind(file, forecast.document.readable if forecast else file.readable)
            last = (f"{way} ▾", "$error" if refused else "")
        else:
            kind = f"[img-{self._number}]"
            last = ("" if tokens is None else counted(tokens, "token"), "$muted")
        name = tail(file.name, _NAME_WIDTH) if "/" in file.name else file.name
        self._label.show_text(
            (fitted(name, _NAME_WIDTH).rstrip() + "\n", "bold"),
            (kind, "$primary"),
            (f" {size}\n", "$muted"),
            last,
        )

    def _want(self, intent: Intent) -> None:
        """Post an intent. A document cannot be placed in the text, so ask how to read it."""
        reads = intent == "place" and self.is_document
        self.post_message(self.Wanted("read" if reads else intent, self._index))

    def on_key(self, event: events.Key) -> None:
        if event.key in _KEYS:
            self._want(_KEYS[event.key])
        elif event.key in ("left", "right"):
            (self.screen.focus_next if event.key == "right" else self.screen.focus_previous)(Chip)
        else:
            return
        event.stop()

    def on_click(self, event: events.Click) -> None:
        removes = event.widget and event.widget.has_class("remove")
        intent: Intent = "view" if isinstance(event.widget, Picture) else "place"
        self._want("remove" if removes else intent)


def _kind(document: DocumentPart, readable: bool) -> str:
    if document.range or document.files:
        return str(document.range or counted(document.files, "file"))
    if document.name.lower().endswith(WEB_PAGE_SUFFIXES):
        return "readable text" if readable else "source"
    return document.encoding or "document"


class AttachPanel(HorizontalScroll, can_focus=False, inherit_bindings=False):
    def __init__(self, locate: Callable[[Attachment], Attachment | None]) -> None:
        super().__init__()
        self._locate = locate
        self._shown: tuple[Attachment, ...] = ()
        self.chips: list[Chip] = []
        self.display = False

    def show(self, attachments: tuple[Attachment, ...]) -> None:
        if attachments != self._shown:
            self._shown, self.display = attachments, bool(attachments)
            self.remove_children()
            self.chips = [Chip(attachments, i, self._locate(a)) for i, a in enumerate(attachments)]
            self.mount_all(self.chips)

    def show_costs(self, costs: Mapping[str, int], forecasts: Forecasts) -> None:
        """Show the tokens of the attachments that the engine has measured, by path."""
        for chip, attachment in zip(self.chips, self._shown, strict=True):
            chip.show_cost(costs.get(attachment.path), forecasts)
