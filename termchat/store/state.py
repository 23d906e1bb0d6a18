"""What the app remembers between runs, apart from conversations."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.parameters import Table, Value
from termchat.core.sampling import SAMPLING
from termchat.store.locking import locked
from termchat.system.files import write_atomically

MAX_PROMPTS = 500
MAX_PROMPT_LENGTH = 20_000
log = logging.getLogger(__name__)


@dataclass
class State:
    theme: str = ""
    attach_folder: str = ""
    recent_models: list[str] = field(default_factory=list)
    loading: dict[str, dict[str, Value]] = field(default_factory=dict)
    """Load options chosen in the picker, by model name."""
    presets: dict[str, dict[str, Value]] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    """Oldest first. Only the last `MAX_PROMPTS` are kept, and no very long one."""
    said: list[str] = field(default_factory=list)
    """The notices that are shown only once."""


class StateFile:
    """None of this is worth stopping for, so a failure is only logged."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "state.json"

    def read(self) -> State:
        try:
            return _parse(self._load())
        except (OSError, ValueError) as error:
            log.warning("%s was not read: %r", self.path, error)
            return State()

    def update(self, change: Callable[[State], None]) -> None:
        """Apply `change` to what is on disk now, so that another termchat's changes stay."""
        try:
            with locked(self.path):
                try:
                    raw = self._load()
                    state = _parse(raw)
                except ValueError:
                    self.path.rename(self.path.with_suffix(f".damaged-{time.time_ns()}"))
                    raw, state = {}, State()
                change(state)
                short = [prompt for prompt in state.prompts if len(prompt) <= MAX_PROMPT_LENGTH]
                state.prompts = short[-MAX_PROMPTS:]
                write_atomically(self.path, json.dumps(raw | asdict(state), indent=1).encode())
        except TermchatError as error:
            log.warning("%s", error)

    def _load(self) -> dict[str, Any]:
        try:
            raw = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except RecursionError:
            raise ValueError("nested too deeply") from None
        if not isinstance(raw, dict):
            raise ValueError("not an object")
        return raw


def _parse(raw: dict[str, Any]) -> State:
    state = State()
    for name in (row.name for row in fields(State) if row.name in raw):
        value = raw[name]
        if type(value) is not type(getattr(state, name)):
            raise ValueError(f"{name} has the wrong type")
        if isinstance(value, list) and not all(isinstance(item, str) for item in value):
            raise ValueError(f"{name} holds more than text")
        if isinstance(value, dict):
            table = LOADING if name == "loading" else SAMPLING
            value = {key: _settings(table, values) for key, values in value.items()}
        setattr(state, name, value)
    return state


def _settings(table: Table, raw: object) -> dict[str, Value]:
    if not isinstance(raw, dict):
        raise ValueError("settings are not an object")
    try:
        # Another version may know parameters that this one does not.
        return table.parse({name: value for name, value in raw.items() if name in table})
    except TermchatError as error:
        raise ValueError(error.message) from None
