"""Parses and completes slash commands, and notices those that are mistyped."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from termchat.ui.commands.action import Action

_TYPED = re.compile(r"(/[a-z?][a-z0-9_-]*)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_SHORT_NAME = 5


@dataclass(frozen=True)
class Command:
    """One way to spell an action."""

    slash: str
    action: Action
    setting: str = ""
    """For a short form of `/set`, the name that goes before its argument."""

    @property
    def argument(self) -> str:
        return "VALUE" if self.setting else self.action.argument

    @property
    def title(self) -> str:
        return f"Set the {self.setting}" if self.setting else self.action.title


@dataclass(frozen=True)
class Typo:
    """Text that is no command, but looks too much like one to be sent unasked."""

    problem: str
    corrected: str = ""
    """The text with the nearest command in its place, if any is near."""


class SlashCommands:
    """The actions' own commands, and the aliases that people know from other programs."""

    def __init__(self, actions: Mapping[str, Action]) -> None:
        ranked = sorted(actions.values(), key=lambda action: action.rank)
        own = [Command(each.slash, each) for each in ranked if each.scope != "composer"]
        aliases = [Command(slash, each) for each in ranked for slash in each.aliases]
        aliases += [Command(s, actions["set"], "temperature") for s in ("/temperature", "/temp")]
        self._by_slash = {command.slash: command for command in (*aliases, *own)}
        self._single_words = [command for command in (*own, *aliases) if " " not in command.slash]

    def parse(self, text: str) -> tuple[Action, str] | None:
        """Return the action that a message spells, with its argument."""
        name, rest = _split(text)
        second, *tail = rest.split(None, 1) or [""]
        for slash, argument in ((f"{name} {second.lower()}", "".join(tail)), (name, rest)):
            if (command := self._by_slash.get(slash)) and (command.argument or not argument):
                return command.action, f"{command.setting} {argument}".strip()
        return None

    def typo(self, text: str) -> Typo | None:
        """Judge text that is no command. None if it reads as a message, like `/tmp is full`."""
        name, rest = _split(text)
        prose = len(rest.split(None, 1)) > 1
        if name in self._by_slash:
            return None if prose else Typo(f"{name} takes nothing after it.", name)
        if not name or os.path.lexists(text.split(None, 1)[0]):
            return None
        near = self._nearest(name)
        if near and (near.argument or not rest):
            problem = f"There is no command {name}. Did you mean {near.slash}?"
            return Typo(problem, f"{near.slash} {rest}".rstrip())
        return None if rest else Typo(f"There is no command {name}. Type / to list them.")

    def completions(self, text: str) -> list[Command]:
        """List the commands that start with `text`: an exact one first, and each action once."""
        typed = text.lower()
        fitting = (each for each in self._single_words if typed and each.slash.startswith(typed))
        found: dict[tuple[Action, str], Command] = {}
        for command in sorted(fitting, key=lambda command: command.slash != typed):
            found.setdefault((command.action, command.setting), command)
        return list(found.values())

    def _nearest(self, name: str) -> Command | None:
        """Find a command that is one edit away, or two for a long name."""
        from rapidfuzz.distance import OSA

        edits = {c: OSA.distance(name, c.slash, score_cutoff=2) for c in self._single_words}
        nearest = min(edits, key=edits.__getitem__)
        return nearest if edits[nearest] <= (1 if len(name) <= _SHORT_NAME else 2) else None


def _split(text: str) -> tuple[str, str]:
    match = _TYPED.fullmatch(text.rstrip())
    return (match[1].lower().replace("_", "-"), match[2] or "") if match else ("", "")
