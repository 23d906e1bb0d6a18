"""Says which action a key stands for, given the config's `[keys]`."""

import re
from collections.abc import Mapping

from textual.keys import Keys, _character_to_key

from termchat.core.text import did_you_mean, normal_key
from termchat.ui.commands.action import Action, Scope

_MODIFIERS = ("alt", "ctrl", "shift", "super")
_NAMED = {key.value for key in Keys if "+" not in key.value} | {"space"}
_SPELLINGS = {"esc": "escape", "return": "enter", "del": "delete", "control": "ctrl"}
_COMMAND = re.compile(r"(alt|ctrl|super)\+|f\d")
_LABELS = {"escape": "Esc", "left": "←", "right": "→", "pageup": "PgUp", "pagedown": "PgDn"}


class Keymap:
    """Each action's keys. A wrong entry is told in `problems`, and leaves the usual keys."""

    def __init__(self, actions: Mapping[str, Action], remapped: Mapping[str, str]) -> None:
        self.actions = actions
        self.problems: list[str] = []
        self._keys = {id_: list(filter(None, a.keys.split(","))) for id_, a in actions.items()}
        chosen: dict[str, list[str]] = {}
        claimed: list[tuple[Action, str]] = []
        for entry, keys in remapped.items():
            try:
                action = _action(entry, actions)
                wanted = [_key(key, action) for key in keys.split(",") if key.strip()]
                for key in wanted:
                    if rival := _rival(action, key, claimed):
                        raise ValueError(f"{key} is given to {rival.id} as well as to {action.id}.")
                chosen[action.id] = wanted
                claimed += [(action, key) for key in wanted]
            except ValueError as error:
                self.problems.append(f"config.toml, [keys] {entry}: {error}")
        for id_, usual in self._keys.items():
            kept = [key for key in usual if not _rival(actions[id_], key, claimed)]
            self._keys[id_] = chosen.get(id_, kept)
        self._bound = {
            (key, scope): id_
            for id_, keys in self._keys.items()
            for key in keys
            for scope in _scopes(actions[id_], key)
        }

    def action(self, key: str, scope: Scope) -> str | None:
        """Return the id of the action that a key stands for."""
        return self._bound.get((key, scope))

    def labels(self, action_id: str, most: int | None = None) -> str:
        return ", ".join(map(_label, self._keys[action_id][:most]))

    def label(self, action_id: str) -> str:
        """Name an action's first key, or its slash command if it has none."""
        keys = self._keys[action_id]
        return _label(keys[0]) if keys else self.actions[action_id].slash


def _action(entry: str, actions: Mapping[str, Action]) -> Action:
    if normal_key(entry) not in actions:
        raise ValueError(
            "there is no such action; docs/keys.md lists them." + did_you_mean(entry, actions)
        )
    return actions[normal_key(entry)]


def _key(typed: str, action: Action) -> str:
    typed = typed.strip()
    words = re.split(r"\s*[-+]\s*(?=.)", typed.lower()) if len(typed) > 1 else [typed]
    *modifiers, name = (_SPELLINGS.get(word, word) for word in words)
    if not set(modifiers) <= set(_MODIFIERS) or not (len(name) == 1 or name in _NAMED):
        raise ValueError(f"{typed} is not a key. Write one like ctrl+t or f5.")
    if not modifiers and (len(name) == 1 or name == "space") and action.scope != "message":
        raise ValueError(f"{typed} is needed for typing. Add a modifier, as in ctrl+{name}.")
    return "+".join([*sorted(modifiers), _character_to_key(name) if len(name) == 1 else name])


def _scopes(action: Action, key: str) -> set[Scope]:
    """Return the scopes in which a key works. One that neither types nor moves works in all."""
    everywhere = action.scope == "anywhere" or (action.scope == "message" and _COMMAND.match(key))
    return {"anywhere", "composer", "message"} if everywhere else {action.scope}


def _rival(action: Action, key: str, claimed: list[tuple[Action, str]]) -> Action | None:
    rivals = (other for other, taken in claimed if taken == key)
    return next((other for other in rivals if _scopes(other, key) & _scopes(action, key)), None)


def _label(key: str) -> str:
    if len(key) == 1:
        return key
    return "+".join(_LABELS.get(word, word.capitalize()) for word in key.split("+"))
