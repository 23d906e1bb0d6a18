"""The actions on whole conversations."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.text import counted, one_line
from termchat.store.sessions.labels import shown_tags
from termchat.ui.handlers.base import Handlers
from termchat.ui.state.rescues import put_back

if TYPE_CHECKING:
    from termchat.store.library.search import Hit
    from termchat.store.sessions.rescue import Rescued


class ConversationHandlers(Handlers):
    def new(self) -> None:
        self.leave(lambda: self.state.open(None))

    def back(self) -> None:
        self.leave(lambda: self.state.open(self.state.chats.previous))

    def chats(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import ChatList

        def open_chosen(hit: "Hit") -> None:
            self.state.open(hit.summary.path)
            if hit.marks:
                self.chat.show(hit.message_id)
                words = [hit.snippet[start:end] for start, end in hit.marks]
                self.screen.call_next(self.screen.show_match, hit.message_id, words)

        dialog = ChatList(self.state, self.screen.saved_chats, typed)
        self.ask(dialog, lambda hit: self.leave(lambda: open_chosen(hit)))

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
            self.screen.saved_chats.retag(None, () if typed else tags, text, report)

        def report() -> None:
            now = shown_tags(self.chat.conversation.tags)
            self.screen.notify(f"Tagged {now}." if now else "It has no tags.", timeout=2)

        self.ask_text(typed, retag, "Tags", "".join(f"{tag} " for tag in tags), TAGS_NOTE)

    def export(self, typed: str = "") -> None:
        from termchat.ui.dialogs.chats import EXPORT_NOTE

        write = partial(self.screen.saved_chats.export, None)
        self.ask_text(typed, write, "Export to", f"{self._stem}.md", EXPORT_NOTE)

    def save_as(self, typed: str = "") -> None:
        problem = self.chat.saver.problem
        note = (
            f"{problem.message} It is kept in memory, and termchat keeps trying." if problem else ""
        )
        if problem:
            self.screen.app.clear_notifications()
        suggestion = str(Path.home() / f"{self._stem}.toml")
        self.ask_text(typed, self.screen.saved_chats.save_as, "Save elsewhere", suggestion, note)

    def quit(self) -> None:
        self.state.chats.flush(self._quit_if_saved)

    def offer_rescue(self, rescued: "Rescued") -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        title, count = one_line(rescued.conversation.title, 60), len(rescued.conversation.messages)
        note = (
            f"“{title}” ({counted(count, 'message')}) could not be saved to {rescued.origin.name} "
            "last time, so it was kept in a rescue file. Esc leaves it for the next start."
        )
        dialog = ConfirmDialog("A conversation was rescued", note, "put it back and open it")
        self.ask(dialog, lambda _: put_back(self.state, rescued))

    def _quit_if_saved(self) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        app = self.screen.app
        chat = next((chat for chat in self.state.chats if chat.problem), None)
        if not (chat and chat.problem):
            app.exit()
        elif not isinstance(app.screen, ConfirmDialog):
            note, verb = chat.problem.message, "quit, and lose it"
            if not any(each.at_risk for each in self.state.chats):
                verb = "quit"
            elif chat.saver.problem:
                way = "close this" if chat is self.chat else "open it"
                note += f" To keep it, {way} and use /save-as."
            app.clear_notifications()
            self.ask(ConfirmDialog("Not saved", note, verb), lambda _: app.exit())

    @property
    def _stem(self) -> str:
        return self.state.chat.saver.path.stem if self.state.chat.saver.path else "conversation"
