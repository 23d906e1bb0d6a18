"""Declares an action. Its keys, slash command, palette entry and help all follow from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Scope = Literal["anywhere", "composer", "message"]
"""Where an action's keys work. Without the cursor, a `message` action takes the last that suits."""
_Method = TypeVar("_Method", bound=Callable[..., object])


@dataclass(frozen=True, eq=False)
class Action:
    id: str
    """Its method's name, and its entry under `[keys]` in the config."""
    title: str
    keys: str
    scope: Scope
    argument: str
    """What may follow its slash command. The method then takes that text."""
    aliases: Sequence[str]
    method: Callable[..., Any]

    @property
    def slash(self) -> str:
        return "/" + self.id.replace("_", "-")


def action(
    title: str,
    keys: str = "",
    scope: Scope = "anywhere",
    *,
    argument: str = "",
    aliases: Sequence[str] = (),
) -> Callable[[_Method], _Method]:
    """Make a method of an `ActionGroup` an action. It may be a coroutine."""

    def declare(method: _Method) -> _Method:
        id_ = method.__name__.removesuffix("_")
        vars(method)["action"] = Action(id_, title, keys, scope, argument, aliases, method)
        return method

    return declare
