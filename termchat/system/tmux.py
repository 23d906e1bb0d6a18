"""Talks to the tmux that termchat runs in, which by default passes on neither copies nor focus."""

import os
import subprocess

_TIMEOUT_S = 2.0


def inside_tmux() -> bool:
    return bool(os.environ.get("TMUX"))


def load_buffer(text: str) -> bool:
    """Copy text to tmux, and return whether it took it. From 3.2 it also tells the terminal."""
    data = text.encode(errors="replace")
    return any(_tmux("load-buffer", *flags, "-", data=data) is not None for flags in (["-w"], []))


def pane_is_hidden() -> bool:
    """Whether the user is in another pane or window, or has detached."""
    pane, watched = os.environ.get("TMUX_PANE", ""), "#{pane_active} #{window_active_clients}"
    return b"0" in (_tmux("display-message", "-p", "-t", pane, watched) or b"").split()


def _tmux(*arguments: str, data: bytes = b"") -> bytes | None:
    """Run tmux and return its output, or None if it failed or is not there."""
    if not inside_tmux():
        return None
    try:
        return subprocess.run(
            ["tmux", *arguments], input=data, capture_output=True, timeout=_TIMEOUT_S, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
