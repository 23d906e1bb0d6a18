"""Slash commands: the actions' own, those that people know from other programs, and slips."""

import os
import re
from dataclasses import dataclass

from termchat.ui.actions import Action

ALIASES: dict[Action, tuple[str, ...]] = {
    Action.QUIT: ("/exit", "/bye", "/q"),
    Action.CLEAR: ("/reset",),
    Action.RETRY: ("/regen", "/regenerate", "/again"),
    Action.HELP: ("/?", "/commands", "/keys", "/shortcuts"),
    Action.MODEL: ("/models", "/list", "/load", "/set model"),
    Action.CHATS: ("/history", "/sessions", "/resume", "/search"),
    Action.ATTACH: ("/image", "/file", "/add"),
    Action.SAMPLING: ("/settings", "/parameters", "/params"),
    Action.SHOW: ("/info", "/status", "/show info", "/show parameters", "/show system"),
    Action.PERSONA: ("/personas", "/role"),
    Action.SAVE_PERSONA: ("/save", "/persona save"),
    Action.RENAME: ("/title",),
    Action.THEME: ("/themes", "/set theme"),
}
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
class Slip:
    """Text that is no command, but looks too much like one to be sent unasked."""

    problem: str
    mended: str = ""
    """The text with the nearest command in its place, if any is near."""


_OWN = [Command(action.slash, action) for action in Action if action.scope != "composer"]
_BORROWED = [Command(slash, action) for action, slashes in ALIASES.items() for slash in slashes]
_BORROWED += [Command(slash, Action.SET, "temperature") for slash in ("/temperature", "/temp")]
_COMMANDS = {command.slash: command for command in (*_BORROWED, *_OWN)}
_WORDS = [command for command in (*_OWN, *_BORROWED) if " " not in command.slash]


def slash_command(text: str) -> tuple[Action, str] | None:
    """The command that a message spells, with its argument."""
    name, rest = _split(text)
    second, *tail = rest.split(None, 1) or [""]
    spellings = ((f"{name} {second.lower()}", "".join(tail)), (name, rest))
    for slash, argument in spellings:
        if (command := _COMMANDS.get(slash)) and (command.argument or not argument):
            return command.action, f"{command.setting} {argument}".strip()
    return None


def slip(text: str) -> Slip | None:
    """For text that is no command. None if it reads as a message, like `/tmp is full`."""
    name, rest = _split(text)
    prose = len(rest.split(None, 1)) > 1
    if name in _COMMANDS:
        return None if prose else Slip(f"{name} takes nothing after it.", name)
    if not name or os.path.lexists(text.split(None, 1)[0]):
        return None
    near = _nearest(name)
    if near and (near.argument or not rest):
        problem = f"There is no command {name}. Did you mean {near.slash}?"
        return Slip(problem, f"{near.slash} {rest}".rstrip())
    return None if rest else Slip(f"There is no command {name}. Type / to list them.")


def completions(text: str) -> list[Command]:
    """The commands that start with `text`, an exact one first, and each action once."""
    typed = text.lower()
    fitting = (command for command in _WORDS if typed and command.slash.startswith(typed))
    found: dict[tuple[Action, str], Command] = {}
    for command in sorted(fitting, key=lambda command: command.slash != typed):
        found.setdefault((command.action, command.setting), command)
    return list(found.values())


def _split(text: str) -> tuple[str, str]:
    match = _TYPED.fullmatch(text.rstrip())
    return (match[1].lower().replace("_", "-"), match[2] or "") if match else ("", "")


def _nearest(name: str) -> Command | None:
    """One slip away, or two for a long name."""
    from rapidfuzz.distance import OSA

    allowed = 1 if len(name) <= _SHORT_NAME else 2
    slips = {command: OSA.distance(name, command.slash, score_cutoff=2) for command in _WORDS}
    nearest = min(slips, key=slips.__getitem__)
    return nearest if slips[nearest] <= allowed else None
