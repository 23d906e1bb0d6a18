"""The actions on the model."""

from termchat.core.errors import TermchatError
from termchat.runtime.models.overflow import why_no_larger_context
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action
from termchat.ui.updates import ContextOutgrown


class ModelActions(ActionGroup):
    @action(
        "Choose or download a model",
        "ctrl+l",
        argument="NAME",
        aliases=("/models", "/list", "/load", "/set model"),
        words="switch pull install gguf gpu remote ollama",
    )
    async def model(self, name: str) -> None:
        if not name:
            await self.pick()
            return
        try:
            self.state.use_model(name)
        except TermchatError:
            # Ollama's `/load` brings back what its `/save` kept, which here is a persona.
            if not self.state.workspace.personas.find(name):
                raise
            self.screen.perform("persona", name)

    @action("Unload the models, to free memory", words="ram eject")
    async def unload(self) -> None:
        await self.state.unload()
        if self.state.model and self.state.model.info:
            self.screen.notify("The model stays loaded: it is replying in another conversation.")
        else:
            self.screen.notify("The model's memory is free. Your next message loads it again.")

    @action("Enlarge the model's context", words="ctx window length size")
    def enlarge(self) -> None:
        if size := self.state.model and self.state.model.larger_context(0):
            self.state.enlarge_context(size)
            self.screen.notify(f"The context now holds {size:,} tokens.")
        else:
            self.screen.notify(why_no_larger_context(self.state.model))

    async def pick(self, reason: str = "", *, vision: bool = False) -> None:
        from termchat.ui.models.picker import ModelPicker

        if not isinstance(self.app.screen, ModelPicker):
            self.state.use_model(await self.ask(ModelPicker(self.state, reason, vision=vision)))

    async def offer_larger_context(self, outgrown: ContextOutgrown) -> None:
        problem = outgrown.error.message if outgrown.error else "The reply ran out of room."
        verb = f"enlarge it to {outgrown.size:,} and go on"
        await self.confirm("The context is full", problem, verb)
        await self.state.enlarge_and_go_on(outgrown)
