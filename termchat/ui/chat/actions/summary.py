"""The actions on the summary of a conversation's older turns."""

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action


class SummaryActions(ActionGroup):
    @action("Summarise the older turns", words="summarize shorten compress context")
    async def compact(self) -> None:
        await self.chat.compact()

    @action("Read or edit the summary")
    async def summary(self) -> None:
        from termchat.ui.dialogs.prompts import TextDialog

        message, note = self._summarised(), "The model reads this in place of the older messages."
        edited = await self.ask(TextDialog("Summary", message.summary, note))
        self.session.set_summary(message.id, edited)

    @action("Undo the summary")
    def uncompact(self) -> None:
        self.session.set_summary(self._summarised().id, "")
        self.screen.notify("The summary is gone. The model reads the messages again, if they fit.")

    def _summarised(self) -> Message:
        latest = (each for each in reversed(self.chat.conversation.branch()) if each.summary)
        if message := self.clicked or next(latest, None):
            return message
        raise TermchatError("session", "There is no summary. /compact writes one.")
