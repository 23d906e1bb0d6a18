"""The actions on whole conversations."""

from pathlib import Path
from typing import TYPE_CHECKING

from termchat.ui.handlers.base import Handlers

if TYPE_CHECKING:
    from termchat.store.search import Hit


class ConversationHandlers(Handlers):
    def new(self) -> None:
        self.state.open(None)

    def chats(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import ChatList

        def open_chosen(chosen: "tuple[Hit, str]") -> None:
            hit, searched = chosen
            self.state.open(hit.summary.path)
            if searched:
                self.chat.show(hit.message_id)
                self.screen.call_next(self.screen.find, searched, hit.message_id)

        self.ask(ChatList(self.state, self.screen.saved_chats, typed), open_chosen)

    def find(self, typed: str = "") -> None:
        self.screen.call_next(self.screen.find, typed)

    def rename(self, title: str = "") -> None:
        current = self.chat.conversation.title
        self.ask_text(
            title, lambda text: self.screen.saved_chats.rename(None, text), "Rename", current
        )

    def export(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import EXPORT_NOTE

        def write(name: str) -> None:
            self.screen.notify(f"Exported to {self.screen.saved_chats.export(None, name)}.")

        self.ask_text(typed, write, "Export to", f"{self._stem}.md", EXPORT_NOTE)

    def save_as(self, typed: str = "") -> None:
        def move(name: str) -> None:
            self.screen.notify(
                f"The conversation now lives in {self.screen.saved_chats.save_as(name)}."
            )

        problem = self.chat.saver.problem
        note = (
            f"{problem.message} It is kept in memory, and termchat keeps trying." if problem else ""
        )
        suggestion = str(Path.home() / f"{self._stem}.toml")
        self.ask_text(typed, move, "Save elsewhere", suggestion, note)

    def quit(self) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        session, app = self.chat.saver, self.screen.app
        session.flush()
        if not session.problem:
            app.exit()
        elif not isinstance(app.screen, ConfirmDialog):
            question = f"{session.problem.message} To keep it, close this and use /save-as."
            self.ask(
                ConfirmDialog("Not saved", question, "quit, and lose it"), lambda _: app.exit()
            )

    @property
    def _stem(self) -> str:
        return self.state.chat.saver.path.stem if self.state.chat.saver.path else "conversation"
