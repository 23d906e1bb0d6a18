"""Asks whether a tool call may run, or for another decision about the tools."""

from collections.abc import Callable, Iterator
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import clamp
from textual.message import Message

from termchat.core.calls import shown_arguments
from termchat.core.text import counted
from termchat.runtime.events import ApprovalAnswer, ApprovalWanted
from termchat.system.folders import with_tilde
from termchat.ui.chat.view import ChatView
from termchat.ui.dialogs.base import Dialog
from termchat.ui.input.queue import typed_text
from termchat.ui.markdown.rows import Column, Row, Span, wrap
from termchat.ui.text import Styled
from termchat.ui.tools.state.typing_guard import PAUSE_S, TypingGuard
from termchat.ui.transcript.calls import DIFF_STYLES, argument_rows, spelt_out
from termchat.ui.updates import Status, Update
from termchat.ui.widgets.clickable import ClickableLabel, Hotspot
from termchat.ui.widgets.field import Field
from termchat.ui.widgets.label import Label

_ROWS_AROUND_THE_CALL = 5
"""Those of the frame and the hints, without the choices."""
_ELSEWHERE = ("new", "chats", "help")


class _ReasonField(Field):
    """The field for a denial's reason. It has the keyboard, and takes what `admits` allows."""

    def __init__(
        self,
        hint: str,
        pressed: Callable[[str], bool],
        admits: Callable[[events.Key | events.Paste], bool],
    ) -> None:
        super().__init__("", hint, pressed)
        self._admits = admits

    def on_key(self, event: events.Key) -> None:
        self._filter(event)

    def on_paste(self, event: events.Paste) -> None:
        self._filter(event)

    def _filter(self, event: events.Key | events.Paste) -> None:
        if not self._admits(event):
            event.stop()
            event.prevent_default()


