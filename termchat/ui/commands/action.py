"""Declares an action. Its keys, slash command, palette entry and help all follow from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Scope = Literal["anywhere", "composer", "message"]
"""Where an action's keys work. Without the cursor, a `message` action takes the last that suits."""
_Method = TypeVar("_Method", bound=Callable[..., object])
_MOST_WANTED = (
    *("new", "model", "attach", "chats", "tools", "persona", "retry", "copy", "edit", "system"),
    *("sampling", "export", "find", "theme", "help", "quit", "clear", "clear_draft"),
)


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
    words: str
    """What else people call it, for the palette to find it by."""
    method: Callable[..., Any]

    @property
    def slash(self) -> str:
        return "/" + self.id.replace("_", "-")

    @property
    def rank(self) -> int:
        """Its place in a list: what people come for is first, and what they press keys for last."""
        if self.id in _MOST_WANTED:
            return _MOST_WANTED.index(self.id)
        return len(_MOST_WANTED) + bool(self.keys) + (self.scope == "composer")


def action(
    title: str,
    keys: str = "",
    scope: Scope = "anywhere",
    *,
    argument: str = "",
    aliases: Sequence[str] = (),
    words: str = "",
) -> Callable[[_Method], _Method]:
    """Make a method of an `ActionGroup` an action. It may be a coroutine."""

    def declare(method: _Method) -> _Method:
        id_ = method.__name__.removesuffix("_")
        vars(method)["action"] = Action(id_, title, keys, scope, argument, aliases, words, method)
        return method

    return declare
