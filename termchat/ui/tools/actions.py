"""The actions on tools and their calls."""

from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action


class ToolActions(ActionGroup):
    @action("Turn tools on or off")
    async def tools(self) -> None:
        from termchat.ui.tools.dialog import ToolsDialog

        await self.ask(ToolsDialog(self.session))

    def offer_approval(self) -> None:
        """Ask about the shown chat's waiting call, unless another dialog is open."""
        if (question := self.session.approval) and self.app.screen is self.screen:
            from termchat.ui.tools.approval import ApprovalDialog

            self.app.push_screen(ApprovalDialog(question, self.screen))
