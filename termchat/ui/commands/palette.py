"""What the command palette lists, and in which order."""

from dataclasses import dataclass

from termchat.core.sampling import SAMPLING, Sampling
from termchat.ui.commands.action import Action
from termchat.ui.commands.keymap import Keymap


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

    def place(action: Action) -> tuple[int, int]:
        suits = -1 if on_message else 0 if answered else 1
        return suits if action.scope == "message" else 0, action.rank

    entries = []
    for action in sorted(keymap.actions.values(), key=place):
        by_key = on_message or action.scope != "message"
        remark = keymap.label(action.id) if by_key else action.slash
        keywords = " ".join((action.slash, *action.aliases, action.words))
        if action.id != "palette":
            entries.append(PaletteEntry(action.title, remark, keywords, action))
    for name, row in SAMPLING.items():
        value = row.show(getattr(sampling, name)) if row.numeric else ""
        title = f"Sampling: {name.replace('_', ' ')}"
        entries.append(PaletteEntry(title, value, f"{name} {row.label}", name))
    return entries
