"""The actions on tools and their calls."""

from termchat.ui.handlers.base import Handlers


class ToolHandlers(Handlers):
    def tools(self) -> None:
        from termchat.ui.dialogs.tools import ToolsDialog

        self.screen.app.push_screen(ToolsDialog(self.state), lambda _: self.state.publish_status())

    def offer_approval(self) -> None:
        """Put the shown chat's open question, unless the user is busy with another dialog."""
        if (question := self.chat.tools.approval) and self.screen.app.screen is self.screen:
            from termchat.ui.dialogs.approval import ApprovalDialog

            main = self.screen
            dialog = ApprovalDialog(question, self.state, main.composer, main.keymap, main.perform)
            main.app.push_screen(dialog)
