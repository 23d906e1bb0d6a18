"""A persona: a named system prompt, with the settings that go with it."""

from dataclasses import dataclass, field

from termchat.core.parameters import Overrides


@dataclass(frozen=True)
class Persona:
    """A conversation gets a copy of these, so a later change to the persona does not reach it."""

    name: str = ""
    system: str | None = None
    """None leaves it to the config, as for `think` and for what `sampling` lacks."""
    model: str = ""
    think: bool | None = None
    tools: tuple[str, ...] = ()
    """The names of toolsets. Naming one grants nothing."""
    sampling: Overrides = field(default_factory=dict)
