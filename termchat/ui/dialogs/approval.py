"""Asks whether a tool call may run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import clamp
from textual.message import Message

from termchat.core.calls import shown_arguments
from termchat.core.text import counted, one_line
from termchat.runtime.events import ApprovalAnswer, ApprovalWanted
from termchat.ui.actions import Action
from termchat.ui.dialogs.base import Dialog
from termchat.ui.input.queue import typed_text
from termchat.ui.keymap import Keymap
from termchat.ui.markdown.rows import Column, Row, Span, wrap
from termchat.ui.state.app import AppState
from termchat.ui.state.typing_guard import PAUSE_S, TypingGuard
from termchat.ui.state.updates import Status, Update
from termchat.ui.text import Styled
from termchat.ui.transcript.calls import argument_rows, spelt_out
from termchat.ui.widgets.clickable import ClickableLabel, Hotspot
from termchat.ui.widgets.composer import Composer
from termchat.ui.widgets.field import Field
from termchat.ui.widgets.label import Label

_CHOICES: dict[Literal["once", "always", "deny"], str] = {
    "once": "Run it once",
    "always": "Always run this tool",
    "deny": "Deny",
}
_DENY = len(_CHOICES) - 1
_ROWS_AROUND_THE_CALL = 8
_DIFF_STYLES = {"+": "success", "-": "error", "@": "muted"}
_ELSEWHERE = (Action.NEW, Action.CHATS, Action.HELP)


class _ReasonField(Field):
    """It always has the keyboard, and shows every key and paste to `screened` first."""

    def __init__(
        self, pressed: Callable[[str], bool], screened: Callable[[events.Key | events.Paste], bool]
    ) -> None:
        super().__init__("", "type a reason for the model, if you like", pressed)
        self._screened = screened

    def on_key(self, event: events.Key) -> None:
        self._screen(event)

    def on_paste(self, event: events.Paste) -> None:
        self._screen(event)

    def _screen(self, event: events.Key | events.Paste) -> None:
        if not self._screened(event):
            event.stop()
            event.prevent_default()


class ApprovalDialog(Dialog[None]):
    """No letter answers it: typing can only deny, and until a pause it goes on in the composer."""

    AUTO_FOCUS = "Field"
    DEFAULT_CLASSES = "approval"
    HINTS = (("↑↓", "move"), ("Enter", "choose"))
    ESCAPE = "stop the reply"

    def __init__(
        self,
        question: ApprovalWanted,
        state: AppState,
        composer: Composer,
        keymap: Keymap,
        perform: Callable[[Action], object],
    ) -> None:
        super().__init__(f"Run {one_line(question.call.name)}?")
        self._question, self._state, self._chat = question, state, state.chat
        self._composer, self._keymap, self._perform = composer, keymap, perform
        self._guard, self._top, self._rows = TypingGuard(), 0, list[Row]()
        self._choice: int | None = None if composer.text else 0
        """None while an Enter could still be meant for the draft."""
        self._call, self._more = Label(id="call"), Label(id="more")
        self._labels = [ClickableLabel(classes="choice") for _ in _CHOICES]
        self._reason = _ReasonField(self.pressed, self._screened)

    def content(self) -> ComposeResult:
        yield from (self._call, self._more, *self._labels[:_DENY])
        with Horizontal(id="denial"):
            yield from (self._labels[_DENY], self._reason)

    def observe(self, update: Update) -> None:
        if isinstance(update, Status) and update.tools.approval is not self._question:
            self.finish()

    def pressed(self, key: str) -> bool:
        action = self._keymap.action(key, "anywhere")
        if key in ("escape", "ctrl+c"):
            self._perform(Action.STOP)
        elif key == "enter" and self._choice is not None:
            self._answer(self._choice)
        elif step := {"up": -1, "shift+tab": -1, "down": 1, "tab": 1}.get(key):
            self._choose(0 if self._choice is None else clamp(self._choice + step, 0, _DENY))
        elif step := {"pageup": -1, "pagedown": 1}.get(key):
            self._scroll(step * max(self._room - 1, 1))
        elif action in _ELSEWHERE:
            self._perform(action)
        else:
            return key == "enter"
        return True

    def on_mount(self) -> None:
        self.set_interval(PAUSE_S / 5, lambda: self._choose(self._choice))

    def on_screen_resume(self) -> None:
        self.observe(self._state.status)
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
        return max(self.size.height - _ROWS_AROUND_THE_CALL, 1)

    def _arm(self) -> None:
        self._lay_out()
        self.call_after_refresh(lambda: self._guard.shown(_now()))

    def _screened(self, event: events.Key | events.Paste) -> bool:
        key = event.key if isinstance(event, events.Key) else ""
        text = typed_text(event) if isinstance(event, events.Key) else event.text
        if self._guard.admits(event.time):
            self._choose(_DENY if text else self._choice)
            return True
        if text:
            self._composer.add(text) if key else self._composer.add_pasted(text)
            self._choose(None)
        elif key == "backspace":
            self._composer.action_delete_left()
        return not text and key not in ("enter", "up", "down", "tab", "shift+tab")

    def _choose(self, choice: int | None) -> None:
        self._choice, ready = choice, self._guard.is_open(_now())
        for index, (label, text) in enumerate(zip(self._labels, _CHOICES.values(), strict=True)):
            style = "$muted" if not ready else "bold" if index == choice else ""
            mark = ("❯ " if index == choice else "  ", "$primary" if ready else "$muted")
            label.offer(mark, Hotspot(((text, style),), partial(self._click, index)))

    def _click(self, choice: int) -> None:
        if self._guard.admits(_now()):
            self._answer(choice)

    def _answer(self, choice: int) -> None:
        answer = ApprovalAnswer(list(_CHOICES)[choice], self._reason.value)
        self._chat.tools.answer(self._question, answer)
        self._state.publish_status()

    def _lay_out(self) -> None:
        self._rows = _rows(self._question, Column(max(self.box.content_size.width, 1)))
        self._scroll(0)

    def _scroll(self, step: int) -> None:
        rows, room = self._rows, self._room
        self._top = clamp(self._top + step, 0, max(len(rows) - room, 0))
        shown = rows[self._top : self._top + room]
        self._call.say(*[part for row in shown for part in _styled(row)][:-1])
        if below := len(rows) - self._top - len(shown):
            self._more.say((f"↓ {counted(below, 'more line')}: PgDn", "bold $warning"))
        else:
            self._more.say((f"↑ {counted(self._top, 'line')}: PgUp" * bool(self._top), "$muted"))


def _rows(question: ApprovalWanted, column: Column) -> list[Row]:
    """A diff comes before the long arguments, which it shows better."""
    arguments = shown_arguments(question.call)
    if not question.diff:
        return argument_rows(arguments, column) or wrap([Span("No arguments.", "muted")], column)
    name, *changes = spelt_out(question.diff).split("\n")
    rows = [*argument_rows([a for a in arguments if "\n" not in a[1]], column), Row()]
    rows += wrap([Span(name, "bold")], column, words=False)
    for line in changes:
        style = _DIFF_STYLES.get(line[:1], "")
        mark, text = (line[0], line[1:]) if line[:1] in "+- " else (" ", line.removeprefix("@ "))
        rows += wrap([Span(text, style)], column.indented(Span(f"{mark} ", style)), words=False)
    long = argument_rows([a for a in arguments if "\n" in a[1]], column)
    return [*rows, Row(), *long] if long else rows


def _styled(row: Row) -> Iterator[Styled]:
    for span in (*row.lead, *row.spans):
        yield span.text, span.style if span.style in ("", "bold") else f"${span.style}"
    yield "\n"


def _now() -> float:
    """On the clock with which Textual stamps a key as it comes from the terminal."""
    return Message().time
