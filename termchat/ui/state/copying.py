"""Copies text to wherever it can go, and says no more about that than is known."""

import os

from termchat.media import clipboard
from termchat.system import tmux


def copy_and_report(text: str, what: str) -> str:
    """Slow, so call it on a thread. The caller also sends OSC 52, which is never acknowledged."""
    in_tmux = tmux.load_buffer(text)
    # Over SSH, only a forwarded display leads to the clipboard that the user pastes from.
    elsewhere = os.environ.get("SSH_CONNECTION") and not os.environ.get("DISPLAY")
    if not elsewhere and clipboard.copy_text(text):
        return f"Copied {what}."
    if in_tmux:
        return f"Copied {what} to tmux's buffer. Its prefix key and ] paste it."
    return f"Asked the terminal to copy {what}. Not every terminal does that."
