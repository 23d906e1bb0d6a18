"""What every handler has to work with."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from termchat.chat.dialogue import Dialogue
from termchat.ui.failures import reporting

if TYPE_CHECKING:
    from termchat.ui.dialogs.base import Dialog
    from termchat.ui.screen import ChatScreen

_T = TypeVar("_T")


class Handlers:
    """A subclass handles the action `x` with a method `do_x`, which may take an argument."""

    def __init__(self, screen: "ChatScreen") -> None:
        self.screen, self.chat = screen, screen.chat

    @property
    def dialogue(self) -> Dialogue:
        return self.chat.dialogue

    def ask(self, dialog: "Dialog[_T]", then: Callable[[_T], object]) -> None:
        """Open a dialog, and act on its result unless it was dismissed."""

        def answered(result: _T | None) -> None:
            if result is not None:
                with reporting(self.screen):
                    then(result)

        self.screen.app.push_screen(dialog, answered)

    def ask_text(
        self, given: str, then: Callable[[str], object], title: str, value: str, note: str = ""
    ) -> None:
        """Act on a slash command's argument, or else ask for one."""
        from termchat.ui.dialogs.prompts import LineDialog

        if given:
            then(given)
        else:
            self.ask(LineDialog(title, value, note), then)

    def copy(self, text: str, what: str) -> None:
        """OSC 52 reaches the user's own machine over SSH; pyperclip serves terminals without it."""
        from termchat.media.clipboard import copy_text

        self.screen.app.copy_to_clipboard(text)
        self.chat.link.background(lambda: copy_text(text), lambda _: None)
        self.screen.notify(f"Copied {what}.", timeout=2)