class ApprovalDialog(Dialog[None]):
    """Typing can only deny a call. Until a pause, or with no call to deny, it is the draft's."""

    AUTO_FOCUS = "Field"
    DEFAULT_CLASSES = "approval"
    HINTS = (("↑↓", "move"), ("Enter", "choose"))
    ESCAPE = "stop the reply"

    def __init__(self, question: ApprovalWanted, main: ChatView) -> None:
        super().__init__(question.title)
        self._question, self._main, self._composer = question, main, main.composer
        self._guard, self._top, self._rows = TypingGuard(), 0, list[Row]()
        self._choice: int | None = None if main.composer.text else 0
        """None while an Enter could still be meant for the draft."""
        self._call, self._more = Label(id="call"), Label(id="more")
        self._labels = [ClickableLabel(classes="choice") for _ in question.choices]
        self._last, self._deniable = len(self._labels) - 1, "deny" in question.choices
        hint = "type a reason for the model, if you like" * self._deniable
        self._reason = _ReasonField(hint, self.pressed, self._admits)

    def content(self) -> ComposeResult:
        yield from (self._call, self._more, *self._labels[:-1])
        with Horizontal(id="denial"):
            yield from (self._labels[-1], self._reason)

    def observe(self, update: Update) -> None:
        if isinstance(update, Status) and update.tools.approval is not self._question:
            self.finish()

    def pressed(self, key: str) -> bool:
        action = self._main.keymap.action(key, "anywhere")
        if key in ("escape", "ctrl+c"):
            self._main.perform("stop")
        elif key == "enter" and self._choice is not None:
            self._answer(self._choice)
        elif step := {"up": -1, "shift+tab": -1, "down": 1, "tab": 1}.get(key):
            self._choose(0 if self._choice is None else clamp(self._choice + step, 0, self._last))
        elif step := {"pageup": -1, "pagedown": 1}.get(key):
            self._scroll(step * max(self._room - 1, 1))
        elif action and action in _ELSEWHERE:
            self._main.perform(action)
        else:
            return key == "enter"
        return True

    def on_mount(self) -> None:
        self.set_interval(PAUSE_S / 5, lambda: self._choose(self._choice))

    def on_screen_resume(self) -> None:
        self.observe(self._main.state.status)
        self._choose(self._choice)
        self.call_after_refresh(self._arm)

    def on_screen_suspend(self) -> None:
        self._guard.hidden()

    def on_resize(self) -> None:
        self.call_after_refresh(self._lay_out)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # a click outside is no answer

    def on_mouse_scroll_down(self) -> None:
        self._scroll(3)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-3)

    @property
    def _room(self) -> int:
        return max(self.size.height - _ROWS_AROUND_THE_CALL - len(self._labels), 1)

    def _arm(self) -> None:
        self._lay_out()
        self.call_after_refresh(lambda: self._guard.shown(_now()))

    def _admits(self, event: events.Key | events.Paste) -> bool:
        key = event.key if isinstance(event, events.Key) else ""
        text = typed_text(event) if isinstance(event, events.Key) else event.text
        if self._guard.admits(event.time) and (self._deniable or not (text or key == "backspace")):
            self._choose(self._last if text else self._choice)
            return True
        if text:
            self._composer.add(text) if key else self._composer.add_pasted(text)
            self._choose(None)
        elif key == "backspace":
            self._composer.action_delete_left()
        return not text and key not in ("enter", "up", "down", "tab", "shift+tab")

    def _choose(self, choice: int | None) -> None:
        self._choice, ready = choice, self._guard.is_open(_now())
        for index, text in enumerate(self._question.choices.values()):
            style = "$muted" if not ready else "bold" if index == choice else ""
            mark = ("❯ " if index == choice else "  ", "$primary" if ready else "$muted")
            spot = Hotspot(((text, style),), partial(self._click, index))
            self._labels[index].show_pieces(mark, spot)

    def _click(self, choice: int) -> None:
        if self._guard.admits(_now()):
            self._answer(choice)

    def _answer(self, choice: int) -> None:
        key = list(self._question.choices)[choice]
        self._question.respond(ApprovalAnswer(key, self._reason.value))
        self._main.state.refresh()

    def _lay_out(self) -> None:
        self._rows = _rows(self._question, Column(max(self.box.content_size.width, 1)))
        self._scroll(0)

    def _scroll(self, step: int) -> None:
        rows, room = self._rows, self._room
        self._top = clamp(self._top + step, 0, max(len(rows) - room, 0))
        shown = rows[self._top : self._top + room]
        self._call.show_text(*[part for row in shown for part in _styled(row)][:-1])
        if below := len(rows) - self._top - len(shown):
            self._more.show_text((f"↓ {counted(below, 'more line')}: PgDn", "bold $warning"))
        else:
            self._more.show_text(
                (f"↑ {counted(self._top, 'line')}: PgUp" * bool(self._top), "$muted")
            )


def _rows(question: ApprovalWanted, column: Column) -> list[Row]:
    """Lay out the folder, any note, and the call: as its diff, or else as its arguments."""
    lines = (
        [Span(f"in {spelt_out(with_tilde(question.folder))}", "muted")] if question.folder else []
    )
    if question.note:
        lines.append(Span(spelt_out(question.note), "warning" if question.call else ""))
    rows = [row for line in lines for row in wrap([line], column)]
    if not question.diff:
        return rows + argument_rows(shown_arguments(question.call) if question.call else (), column)
    name, *changes = spelt_out(question.diff).split("\n")
    rows += wrap([Span(name, "bold")], column, words=False)
    for line in changes:
        style = DIFF_STYLES.get(line[:1], "")
        mark, text = (line[0], line[1:]) if line[:1] in "+- " else (" ", line.removeprefix("@ "))
        rows += wrap([Span(text, style)], column.indented(Span(f"{mark} ", style)), words=False)
    return rows


def _styled(row: Row) -> Iterator[Styled]:
    for span in (*row.lead, *row.spans):
        yield span.text, span.style if span.style in ("", "bold") else f"${span.style}"
    yield "\n"


def _now() -> float:
    """Read the clock with which Textual stamps a key as it comes from the terminal."""
    return Message().time
