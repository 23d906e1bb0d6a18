"""A column of controls, in groups that fold."""

from collections.abc import Collection, Iterable, Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from termchat.core.parameters import Parameter, Value
from termchat.ui.widgets.controls import Control, Fold

_ALWAYS_OPEN = ("", "Common")


class Form(VerticalScroll, can_focus=False, inherit_bindings=False):
    def __init__(self, controls: Iterable[Control]) -> None:
        super().__init__()
        self.controls = {control.row.name: control for control in controls}

    def compose(self) -> ComposeResult:
        groups: dict[str, list[Control]] = {}
        for control in self.controls.values():
            groups.setdefault(control.row.group, []).append(control)
        for group, controls in groups.items():
            if group not in _ALWAYS_OPEN:
                names = ", ".join(control.row.label for control in controls)
                yield Fold(Parameter(False, group, names, name=group))
            for control in controls:
                control.display = group in _ALWAYS_OPEN
                yield control

    def show(self, values: Mapping[str, Value], dimmed: Collection[str] = ()) -> None:
        for name, control in self.controls.items():
            control.show(values[name], dimmed=name in dimmed)

    def on_control_opened(self, event: Control.Opened) -> None:
        for fold in self.query(Fold):
            if fold.row.name == event.name:
                event.stop()
                fold.show(not fold.value)
                for control in self.controls.values():
                    if control.row.group == event.name:
                        control.display = bool(fold.value)

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down") and isinstance(self.screen.focused, Control):
            event.stop()
            move = self.screen.focus_next if event.key == "down" else self.screen.focus_previous
            move(Control)
