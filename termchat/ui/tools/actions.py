"""The actions on tools and their calls."""

from dataclasses import replace
from typing import TYPE_CHECKING

from termchat.core.calls import last_rounds
from termchat.core.errors import TermchatError
from termchat.core.text import counted, one_line
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action

if TYPE_CHECKING:
    from termchat.runtime.session.changes import ReplyChanges


class ToolActions(ActionGroup):
    @action(
        "Turn tools on or off", words="mcp servers shell files functions plugins agent permissions"
    )
    async def tools(self) -> None:
        from termchat.ui.tools.dialog import ToolsDialog

        await self.ask(ToolsDialog(self.session))

    @action("Show what the tools changed", scope="message", aliases=("/diff",))
    async def changes(self) -> None:
        from termchat.ui.tools.changes import ChangesDialog

        changes = await self._changes()
        title = f"{counted(len(changes.files), 'file')} changed"
        await self.ask(ChangesDialog(title, await changes.diff()))
        await self._confirm_revert(changes)

    @action("Revert what the tools changed", scope="message", words="undo restore rollback")
    async def revert(self) -> None:
        await self._confirm_revert(await self._changes())

    async def _changes(self) -> "ReplyChanges":
        """Find those of the reply that was pointed at, or else of the latest that has any."""
        from termchat.runtime.session.changes import ReplyChanges

        conversation = self.chat.conversation
        pointed = self.pointed_at
        replies = last_rounds(conversation.branch(pointed.id)) if pointed else None
        found = await ReplyChanges.of(self.session, replies or conversation.messages.values())
        if not found.records:
            raise TermchatError("session", "The tools have no changes on record here.")
        return found if pointed else replace(found, records=found.records[:1])

    async def _confirm_revert(self, changes: "ReplyChanges") -> None:
        note = f"{one_line(', '.join(changes.files))}\nAny that you have edited since will stay."
        await self.confirm(f"Revert {counted(len(changes.files), 'file')}?", note, "revert")
        await self.revert_changes(changes)

    def offer_approval(self) -> None:
        """Ask about the shown chat's waiting call, unless another dialog is open."""
        if (question := self.session.approval) and self.app.screen is self.screen:
            from termchat.ui.tools.approval import ApprovalDialog

            self.app.push_screen(ApprovalDialog(question, self.screen))
