"""The actions on the model."""

from termchat.chat.updates import ContextOutgrown
from termchat.ui.handlers.base import Handlers


class Models(Handlers):
    def do_model(self, name: str = "") -> None:
        if name:
            self.chat.use_model(name)
        else:
            self.pick()

    def do_unload(self) -> None:
        self.chat.unload()
        self.screen.notify("The model's memory is free. Your next message loads it again.")

    def do_enlarge(self) -> None:
        if size := self.chat.model.larger_context(0):
            self.chat.enlarge_context(size)
            self.screen.notify(f"The context now holds {size:,} tokens.")
        else:
            self.screen.notify("This needs a loaded local model, and room in it and in memory.")

    def do_sampling(self) -> None:
        self.screen.call_next(self.screen.toggle_sampling)

    def do_system(self, text: str = "") -> None:
        from termchat.ui.dialogs.prompts import TextDialog

        tuning = self.chat.tuning
        if text:
            tuning.set_system(text)
            self.screen.notify("The system prompt is set.", timeout=2)
        else:
            note = "Instructions that come before the conversation."
            self.ask(TextDialog("System prompt", tuning.system, note), tuning.set_system)

    def pick(self, reason: str = "", *, vision: bool = False) -> None:
        from termchat.ui.dialogs.models import ModelPicker

        if not isinstance(self.screen.app.screen, ModelPicker):
            self.ask(ModelPicker(self.chat, reason, vision=vision), self.chat.use_model)

    def offer_larger_context(self, outgrown: ContextOutgrown) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        problem = outgrown.error.message if outgrown.error else "The reply ran out of room."
        dialog = ConfirmDialog(
            "The context is full", problem, f"enlarge it to {outgrown.size:,} and go on"
        )
        self.ask(dialog, lambda _: self.chat.enlarge_and_go_on(outgrown))
