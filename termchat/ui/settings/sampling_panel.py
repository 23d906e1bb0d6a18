"""The sampling panel, with a chart of what the settings do."""

from textual import events
from textual.app import ComposeResult

from termchat.core.distribution import reshape
from termchat.core.parameters import Overrides, Parameter, parse_truth
from termchat.core.sampling import SAMPLING
from termchat.ui.chat.state.app import AppState
from termchat.ui.chat.state.inspection import uncertain_moment
from termchat.ui.chat.view import SidePanel
from termchat.ui.dialogs.prompts import LineDialog, TextDialog
from termchat.ui.jobs import ask, job, reporting
from termchat.ui.settings.state.editor import SettingsEditor
from termchat.ui.text import Styled, bar, fitted, percent, tail, token_label
from termchat.ui.widgets.controls import Choice, Control, control_for
from termchat.ui.widgets.form import Form
from termchat.ui.widgets.label import Label

_PRESET = Parameter("", "Preset", "A set of values at once.", name="preset", group="Common")
_SYSTEM = Parameter(
    "", "System", "Instructions that come before the conversation.", name="system", group="Common"
)
_THINK = Parameter(
    "auto",
    "Thinking",
    "Whether a reasoning model thinks first; auto is on for most that can.",
    name="think",
    group="Common",
    choices=("auto", "on", "off"),
)
_TOKEN_WIDTH = 11
_LONGEST_CHART = 8


class _PresetChoice(Choice):
    HINT = "←→ choose · Enter saves your own"

    def press(self, key: str, character: str) -> bool:
        if key == "enter":
            self.post_message(self.Opened(self.row.name))
        return key == "enter" or super().press(key, character)


class SamplingPanel(SidePanel):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self._presets: dict[str, Overrides] = {}
        self._preset = _PresetChoice(_PRESET)
        self.form = Form([self._preset, *map(control_for, [*SAMPLING.values(), _SYSTEM, _THINK])])
        self.first_control = self.form.controls["temperature"]
        self._chart, self._help = Label(id="chart"), Label(id="control-help")
        self._chart.border_title = "Chances of the next token"

    @property
    def _settings(self) -> SettingsEditor:
        return SettingsEditor(self._state)

    def compose(self) -> ComposeResult:
        yield self.form
        yield self._chart
        yield self._help

    def enter(self, name: str) -> None:
        self.display = True
        self.show()
        self.form.reveal(name)

    def on_resize(self) -> None:
        self._chart.styles.height = min(max(self.size.height - 17, 4), _LONGEST_CHART + 1) + 1
        self.call_after_refresh(self.show)

    def show(self) -> None:
        if not self.display:
            return
        settings = self._settings
        self._presets = settings.presets()
        self._preset.choices = tuple(self._presets)
        think = settings.values.think
        extras = {
            "preset": settings.preset(self._presets),
            "system": settings.values.system,
            "think": "auto" if think is None else _THINK.show(think),
        }
        self.form.show({**settings.values.sampling.by_name, **extras}, settings.ineffective)
        self._chart.show_text(*self._bars())

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(control := event.widget, Control):
            self._help.show_text((f"{control.row.help}\n", ""), (control.HINT, "$muted"))

    def on_descendant_blur(self) -> None:
        if not self.has_focus_within:
            self._help.show_text()

    def on_control_changed(self, event: Control.Changed) -> None:
        self._apply(event.name, event.value)

    def on_control_opened(self, event: Control.Opened) -> None:
        self._edit(event.name)

    @job
    async def _edit(self, name: str) -> None:
        control = self.form.controls[name]
        row, value = control.row, control.value
        if name == "preset":
            note = "To keep the system prompt and the model too, use /save-persona."
            preset = await ask(self, LineDialog("Save these values as a preset named", note=note))
            self._settings.save_preset(preset)
            self._preset.show(preset.strip())
        elif isinstance(value, tuple):
            text = "\n".join(stop.replace("\\", "\\\\").replace("\n", "\\n") for stop in value)
            note = "One sequence a line; \\n stands for a line break."
            self._apply(name, _sequences(await ask(self, TextDialog(row.label, text, note))))
        else:
            self._apply(name, await ask(self, TextDialog(row.label, str(value), row.help)))

    def _apply(self, name: str, value: object) -> None:
        settings = self._settings
        with reporting(self):
            if name == "preset":
                settings.apply_preset(self._presets.get(str(value)))
            elif name == "system":
                settings.set_system(None if value is None else str(value))
            elif name == "think":
                settings.set_think(parse_truth(value))
            elif name in SAMPLING:
                settings.set(name, value)
        if name == "preset" and value in self._presets:
            self._preset.show(str(value))  # two presets may hold the same values

    def _bars(self) -> list[Styled]:
        moment = uncertain_moment(self._state.chat.probabilities.latest)
        if moment is None:
            return [
                ("After a reply, this shows what the settings do to one of its tokens.", "$muted")
            ]
        before, token = moment
        width, height = self._chart.size
        context = tail(before.replace("\n", " ").strip(), width - 7)
        parts: list[Styled] = [(f"After {context}" if context else "First token", "$muted")]
        chances = reshape([p for _, p in token.top], self._settings.values.sampling)
        for (text, _), chance in list(zip(token.top, chances, strict=True))[: height - 1]:
            parts += [
                ("\n" + fitted(token_label(text), _TOKEN_WIDTH) + " ", "" if chance else "$muted"),
                (bar(chance, max(width - _TOKEN_WIDTH - 6, 1)), "$assistant"),
                (percent(chance).rjust(5) if chance else "  cut", "$muted"),
            ]
        return parts


def _sequences(text: str) -> list[str]:
    lines = (line.split("\\\\") for line in text.split("\n"))
    return ["\\".join(part.replace("\\n", "\n") for part in parts) for parts in lines]
