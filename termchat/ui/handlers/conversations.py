"""The actions on whole conversations."""

from pathlib import Path
from typing import TYPE_CHECKING

from termchat.ui.handlers.base import Handlers

if TYPE_CHECKING:
    from termchat.store.search import Hit


class Conversations(Handlers):
    def do_new(self) -> None:
        self.chat.open(None)

    def do_chats(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import ChatList

        def open_chosen(chosen: "tuple[Hit, str]") -> None:
            hit, searched = chosen
            self.chat.open(hit.summary.path)
            if searched:
                self.dialogue.show(hit.message_id)
                self.screen.call_next(self.screen.find, searched, hit.message_id)

        self.ask(ChatList(self.chat, typed), open_chosen)

    def do_find(self, typed: str = "") -> None:
        self.screen.call_next(self.screen.find, typed)

    def do_rename(self, title: str = "") -> None:
        current = self.dialogue.conversation.title
        self.ask_text(title, lambda text: self.chat.archive.rename(None, text), "Rename", current)

    def do_export(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import EXPORT_NOTE

        def write(name: str) -> None:
            self.screen.notify(f"Exported to {self.chat.archive.export(None, name)}.")

        self.ask_text(typed, write, "Export to", f"{self._stem}.md", EXPORT_NOTE)

    def do_save_as(self, typed: str = "") -> None:
        def move(name: str) -> None:
            self.screen.notify(f"The conversation now lives in {self.chat.archive.save_as(name)}.")

        problem = self.dialogue.session.problem
        note = (
            f"{problem.message} It is kept in memory, and termchat keeps trying." if problem else ""
        )
        suggestion = str(Path.home() / f"{self._stem}.toml")
        self.ask_text(typed, move, "Save elsewhere", suggestion, note)

    def do_quit(self) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        session, app = self.dialogue.session, self.screen.app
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
        return self.chat.path.stem if self.chat.path else "conversation"
