"""The base of each feature's actions."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.text import valid_unicode
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import in_thread
from termchat.system import tmux
from termchat.ui import jobs
from termchat.ui.chat.state.chat import ChatState
from termchat.ui.chat.view import ChatView

if TYPE_CHECKING:
    from termchat.runtime.session.changes import ReplyChanges
    from termchat.ui.dialogs.base import Dialog

_T = TypeVar("_T")


class ActionGroup:
    """A feature's actions. An instance is made for each action that is performed.

    Dialogs are imported where they are opened, which keeps them out of the launch.
    """

    def __init__(self, screen: ChatView, clicked: int | None = None) -> None:
        """`clicked` is the id of the message whose button asked for the action."""
        self.screen, self.state, self.app = screen, screen.state, screen.app
        self.clicked = self.chat.conversation.messages.get(clicked or 0)

    @property
    def chat(self) -> ChatState:
        return self.state.chat

    @property
    def session(self) -> Session:
        return self.state.chat.session

    @property
    def pointed_at(self) -> Message | None:
        transcript = self.screen.transcript
        return self.clicked or (transcript.cursor if self.screen.focused is transcript else None)

    def target(self, verb: str, suits: Callable[[Message], object] = lambda _: True) -> Message:
        """Find the message that was clicked or is under the cursor, or else the last that suits."""
        conversation = self.chat.conversation
        message = self.pointed_at or next(filter(suits, reversed(conversation.branch())), None)
        if message is None:
            raise TermchatError("session", f"There is nothing to {verb} here.")
        return conversation.messages.get(message.id, message)

    async def ask(self, dialog: "Dialog[_T]") -> _T:
        """Wait for a dialog's result. Dismissing it ends the action."""
        return await jobs.ask(self.screen, dialog)

    async def ask_line(self, title: str, value: str, note: str = "") -> str:
        from termchat.ui.dialogs.prompts import LineDialog

        return await self.ask(LineDialog(title, value, note))

    async def ask_choice(self, title: str, entries: list[tuple[str, str]], start: int = 0) -> int:
        from termchat.ui.dialogs.prompts import Menu

        return await self.ask(Menu(title, entries, start))

    async def confirm(self, title: str, question: str, verb: str) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        await self.ask(ConfirmDialog(title, question, verb))

    async def confirm_leaving(self) -> None:
        """Ask before turning from a conversation that is not saved."""
        if problem := self.chat.problem:
            note = f"{problem.message} termchat keeps trying for as long as it is open."
            self.app.clear_notifications()  # they say the same, and would cover it
            await self.confirm("Not saved", note, "leave it for now")

    async def revert_changes(self, changes: "ReplyChanges") -> None:
        outcome = await changes.revert()
        self.screen.notify(str(outcome), severity="warning" if outcome.left else "information")

    async def copy_text(self, text: str, what: str) -> None:
        """Copy by OSC 52, which also works over SSH, and locally in case that is ignored."""
        self.app.copy_to_clipboard(valid_unicode(text))
        self.screen.notify(await in_thread(_copy_locally, text, what))

    def preview(self, file: Attachment) -> None:
        from termchat.ui.attachments.document_viewer import DocumentViewer
        from termchat.ui.attachments.preview import Preview

        self.app.push_screen(
            DocumentViewer(file) if isinstance(file, DocumentPart) else Preview(self.app, file)
        )


def _copy_locally(text: str, what: str) -> str:
    """Copy to tmux and the system's clipboard, and say no more about it than is known."""
    from termchat.media import clipboard

    in_tmux = tmux.load_buffer(text)
    # Over SSH, only a forwarded display leads to the clipboard that the user pastes from.
    elsewhere = os.environ.get("SSH_CONNECTION") and not os.environ.get("DISPLAY")
    if not elsewhere and clipboard.copy_text(text):
        return f"Copied {what}."
    if in_tmux:
        return f"Copied {what} to tmux's buffer. Its prefix key and ] paste it."
    return f"Asked the terminal to copy {what}. Not every terminal does that."
