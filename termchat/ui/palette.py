"""What the command palette lists, and in which order."""

from dataclasses import dataclass

from termchat.core.sampling import SAMPLING, Sampling
from termchat.ui.actions import Action
from termchat.ui.commands import ALIASES
from termchat.ui.keymap import Keymap

_FIRST = (Action.NEW, Action.MODEL, Action.PERSONA, Action.CHATS, Action.ATTACH)
_AFTER_A_REPLY = (Action.RETRY, Action.COPY, Action.EDIT)
_THEN = (
    *(Action.SAMPLING, Action.SYSTEM, Action.FIND, Action.EXPORT, Action.THEME, Action.HELP),
    *(Action.CLEAR, Action.CLEAR_DRAFT),
)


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
    """The likeliest first: what applies to a message comes up once there is one."""
    for_message = _AFTER_A_REPLY if answered else ()
    first = (*for_message, *_FIRST) if on_message else (*_FIRST, *for_message)
    rest = sorted(Action, key=lambda action: action.scope == "composer")
    entries = []
    for action in dict.fromkeys((*first, *_THEN, *rest)):
        by_key = on_message or action.scope != "message"
        remark = keymap.label(action) if by_key else action.slash
        keywords = " ".join((action.slash, *ALIASES.get(action, ())))
        if action is not Action.PALETTE:
            entries.append(PaletteEntry(action.title, remark, keywords, action))
    for name, row in SAMPLING.items():
        value = row.show(getattr(sampling, name)) if row.numeric else ""
        title = f"Sampling: {name.replace('_', ' ')}"
        entries.append(PaletteEntry(title, value, f"{name} {row.label}", name))
    return entries
