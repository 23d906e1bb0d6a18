"""What a model is told of the tools that it may call."""

import itertools
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_LONGEST_NAME = 64
NO_PARAMETERS = '{"type": "object", "properties": {}}'


@dataclass(frozen=True)
class ToolSpec:
    name: str
    """Such as `git.git_log`. An engine respells it where it must, and reports calls under this."""
    description: str = ""
    parameters: str = NO_PARAMETERS
    """The JSON schema of its arguments, as text."""


ToolChoice = Literal["auto", "none", "required"] | ToolSpec
"""Whether a reply may, may not or must call a tool, or the one tool that it must call."""


class ToolNames:
    """Respells names in the few characters that every server and call dialect takes."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        self._spelt: dict[str, str] = {}
        self._real: dict[str, str] = {}
        # Those that need no change go first, and so keep their names.
        for name in sorted((tool.name for tool in tools), key=lambda name: _plain(name) != name):
            spelt, numbers = _plain(name), itertools.count(len(self._real) + 1)
            while spelt in self._real:
                spelt = f"{_plain(name)[: _LONGEST_NAME - 8]}_{next(numbers)}"
            self._spelt[name], self._real[spelt] = spelt, name

    def spelt(self, name: str) -> str:
        return self._spelt.get(name) or _plain(name)

    def real(self, spelt: str) -> str:
        return self._real.get(spelt, spelt)


def new_call_id() -> str:
    """Nine letters and digits, which is the only form that Mistral's servers take."""
    return secrets.token_hex(5)[:9]


def _plain(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name, flags=re.ASCII)[:_LONGEST_NAME] or "_"
