"""The settings behind the next reply, from all the places that can give them."""

from collections.abc import Callable

from termchat.chat.model import ActiveModel
from termchat.chat.session import Session
from termchat.chat.workspace import Workspace
from termchat.core.conversation import Conversation, now
from termchat.core.errors import TermchatError
from termchat.core.parameters import Overrides, Value, layered
from termchat.core.sampling import PRESETS, SAMPLING, Sampling

MODEL_PRESET = "Model's own"
CUSTOM = "Custom"
# A preset says how to sample. It leaves alone how long the reply is, and what form it has.
_OUTSIDE_PRESETS = {row.name for row in SAMPLING.values() if row.group == "Output"} | {"max_tokens"}


class Tuning:
    """Precedence: flag or slider, session, the config (per model first), the GGUF, the default.

    Flags become part of a new conversation, but only lie over a resumed one.
    """

    def __init__(
        self,
        workspace: Workspace,
        model: ActiveModel,
        session: Callable[[], Session],
        changed: Callable[[], None],
    ) -> None:
        self._workspace, self._model = workspace, model
        self._session, self._changed = session, changed
        self._flagged = dict(workspace.flags.sampling)
        self._flagged_system, self._flagged_think = workspace.flags.system, workspace.flags.think

    def new_conversation(self) -> Conversation:
        return Conversation(
            created=now(),
            system=self._flagged_system,
            think=self._flagged_think,
            sampling=dict(self._flagged),
        )

    @property
    def sampling(self) -> Sampling:
        return Sampling(**layered(self._inherited, self._own))

    @property
    def system(self) -> str:
        choice = self._model.choice
        configured = choice.system if choice else self._workspace.config.system
        layers = (self._flagged_system, self._conversation.system)
        return next((text for text in layers if text is not None), configured)

    @property
    def think(self) -> bool | None:
        layers = (self._flagged_think, self._conversation.think, self._workspace.config.think)
        return next((value for value in layers if value is not None), None)

    @property
    def ineffective(self) -> frozenset[str]:
        """What the other settings override, or the engine cannot honour."""
        info = self._model.info
        return self.sampling.overridden() | (info.unsupported if info else frozenset())

    def differences(self) -> dict[str, str | Overrides | None]:
        """What a reply has to record, because the top of the session file does not say it."""
        top = self._conversation
        return {
            "system": None if self.system == (top.system or "") else self.system,
            "sampling": None if self._own == top.sampling else self._own,
        }

    def set(self, name: str, raw: object) -> None:
        """None goes back to what the config, the model or the default gives."""
        self._change({name: None if raw is None else SAMPLING[name].parse(raw)})

    def set_system(self, text: str | None) -> None:
        """None goes back to what the config gives."""
        self._pin("system", self._conversation.system or "")
        self._conversation.system, self._flagged_system = text, None
        self._commit()

    def set_think(self, think: bool | None) -> None:
        self._conversation.think, self._flagged_think = think, None
        self._commit()

    def presets(self) -> dict[str, Overrides]:
        choice = self._model.choice
        own = {MODEL_PRESET: choice.recommended} if choice else {}
        return {**PRESETS, **own, **self._workspace.state.read().presets}

    def preset(self, presets: dict[str, Overrides]) -> str:
        """The name of the preset that the settings amount to."""
        current = _preset_values(vars(self.sampling))
        return next((n for n, p in presets.items() if _preset_values(p) == current), CUSTOM)

    def apply_preset(self, values: Overrides | None) -> None:
        inherited = _preset_values(self._inherited)
        wanted = (inherited if values is None else _preset_values(values)).items()
        self._change({name: None if value == inherited[name] else value for name, value in wanted})

    def save_preset(self, name: str) -> None:
        name = name.strip()
        if not name or name in (*PRESETS, MODEL_PRESET, CUSTOM):
            raise TermchatError("setting", "A preset needs a name of its own.")
        current = _preset_values(vars(self.sampling)).items()
        values = {key: value for key, value in current if value != SAMPLING[key].default}
        self._workspace.state.update(lambda state: state.presets.update({name: values}))
        self._changed()

    @property
    def _conversation(self) -> Conversation:
        return self._session().conversation

    @property
    def _own(self) -> Overrides:
        return layered(self._conversation.sampling, self._flagged)

    @property
    def _inherited(self) -> Overrides:
        choice = self._model.choice
        if choice is None:
            return self._workspace.config.sampling
        return layered(choice.recommended, choice.configured)

    def _change(self, changes: dict[str, Value | None]) -> None:
        sampling = self._conversation.sampling
        self._pin("sampling", dict(sampling))
        for name, value in changes.items():
            self._flagged.pop(name, None)
            if value is None:
                sampling.pop(name, None)
            else:
                sampling[name] = value
        self._commit()

    def _pin(self, setting: str, value: object) -> None:
        """Before the top changes, write its value into the replies that relied on it."""
        for message in list(self._conversation.messages.values()):
            if message.role == "assistant" and message.model and getattr(message, setting) is None:
                self._conversation.update(message.id, **{setting: value})

    def _commit(self) -> None:
        self._session().touch()
        self._changed()


def _preset_values(values: Overrides) -> dict[str, Value]:
    rows = (row for row in SAMPLING.values() if row.name not in _OUTSIDE_PRESETS)
    return {row.name: values.get(row.name, row.default) for row in rows}
