"""The actions on a conversation's settings as a whole."""

from typing import TYPE_CHECKING

from termchat.core.conversation import Persona
from termchat.ui.handlers.base import Handlers
from termchat.ui.state import personas

if TYPE_CHECKING:
    from termchat.ui.dialogs.personas import PersonaChoice

_NO_PERSONA = ("none", "off")


class SettingsHandlers(Handlers):
    def set(self, typed: str = "") -> None:
        from termchat.ui.state.set_command import run_set

        if typed:
            self.screen.notify(run_set(self.state, typed))
        else:
            self.screen.call_next(self.screen.show_sampling)

    def show(self) -> None:
        from termchat.ui.dialogs.personas import SettingsSummary

        self.screen.app.push_screen(SettingsSummary(personas.settings_facts(self.state)))

    def clear(self) -> None:
        self.leave(lambda: personas.start_over(self.state))

    def persona(self, name: str = "") -> None:
        from termchat.ui.dialogs.personas import PersonaPicker

        library = self.state.workspace.personas
        if not name:
            rows = personas.persona_rows(library)
            self.ask(PersonaPicker(rows, self.chat.conversation.persona), self._chosen)
        elif name.lower() in _NO_PERSONA and not library.find(name):
            self._use(Persona())
        else:
            self._use(library.load(name))

    def save_persona(self, typed: str = "") -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        def save(name: str) -> None:
            personas.save_persona(self.state, name)

        def save_unless_taken(name: str) -> None:
            if path := self.state.workspace.personas.find(name):
                question = f"There is a persona named {path.stem} already."
                dialog = ConfirmDialog("Replace the persona?", question, "replace it")
                self.ask(dialog, lambda _: save(name))
            else:
                save(name)

        note = "It keeps the system prompt, the model and the sampling."
        name = self.chat.conversation.persona
        self.ask_text(typed, save_unless_taken, "Save as a persona named", name, note)

    def _chosen(self, choice: "PersonaChoice") -> None:
        from termchat.ui.dialogs.personas import PersonaCommand

        if choice is PersonaCommand.SAVE:
            self.save_persona()
        elif choice is PersonaCommand.LEAVE:
            self._use(Persona())
        else:
            self._use(self.state.workspace.personas.load(choice.name))

    def _use(self, persona: Persona) -> None:
        personas.use_persona(self.state, persona)
        news = f"The persona is now {persona.name}." if persona.name else "No persona is in use."
        self.screen.notify(news, timeout=2)
