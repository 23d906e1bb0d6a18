"""The actions that have several replies written."""

from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action


class CompareActions(ActionGroup):
    @action("Write several replies, to pick from", argument="N TEXT")
    async def variants(self, typed: str) -> None:
        await self.state.variants(typed)

    @action("Ask several models, side by side", argument="MODELS")
    async def compare(self, typed: str) -> None:
        from termchat.ui.models.picker import ModelPicker

        if not typed:
            picker = ModelPicker(self.state, "Choose a model to answer the latest message too.")
            typed = f'"{await self.ask(picker)}"'
        await self.state.compare(typed)
