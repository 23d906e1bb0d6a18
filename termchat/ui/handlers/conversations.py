"""The actions on whole conversations."""

from pathlib import Path
from typing import TYPE_CHECKING

from termchat.store.labels import shown_tags
from termchat.ui.handlers.base import Handlers

if TYPE_CHECKING:
    from termchat.store.search import Hit


class ConversationHandlers(Handlers):
    def new(self) -> None:
        self.state.open(None)

    def back(self) -> None:
        self.state.open(self.state.chats.previous)

    def chats(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import ChatList

        def open_chosen(hit: "Hit") -> None:
            self.state.open(hit.summary.path)
            if hit.marks:
                self.chat.show(hit.message_id)
                words = [hit.snippet[start:end] for start, end in hit.marks]
                self.screen.call_next(self.screen.show_match, hit.message_id, words)

        self.ask(ChatList(self.state, self.screen.saved_chats, typed), open_chosen)

    def find(self, typed: str = "") -> None:
        self.screen.call_next(self.screen.find, typed)

    def rename(self, title: str = "") -> None:
        current = self.chat.conversation.title
        self.ask_text(
            title, lambda text: self.screen.saved_chats.rename(None, text), "Rename", current
        )

    def pin(self) -> None:
        pinned = not self.chat.conversation.pinned
        self.screen.saved_chats.pin(None, pinned)
        self.screen.notify("Pinned to the top of the list." if pinned else "Unpinned.", timeout=2)

    def tag(self, typed: str = "") -> None:
        """Tags after the command are added. The dialog can also take some away."""
        from termchat.ui.dialogs.chats import TAGS_NOTE

        tags = self.chat.conversation.tags

        def retag(text: str) -> None:
            self.screen.saved_chats.retag(None, () if typed else tags, text)
            now = shown_tags(self.chat.conversation.tags)
            self.screen.notify(f"Tagged {now}." if now else "It has no tags.", timeout=2)

        self.ask_text(typed, retag, "Tags", "".join(f"{tag} " for tag in tags), TAGS_NOTE)

    def export(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import EXPORT_NOTE

        def write(name: str) -> None:
            self.screen.notify(self.screen.saved_chats.export(None, name))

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

        savers, app = [chat.saver for chat in self.state.chats], self.screen.app
        for saver in savers:
            saver.flush()
        unsaved = next((saver for saver in savers if saver.problem), None)
        if not (unsaved and unsaved.problem):
            app.exit()
        elif not isinstance(app.screen, ConfirmDialog):
            way = "close this" if unsaved is self.chat.saver else "open it"
            question = f"{unsaved.problem.message} To keep it, {way} and use /save-as."
            self.ask(
                ConfirmDialog("Not saved", question, "quit, and lose it"), lambda _: app.exit()
            )

    @property
    def _stem(self) -> str:
        return self.state.chat.saver.path.stem if self.state.chat.saver.path else "conversation"
