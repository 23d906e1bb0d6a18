"""What a model is told of the tools that it may call."""

from dataclasses import dataclass
from typing import Literal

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
