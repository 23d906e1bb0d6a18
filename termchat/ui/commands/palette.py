"""What the command palette lists, and in which order."""

from dataclasses import dataclass

from termchat.core.sampling import SAMPLING, Sampling
from termchat.ui.commands.action import Action
from termchat.ui.commands.keymap import Keymap

_FIRST = ("new", "model", "persona", "chats", "attach")
_AFTER_A_REPLY = ("retry", "copy", "edit")
_THEN = ("sampling", "system", "find", "export", "theme", "help", "clear", "clear_draft")


@dataclass(frozen=True)
class PaletteEntry:
    """An action, or one of the sampling panel's controls."""

    title: str
    remark: str
    keywords: str
    """Other words that find it."""
    target: Action | str


def palette_entries(
    keymap: Keymap, sampling: Sampling, *, answered: bool, on_message: bool
) -> list[PaletteEntry]:
    """List the likeliest first: what applies to a message comes up once there is one."""
    for_message = _AFTER_A_REPLY if answered else ()
    first = (*for_message, *_FIRST) if on_message else (*_FIRST, *for_message)
    rest = sorted(keymap.actions, key=lambda id_: keymap.actions[id_].scope == "composer")
    entries = []
    for action in map(keymap.actions.__getitem__, dict.fromkeys((*first, *_THEN, *rest))):
        by_key = on_message or action.scope != "message"
        remark = keymap.label(action.id) if by_key else action.slash
        keywords = " ".join((action.slash, *action.aliases))
        if action.id != "palette":
            entries.append(PaletteEntry(action.title, remark, keywords, action))
    for name, row in SAMPLING.items():
        value = row.show(getattr(sampling, name)) if row.numeric else ""
        title = f"Sampling: {name.replace('_', ' ')}"
        entries.append(PaletteEntry(title, value, f"{name} {row.label}", name))
    return entries
