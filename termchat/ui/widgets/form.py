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

    def reveal(self, name: str) -> None:
        """Put the focus on a control, opening its group."""
        control = self.controls[name]
        if not control.display:
            self._toggle(control.row.group)
        self.screen.set_focus(control)
        self.call_after_refresh(control.scroll_visible, animate=False)

    def on_control_opened(self, event: Control.Opened) -> None:
        if self._toggle(event.name):
            event.stop()

    def _toggle(self, group: str) -> bool:
        """Open or close a group. Return False if there is no such group."""
        fold = next((fold for fold in self.query(Fold) if fold.row.name == group), None)
        if fold:
            fold.show(not fold.value)
            for control in self.controls.values():
                if control.row.group == group:
                    control.display = bool(fold.value)
        return fold is not None

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down") and isinstance(self.screen.focused, Control):
            event.stop()
            move = self.screen.focus_next if event.key == "down" else self.screen.focus_previous
            move(Control)
