"""Choosing, saving and describing personas in the app."""

from dataclasses import dataclass, replace
from pathlib import Path

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING
from termchat.core.text import one_line
from termchat.store.settings.personas import PersonaLibrary, load_persona
from termchat.ui.chat.state.app import AppState
from termchat.ui.settings.state.editor import SettingsEditor


@dataclass(frozen=True)
class PersonaRow:
    """A persona's file, as the picker lists it."""

    name: str
    content: Persona | TermchatError


def persona_rows(library: PersonaLibrary) -> list[PersonaRow]:
    """List the personas. A broken file is listed with its problem, and hides no other."""
    rows = []
    for name, path in library.files().items():
        try:
            rows.append(PersonaRow(name, load_persona(path)))
        except TermchatError as error:
            rows.append(PersonaRow(name, error))
    return rows


def use_persona(state: AppState, persona: Persona) -> None:
    """Apply a persona. If its model cannot be had, that is an error, but the rest applies."""
    SettingsEditor(state).adopt(persona)
    state.chat.attacher.start(state.chat.session.documents.not_attached(persona.attach))
    if not persona.model:
        return
    try:
        name = state.resolver.resolve(persona.model).spec.name
    except TermchatError as error:
        problem = f"{persona.name} is in use, but not with its own model. {error.message}"
        raise TermchatError("model", problem) from error
    if name != state.status.model:
        state.use_model(persona.model)


async def save_persona(state: AppState, name: str) -> str:
    """Save the present settings, and return the name that their conversation then goes by."""
    session, library = state.chat.session, state.workspace.personas
    persona = replace(session.settings.as_persona(name), attach=_attached(state))
    saved = await state.runtime.writes.submit(lambda: library.save(persona))
    session.conversation.persona = saved.name
    session.saver.touch()
    return saved.name


def _attached(state: AppState) -> tuple[str, ...]:
    """List the paths that the user has attached, to the conversation or to its draft."""
    documents = state.chat.session.documents
    every = (*documents.attached, *state.chat.composer.draft.documents)
    paths = (each.origin for each in every if documents.is_own(each))
    return tuple(dict.fromkeys(path for path in paths if Path(path).is_absolute()))


def start_over(state: AppState) -> None:
    """Open a new conversation with the settings of this one, as after Ollama's `/clear`."""
    top, model = state.chat.conversation, state.status.model
    kept = Persona(top.persona, top.system, "", top.think, top.tools, dict(top.sampling))
    state.open(None)
    use_persona(state, replace(kept, model="" if model == state.status.model else model))


def persona_facts(persona: Persona) -> list[tuple[str, str]]:
    """List each thing that a persona sets, as a label and a value."""
    sampling = (f"{name} {SAMPLING[name].show(value)}" for name, value in persona.sampling.items())
    facts = {
        "Model": persona.model,
        "Sampling": ", ".join(one_line(setting, 60) for setting in sampling),
        "Thinking": {None: "", True: "on", False: "off"}[persona.think],
        "Tools": ", ".join(persona.tools),
        "Attaches": ", ".join(map(one_line, persona.attach)),
        "System": persona.system or "",
    }
    return [(label, value) for label, value in facts.items() if value]


def settings_facts(state: AppState) -> list[tuple[str, str]]:
    """List what is behind the next reply, for `/show`."""
    values, status = state.chat.session.settings, state.status
    sampling = {
        name: value
        for name, value in values.sampling.by_name.items()
        if SAMPLING[name].group == "Common" or value != SAMPLING[name].default
    }
    facts = persona_facts(replace(values.as_persona(""), sampling=sampling))
    if status.info and status.info.context:
        used = f"{status.context.used:,} of {status.info.context:,} tokens"
        facts.insert(1, ("Context", f"{used}, on {status.info.device}"))
    named = {"Persona": state.chat.conversation.persona, "Saved in": state.chat.saver.path}
    return [*facts, *((label, str(value)) for label, value in named.items() if value)]
