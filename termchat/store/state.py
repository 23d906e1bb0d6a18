"""What the app remembers between runs, apart from conversations."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.sampling import SAMPLING
from termchat.store.locking import locked
from termchat.system.files import matching, write_atomically

MAX_PROMPTS = 500
MAX_PROMPT_LENGTH = 20_000
_DAMAGE = (ValueError, RecursionError, msgspec.ValidationError, TermchatError)
log = logging.getLogger(__name__)


@dataclass
class State:
    """The content of `state.json`."""

    theme: str = ""
    attach_folder: str = ""
    recent_models: list[str] = field(default_factory=list)
    loading: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Load options chosen in the picker, by model name."""
    presets: dict[str, dict[str, Any]] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    """Oldest first. Only the last `MAX_PROMPTS` are kept, and no very long one."""
    prompt_owners: dict[str, str] = field(default_factory=dict)
    """The conversation that each prompt was last typed in, as `owner_of` names it."""
    said: list[str] = field(default_factory=list)
    """Which of the notices that are shown only once have been shown."""
    allowed_tools: list[str] = field(default_factory=list)
    """The tools that the app runs unasked, each as `TOOL in FOLDER`."""


Change = Callable[[State], None]


class StateFile:
    """Reads and updates `state.json`. No failure is worth stopping for."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "state.json"
        self.save: Callable[[], object] = self.write
        """What follows an update. A front that must not block has `write` called on a thread."""
        self._unwritten: list[Change] = []
        self._failing = False

    def read(self) -> State:
        """Return the state, with the changes that are not on disk yet."""
        unwritten = list(self._unwritten)
        try:
            state = _parse(self._load())
        except (OSError, *_DAMAGE) as error:
            log.warning("%s was not read: %r", self.path, error)
            state = State()
        for change in unwritten:
            change(state)
        return state

    def damaged_copies(self) -> list[Path]:
        return matching(self.path.parent, f"{self.path.stem}.damaged-*")

    def update(self, change: Change) -> None:
        """Apply `change` to what is on disk by then, so that another termchat's changes stay.

        One that cannot be written holds for this run, and is tried again with the next.
        """
        self._unwritten.append(change)
        self.save()

    def write(self) -> TermchatError | None:
        """Write the updates. Return why that failed, unless it failed the last time too."""
        failed_before = self._failing
        try:
            self._write()
        except TermchatError as error:
            log.warning("%s", error)
            self._failing = True
            return None if failed_before else error
        self._failing = False
        return None

    def _write(self) -> None:
        changes = list(self._unwritten)
        with locked(self.path, wait=not self._failing):
            try:
                raw = self._load()
                state = _parse(raw)
            except _DAMAGE:
                self.path.rename(self.path.with_suffix(f".damaged-{time.time_ns()}"))
                raw, state = {}, State()
            for change in changes:
                change(state)
            short = [prompt for prompt in state.prompts if len(prompt) <= MAX_PROMPT_LENGTH]
            state.prompts, owners = short[-MAX_PROMPTS:], state.prompt_owners
            state.prompt_owners = {each: owners[each] for each in state.prompts if each in owners}
            write_atomically(self.path, json.dumps(raw | asdict(state), indent=1).encode())
            del self._unwritten[: len(changes)]

    def _load(self) -> Any:
        try:
            return json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}


def _parse(raw: object) -> State:
    state = msgspec.convert(raw, State)
    for table, saved in ((LOADING, state.loading), (SAMPLING, state.presets)):
        for name, values in saved.items():
            # Another version may know parameters that this one does not.
            saved[name] = table.parse({key: value for key, value in values.items() if key in table})
    return state
