"""What every handler has to work with."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import valid_unicode
from termchat.ui.failures import reporting
from termchat.ui.state.chat import ChatState
from termchat.ui.view import ChatView

if TYPE_CHECKING:
    from termchat.ui.dialogs.base import Dialog

_T = TypeVar("_T")


class Handlers:
    """A group of actions. `ui/screen.py` says which method handles which."""

    def __init__(self, screen: ChatView) -> None:
        self.screen, self.state = screen, screen.state

    @property
    def chat(self) -> ChatState:
        return self.state.chat

    def ask(self, dialog: "Dialog[_T]", then: Callable[[_T], object]) -> None:
        """Open a dialog, and act on its result unless it was dismissed."""

        def answered(result: _T | None) -> None:
            if result is not None:
                with reporting(self.screen):
                    then(result)
                self.state.publish_status()

        self.screen.app.push_screen(dialog, answered)

    def leave(self, then: Callable[[], object]) -> None:
        """Turn from the conversation on screen, asking first if it is not saved."""
        from termchat.ui.dialogs.prompts import ConfirmDialog

        if problem := self.chat.problem:
            note = f"{problem.message} termchat keeps trying for as long as it is open."
            self.screen.app.clear_notifications()  # they say the same, and would cover it
            self.ask(ConfirmDialog("Not saved", note, "leave it for now"), lambda _: then())
        else:
            then()

    def ask_text(
        self, given: str, then: Callable[[str], object], title: str, value: str, note: str = ""
    ) -> None:
        """Act on a slash command's argument, or else ask for one."""
        from termchat.ui.dialogs.prompts import LineDialog

        if given:
            then(given)
        else:
            self.ask(LineDialog(title, value, note), then)

    def copy_text(self, text: str, what: str) -> None:
        """OSC 52 reaches the user's own machine over SSH. The rest is for where it does not."""
        from termchat.ui.state.copying import copy_and_report

        def report(news: str | TermchatError) -> None:
            self.screen.notify(str(news))

        self.screen.app.copy_to_clipboard(valid_unicode(text))
        self.state.pump.background(lambda: copy_and_report(text, what), report)

    def preview(self, file: Attachment) -> None:
        from termchat.ui.dialogs.document import DocumentViewer
        from termchat.ui.dialogs.preview import Preview

        app = self.screen.app
        app.push_screen(
            DocumentViewer(file) if isinstance(file, DocumentPart) else Preview(app, file)
        )
