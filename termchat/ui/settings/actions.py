"""The actions on a conversation's settings."""

from termchat.core.conversation import Persona
from termchat.runtime.tasks import in_thread
from termchat.store.settings.personas import system_prompt
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action
from termchat.ui.settings.state import personas
from termchat.ui.settings.state.editor import SettingsEditor

_NO_PERSONA = ("none", "off")


class SettingsActions(ActionGroup):
    @action(
        "Sampling panel",
        "ctrl+s",
        aliases=("/settings", "/parameters", "/params"),
        words="creativity randomness presets options preferences",
    )
    async def sampling(self, control: str = "") -> None:
        """Open the panel at a control. Without one, close it if it has the keyboard."""
        from termchat.ui.settings.sampling_panel import SamplingPanel

        panel = self.screen.side_panel
        if panel and panel.has_focus_within and not control:
            self.screen.close_panel()
            return
        if not isinstance(panel, SamplingPanel):
            await self.screen.mount_side_panel(panel := SamplingPanel(self.state))
        panel.enter(control or "temperature")
        self.screen.add_class("tuning")

    @action("Set the system prompt", argument="TEXT", words="instructions")
    async def system(self, text: str) -> None:
        from termchat.ui.dialogs.prompts import TextDialog

        settings = SettingsEditor(self.state)
        if text:
            settings.set_system(await in_thread(system_prompt, text))
            self.screen.notify("The system prompt is set.", timeout=2)
        else:
            note = "Instructions that come before the conversation."
            dialog = TextDialog("System prompt", settings.values.system, note)
            settings.set_system(await self.ask(dialog))

    @action("Change a setting", argument="NAME VALUE")
    async def set(self, typed: str) -> None:
        from termchat.ui.settings.state.set_command import run_set

        if typed:
            self.screen.notify(run_set(self.state, typed))
        else:
            await self.sampling("temperature")

    @action(
        "Show the settings in force",
        aliases=("/info", "/status", "/show info", "/show parameters", "/show system"),
    )
    def show(self) -> None:
        from termchat.ui.settings.persona_dialogs import SettingsSummary

        self.app.push_screen(SettingsSummary(personas.settings_facts(self.state)))

    @action("New conversation, same settings", aliases=("/reset",))
    async def clear(self) -> None:
        await self.confirm_leaving()
        personas.start_over(self.state)

    @action(
        "Choose a persona",
        argument="NAME",
        aliases=("/personas", "/role"),
        words="character profile assistant agent",
    )
    async def persona(self, name: str) -> None:
        from termchat.ui.settings.persona_dialogs import PersonaCommand, PersonaPicker

        library = self.state.workspace.personas
        if name:
            leaves = name.lower() in _NO_PERSONA and not library.find(name)
            persona = Persona() if leaves else library.load(name)
        else:
            rows = personas.persona_rows(library)
            choice = await self.ask(PersonaPicker(rows, self.chat.conversation.persona))
            if choice is PersonaCommand.SAVE:
                await self.save_persona("")
                return
            persona = Persona() if choice is PersonaCommand.LEAVE else library.load(choice.name)
        personas.use_persona(self.state, persona)
        news = f"The persona is now {persona.name}." if persona.name else "No persona is in use."
        self.screen.notify(news, timeout=2)

    @action("Save these settings as a persona", argument="NAME", aliases=("/save", "/persona save"))
    async def save_persona(self, name: str) -> None:
        current = self.chat.conversation.persona
        note = "It keeps the system prompt, the model, the sampling and what is attached."
        name = name or await self.ask_line("Save as a persona named", current, note)
        if path := self.state.workspace.personas.find(name):
            question = f"There is a persona named {path.stem} already."
            await self.confirm("Replace the persona?", question, "replace it")
        name = await personas.save_persona(self.state, name)
        self.screen.notify(f"Saved the persona {name}. /persona brings it back.")
