"""How a conversation that is not on screen says what it is doing."""

from termchat.ui.state.updates import Activity

ACTIVITY: dict[Activity, tuple[str, str]] = {
    "asking": ("asks you", "bold $warning"),
    "failed": ("failed", "$error"),
    "finished": ("unread", "bold $success"),
    "replying": ("replying", "$primary"),
}
"""The words and the style of each, the most pressing first."""
