"""The state behind the sampling panel."""

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.parameters import Overrides, Value
from termchat.core.sampling import PRESETS, SAMPLING
from termchat.ui.chat.state.app import AppState
from termchat.ui.updates import SettingsChanged

MODEL_PRESET = "Model's own"
CUSTOM = "Custom"
# A preset says how to sample. It leaves alone how long the reply is, and what form it has.
_OUTSIDE_PRESETS = {row.name for row in SAMPLING.values() if row.group in ("Output", "Reasoning")}
_OUTSIDE_PRESETS.add("max_tokens")


class SettingsEditor:
    """Changes the shown chat's settings, singly or by preset. None restores what is inherited."""

    def __init__(self, app: AppState) -> None:
        self._session, self._state, self._emit = app.chat.session, app.workspace.state, app.emit
        self.values = self._session.settings

    @property
    def ineffective(self) -> frozenset[str]:
        """The parameters that other settings override, or that the engine cannot honour."""
        info = self._session.model and self._session.model.info
        return self.values.sampling.overridden() | (info.unsupported if info else frozenset())

    def set(self, name: str, raw: object) -> None:
        self.values.set_sampling({name: None if raw is None else SAMPLING[name].parse(raw)})
        self._changed()

    def set_system(self, text: str | None) -> None:
        self.values.set_system(text)
        self._changed()

    def set_think(self, think: bool | None) -> None:
        self.values.set_think(think)
        self._changed()

    def adopt(self, persona: Persona) -> None:
        self.values.overlay.yield_to(persona)
        self.values.adopt(persona)
        self._changed()

    def presets(self) -> dict[str, Overrides]:
        own = {MODEL_PRESET: self.values.model.recommended} if self.values.model else {}
        return {**PRESETS, **own, **self._state.read().presets}

    def preset(self, presets: dict[str, Overrides]) -> str:
        """Name the preset that the settings amount to."""
        current = _preset_values(self.values.sampling.by_name)
        return next((n for n, p in presets.items() if _preset_values(p) == current), CUSTOM)

    def apply_preset(self, preset: Overrides | None) -> None:
        inherited = _preset_values(self.values.inherited)
        wanted = (inherited if preset is None else _preset_values(preset)).items()
        self.values.set_sampling({key: None if v == inherited[key] else v for key, v in wanted})
        self._changed()

    def save_preset(self, name: str) -> None:
        name = name.strip()
        if not name or name in (*PRESETS, MODEL_PRESET, CUSTOM):
            raise TermchatError("setting", "A preset needs a name of its own.")
        current = _preset_values(self.values.sampling.by_name).items()
        preset = {key: value for key, value in current if value != SAMPLING[key].default}
        self._state.update(lambda state: state.presets.update({name: preset}))
        self._emit(SettingsChanged())

    def _changed(self) -> None:
        self._session.apply_settings()
        self._emit(SettingsChanged())


def _preset_values(values: Overrides) -> dict[str, Value]:
    rows = (row for row in SAMPLING.values() if row.name not in _OUTSIDE_PRESETS)
    return {row.name: values.get(row.name, row.default) for row in rows}
