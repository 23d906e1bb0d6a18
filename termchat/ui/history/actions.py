"""The actions on whole conversations."""

from pathlib import Path

from termchat.core.text import counted, one_line
from termchat.store.sessions.labels import shown_tags
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action
from termchat.ui.history.state import SavedChats


class HistoryActions(ActionGroup):
    @action("New conversation", "ctrl+n", words="chat start")
    async def new(self) -> None:
        await self.confirm_leaving()
        self.state.open(None)

    @action(
        "Saved conversations, and search",
        "ctrl+r",
        argument="TEXT",
        aliases=("/history", "/sessions", "/resume", "/search"),
        words="open earlier recent old delete trash",
    )
    async def chats(self, typed: str) -> None:
        from termchat.ui.history.chat_list import ChatList

        hit = await self.ask(ChatList(self.state, self._saved, typed))
        await self.confirm_leaving()
        self.state.open(hit.summary.path)
        if hit.marks:
            await self.session.show(hit.message_id)
            words = [hit.snippet[start:end] for start, end in hit.marks]
            self.screen.call_next(self.screen.show_match, hit.message_id, words)

    @action("Back to the previous conversation", "f3")
    async def back(self) -> None:
        await self.confirm_leaving()
        self.state.open(self.state.chats.previous)

    @action("Rename this conversation", argument="TITLE", aliases=("/title",), words="chat name")
    async def rename(self, title: str) -> None:
        title = title or await self.ask_line("Rename", self.chat.conversation.title)
        await self._saved.rename(None, title)

    @action("Pin or unpin this conversation", words="star favourite favorite chat")
    async def pin(self) -> None:
        pinned = not self.chat.conversation.pinned
        await self._saved.pin(None, pinned)
        self.screen.notify("Pinned to the top of the list." if pinned else "Unpinned.", timeout=2)

    @action("Tag this conversation", argument="TAGS", words="label chat")
    async def tag(self, typed: str) -> None:
        """Tags after the command are added. The dialog can also take some away."""
        from termchat.ui.history.chat_list import TAGS_NOTE

        conversation = self.chat.conversation
        shown = () if typed else conversation.tags
        typed = typed or await self.ask_line("Tags", "".join(f"{t} " for t in shown), TAGS_NOTE)
        await self._saved.retag(None, shown, typed)
        now = shown_tags(conversation.tags)
        self.screen.notify(f"Tagged {now}." if now else "It has no tags.", timeout=2)

    @action(
        "Export to Markdown, HTML or JSON", argument="FILE", words="share print save download chat"
    )
    async def export(self, typed: str) -> None:
        from termchat.ui.history.chat_list import EXPORT_NOTE

        typed = typed or await self.ask_line("Export to", f"{self._stem}.md", EXPORT_NOTE)
        await self._saved.export(None, typed)

    @action("Save this conversation elsewhere", argument="FILE", words="move chat")
    async def save_as(self, typed: str) -> None:
        note = ""
        if problem := self.chat.saver.problem:
            note = f"{problem.message} It is kept in memory, and termchat keeps trying."
            self.app.clear_notifications()
        suggestion = str(Path.home() / f"{self._stem}.toml")
        await self._saved.save_as(typed or await self.ask_line("Save elsewhere", suggestion, note))

    async def offer_rescues(self) -> None:
        """Offer each conversation that an earlier run could only put in a rescue file."""
        for rescued in await self._saved.rescued():
            from termchat.ui.dialogs.prompts import ConfirmDialog

            title = one_line(rescued.conversation.title, 60)
            count = len(rescued.conversation.messages)
            note = (
                f"“{title}” ({counted(count, 'message')}) could not be saved to "
                f"{rescued.origin.name} last time, so it was kept in a rescue file. "
                "Esc leaves it for the next start."
            )
            dialog = ConfirmDialog("A conversation was rescued", note, "put it back and open it")
            if await self.app.push_screen_wait(dialog):
                await self._saved.put_back(rescued)

    @property
    def _saved(self) -> SavedChats:
        return SavedChats(self.state)

    @property
    def _stem(self) -> str:
        return self.chat.saver.path.stem if self.chat.saver.path else "conversation"
