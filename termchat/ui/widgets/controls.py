"""One-line controls for a parameter: a slider, a choice, or a text that opens an editor."""

from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.geometry import clamp
from textual.message import Message
from textual.widget import Widget

from termchat.core.parameters import Parameter, Value
from termchat.ui.text import Styled, fitted, styled, tail

LABEL_WIDTH = 13
_VALUE_WIDTH = 7
_RESET_KEYS = ("delete", "backspace")
_LARGE_STEP = 5
_STEPS = {"left": -1, "right": 1, "shift+left": -_LARGE_STEP, "shift+right": _LARGE_STEP}
_STEPS |= {"pagedown": -_LARGE_STEP, "pageup": _LARGE_STEP}


class Control(Widget, can_focus=True):
    """A parameter's row. Unless a subclass says otherwise, it shows text and opens an editor."""

    ALLOW_SELECT = False
    HINT = "Enter edits · Del resets"

    @dataclass
    class Changed(Message):
        name: str
        value: Value | None
        """The value, not yet validated. None asks for a reset."""

    @dataclass
    class Opened(Message):
        name: str

    def __init__(self, row: Parameter) -> None:
        super().__init__(name=row.name)
        self.row, self.value, self.dimmed = row, row.default, False

    def show(self, value: Value, *, dimmed: bool = False) -> None:
        if (value, dimmed) != (self.value, self.dimmed):
            self.value, self.dimmed = value, dimmed
            self.refresh()

    def render(self) -> Content:
        style = "bold $primary" if self.has_focus else ""
        label = (fitted(self.row.label, LABEL_WIDTH), style)
        parts = [label, *self.body(self.size.width - LABEL_WIDTH)]
        if self.dimmed:
            parts = [(part if isinstance(part, str) else part[0], "dim $muted") for part in parts]
        return styled(*parts)

    def body(self, width: int) -> list[Styled]:
        text = self.row.show(self.value)
        return [fitted(text, width) if text else ("none", "$muted")]

    def press(self, key: str, character: str) -> bool:
        if key in _RESET_KEYS:
            self.change(None)
        elif key in ("enter", "space"):
            self.activate()
        else:
            return False
        return True

    def activate(self) -> None:
        self.post_message(self.Opened(self.row.name))

    def change(self, value: Value | None) -> None:
        self.post_message(self.Changed(self.row.name, value))

    def on_key(self, event: events.Key) -> None:
        if self.press(event.key, event.character or ""):
            event.stop()

    def on_click(self) -> None:
        self.activate()


class Fold(Control):
    """The heading of a group. Its value is whether the group is open."""

    HINT = "Enter opens or closes"

    def render(self) -> Content:
        style = "bold $primary" if self.has_focus else "$muted"
        return styled((f"{'▾' if self.value else '▸'} {self.row.label}", style))

    def press(self, key: str, character: str) -> bool:
        toggles = key in ("enter", "space", "left" if self.value else "right")
        if toggles:
            self.activate()
        return toggles


class Choice(Control):
    HINT = "←→ choose · Del resets"

    def __init__(self, row: Parameter) -> None:
        super().__init__(row)
        self.choices = row.choices or ("off", "on")

    def body(self, width: int) -> list[Styled]:
        shown = fitted(self.row.show(self.value), width - 4).rstrip()
        return [("‹ ", "$muted"), shown, (" ›", "$muted")]

    def press(self, key: str, character: str) -> bool:
        if key in ("left", "right"):
            self._step(_STEPS[key])
            return True
        return super().press(key, character)

    def activate(self) -> None:
        self._step(1)

    def _step(self, by: int) -> None:
        shown = self.row.show(self.value)
        at = self.choices.index(shown) if shown in self.choices else -max(by, 0)
        self.value = self.choices[(at + by) % len(self.choices)]
        self.refresh()
        self.change(self.value)


class Slider(Control):
    HINT = "←→ or type a value · Del resets"

    def __init__(self, row: Parameter) -> None:
        super().__init__(row)
        self._low, self._high = row.slider or row.limits
        self._typed: str | None = None

    def body(self, width: int) -> list[Styled]:
        track = self._track
        share = (self._number - self._low) / (self._high - self._low)
        knob = round(clamp(share, 0, 1) * (track - 1))
        shown = self.row.show(self.value) if self._typed is None else f"{self._typed}▏"
        # A long value, such as a seed, takes its room from the track.
        track -= max(0, min(len(shown) + 1 - _VALUE_WIDTH, track - 1))
        knob, room = min(knob, track - 1), max(width - track, 1)
        value = (tail(shown, room).rjust(room), "" if self._typed is None else "bold $warning")
        return [("━" * knob + "●", "$primary"), ("─" * (track - knob - 1), "$line"), value]

    def press(self, key: str, character: str) -> bool:
        if character and character in "0123456789.-":
            self._type((self._typed or "") + character)
        elif self._typed is not None and key in ("enter", "escape", "backspace"):
            typed = self._typed
            self._type(typed[:-1] or None if key == "backspace" else None)
            if key == "enter":
                self.change(typed)
        elif key in _STEPS:
            self._move_to(self._number + _STEPS[key] * self.row.step)
        elif key in ("home", "end"):
            self._move_to(self._low if key == "home" else self._high)
        else:
            return super().press(key, character)
        return True

    def activate(self) -> None:
        """A slider has nothing to open."""

    def on_blur(self) -> None:
        if self._typed:
            self.change(self._typed)
        self._type(None)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if 0 <= event.x - LABEL_WIDTH < self._track:
            self.capture_mouse()
            self._drag(event.x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag(event.x)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    @property
    def _number(self) -> float:
        return self.value if isinstance(self.value, int | float) else 0

    @property
    def _track(self) -> int:
        return max(self.size.width - LABEL_WIDTH - _VALUE_WIDTH, 2)

    def _drag(self, x: int) -> None:
        share = clamp((x - LABEL_WIDTH) / (self._track - 1), 0, 1)
        self._move_to(self._low + share * (self._high - self._low))

    def _move_to(self, number: float) -> None:
        step, low = self.row.step, self._low
        snapped = low if number <= low else round(round(number / step) * step, 6)
        if snapped == 0 and low < 0 < step - 1 and self.row.neutral == low:
            snapped = step if self._number < 0 else low  # between "none" and one step lies nothing
        snapped = clamp(snapped, min(low, self._number), max(self._high, self._number))
        self._type(None)
        if snapped != self.value:
            # Shown at once, so that a key held down counts from here.
            self.value = float(snapped) if isinstance(self.row.default, float) else int(snapped)
            self.change(self.value)

    def _type(self, text: str | None) -> None:
        self._typed = text
        self.refresh()


def control_for(row: Parameter) -> Control:
    if row.numeric:
        return Slider(row)
    return Choice(row) if row.choices or isinstance(row.default, bool) else Control(row)
