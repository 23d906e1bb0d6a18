"""The terminal's window: its title, and calling the user back to it."""

from collections.abc import Callable

from termchat.core.text import one_line
from termchat.runtime.tasks import in_thread
from termchat.system import tmux
from termchat.ui.updates import ReplyEnded

LONG_REPLY_S = 5.0
_LONGEST_TITLE = 80


class TerminalWindow:
    """Writes titles and alerts. `one_line` keeps a title from ending its escape sequence."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._title = ""

    def show_title(self, chat: str) -> None:
        title = " - ".join(filter(None, [one_line(chat, _LONGEST_TITLE), "termchat"]))
        if title != self._title:
            self._title = title
            self.repeat_title()

    def repeat_title(self) -> None:
        """Write the title, as is needed again after an editor has had the terminal."""
        self._write(f"\x1b]2;{self._title}\x07")

    async def announce(self, ended: ReplyEnded, *, focused: bool) -> None:
        """Tell a user who is away: by OSC 9 where the terminal has that, and by the bell."""
        if ended.seconds < LONG_REPLY_S:
            return
        if not focused or (tmux.inside_tmux() and await in_thread(tmux.pane_is_hidden)):
            news = "The reply failed" if ended.failed else "The reply is ready"
            self._write(f"\x1b]9;{news}: {one_line(ended.chat_title, _LONGEST_TITLE)}\x07\x07")
