"""The terminal's window: its title, and calling the user back to it."""

from collections.abc import Callable

from termchat.core.text import one_line
from termchat.runtime.pump import EventPump
from termchat.system import tmux
from termchat.ui.state.updates import ReplyEnded

LONG_REPLY_S = 5.0
_LONGEST_TITLE = 80


class TerminalWindow:
    """A title passes through `one_line`, so nothing in it can end its escape sequence."""

    def __init__(self, write: Callable[[str], None], pump: EventPump) -> None:
        self._write, self._pump = write, pump
        self._title = ""

    def show_title(self, chat: str) -> None:
        title = " - ".join(filter(None, [one_line(chat, _LONGEST_TITLE), "termchat"]))
        if title != self._title:
            self._title = title
            self.repeat_title()

    def repeat_title(self) -> None:
        """After an editor has had the terminal."""
        self._write(f"\x1b]2;{self._title}\x07")

    def announce(self, ended: ReplyEnded, *, focused: bool) -> None:
        """A desktop notification (OSC 9) where the terminal has them, and the bell for the rest."""

        def notify(away: object) -> None:
            if away is True:
                news = "The reply failed" if ended.failed else "The reply is ready"
                chat = one_line(ended.title, _LONGEST_TITLE)
                self._write(f"\x1b]9;{news}: {chat}\x07\x07")

        if ended.seconds < LONG_REPLY_S:
            return
        if focused and tmux.inside_tmux():
            self._pump.background(tmux.pane_is_hidden, notify)
        else:
            notify(not focused)
