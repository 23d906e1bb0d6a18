"""The actions on the model."""

from termchat.core.errors import TermchatError
from termchat.runtime.overflow import why_no_larger_context
from termchat.ui.actions import Action
from termchat.ui.handlers.base import Handlers
from termchat.ui.state.updates import ContextOutgrown


class ModelHandlers(Handlers):
    def model(self, name: str = "") -> None:
        if not name:
            self.pick()
            return
        try:
            self.state.use_model(name)
        except TermchatError:
            # Ollama's `/load` brings back what its `/save` kept, which here is a persona.
            if not self.state.workspace.personas.find(name):
                raise
            self.screen.perform(Action.PERSONA, name)

    def compare(self, typed: str = "") -> None:
        from termchat.ui.dialogs.models import ModelPicker

        if typed:
            self.state.compare(typed)
        else:
            picker = ModelPicker(self.state, "Choose a model to answer the latest message too.")
            self.ask(picker, lambda name: self.state.compare(f'"{name}"'))

    def unload(self) -> None:
        self.state.unload()
        if self.state.model and self.state.model.info:
            self.screen.notify("The model stays loaded: it is replying in another conversation.")
        else:
            self.screen.notify("The model's memory is free. Your next message loads it again.")

    def enlarge(self) -> None:
        if size := self.state.model and self.state.model.larger_context(0):
            self.state.enlarge_context(size)
            self.screen.notify(f"The context now holds {size:,} tokens.")
        else:
            self.screen.notify(why_no_larger_context(self.state.model))

    def sampling(self) -> None:
        self.screen.call_next(self.screen.toggle_sampling)

    def system(self, text: str = "") -> None:
        from termchat.ui.dialogs.prompts import TextDialog

        settings = self.chat.settings
        if text:
            settings.set_system(text)
            self.screen.notify("The system prompt is set.", timeout=2)
        else:
            note = "Instructions that come before the conversation."
            self.ask(TextDialog("System prompt", settings.values.system, note), settings.set_system)

    def pick(self, reason: str = "", *, vision: bool = False) -> None:
        from termchat.ui.dialogs.models import ModelPicker

        if not isinstance(self.screen.app.screen, ModelPicker):
            self.ask(ModelPicker(self.state, reason, vision=vision), self.state.use_model)

    def offer_larger_context(self, outgrown: ContextOutgrown) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        problem = outgrown.error.message if outgrown.error else "The reply ran out of room."
        dialog = ConfirmDialog(
            "The context is full", problem, f"enlarge it to {outgrown.size:,} and go on"
        )
        self.ask(dialog, lambda _: self.state.enlarge_and_go_on(outgrown))
