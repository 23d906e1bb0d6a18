"""The persona picker, and the summary of the settings in force."""

from collections.abc import Sequence
from enum import Enum

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.ui.dialogs.base import Dialog, Picker
from termchat.ui.fuzzy import fuzzy
from termchat.ui.settings.state.personas import PersonaRow, persona_facts
from termchat.ui.text import Styled, fitted
from termchat.ui.widgets.label import Label

_LABEL_WIDTH = 10
_NAME_WIDTH = 18


class PersonaCommand(Enum):
    """The picker's rows that are no persona, each with what its preview says."""

    SAVE = (
        "Save the present settings as a persona…",
        "A persona keeps a system prompt with its model and sampling, under a name.",
    )
    LEAVE = ("Use no persona", "Goes back to the system prompt and sampling of the config.")


PersonaChoice = PersonaRow | PersonaCommand


class PersonaPicker(Picker[PersonaChoice, PersonaChoice]):
    DEFAULT_CLASSES = "menu"
    HINTS = (("↑↓", "move"), ("Enter", "choose"))

    def __init__(self, rows: Sequence[PersonaRow], current: str) -> None:
        super().__init__("Personas", "Type to filter")
        self._current = current
        self._choices: list[PersonaChoice] = [*rows, PersonaCommand.SAVE]
        self._choices += [PersonaCommand.LEAVE] if current else []
        self._details = Label(id="preview", classes="table")

    def content(self) -> ComposeResult:
        yield from super().content()
        yield self._details

    def describe(self, item: PersonaChoice, width: int) -> Sequence[Styled]:
        if isinstance(item, PersonaCommand):
            return [(item.value[0], "$primary")]
        style = "bold" if item.name == self._current else ""
        name, room = (fitted(item.name, _NAME_WIDTH) + "  ", style), width - _NAME_WIDTH - 2
        if isinstance(item.content, TermchatError):
            return [name, ("cannot be read", "$error")]
        return [name, (fitted(one_line(item.content.system or ""), room), "$muted")]

    def filter(self, typed: str) -> None:
        found = fuzzy(typed, self._choices, _name)
        names = [_name(choice) for choice in found]
        wanted = typed.strip() or self._current
        self.rows.show(found, names.index(wanted) if wanted in names else 0)

    def choose(self, item: PersonaChoice) -> None:
        self.finish(item)

    def on_row_list_moved(self) -> None:
        parts: list[Styled] = []
        match self.rows.current:
            case PersonaCommand() as command:
                parts = [(command.value[1], "$muted")]
            case PersonaRow(content=TermchatError() as error):
                parts = [(error.message, "$error")]
            case PersonaRow(content=persona) if not isinstance(persona, TermchatError):
                for label, value in persona_facts(persona):
                    parts += [(label.ljust(_LABEL_WIDTH), "$muted"), one_line(value), "\n"]
        self._details.set_class(len(parts) > 1, "table")
        self._details.show_text(*parts)


class SettingsSummary(Dialog[None]):
    """Lists labelled facts, each wrapped beside its label."""

    DEFAULT_CLASSES = "small"

    def __init__(self, facts: Sequence[tuple[str, str]]) -> None:
        super().__init__("This conversation's settings")
        self._facts = facts

    def content(self) -> ComposeResult:
        with VerticalScroll(id="facts"):
            for label, value in self._facts:
                with Horizontal():
                    yield Label((label.ljust(_LABEL_WIDTH), "$muted"), classes="lead")
                    yield Label(value.strip(), classes="value")


def _name(choice: PersonaChoice) -> str:
    return choice.value[0] if isinstance(choice, PersonaCommand) else choice.name
