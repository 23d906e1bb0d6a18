"""`/set NAME VALUE`, in termchat's words or in Ollama's."""

import re

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.parameters import parse_truth
from termchat.core.sampling import SAMPLING
from termchat.core.text import did_you_mean, normal_key, one_line
from termchat.core.thinking_dialects import EFFORTS
from termchat.store.settings.personas import system_prompt
from termchat.ui.chat.state.app import AppState
from termchat.ui.settings.state.editor import SettingsEditor

_SETTING = re.compile(r"(?is)(?:param(?:eter)?\b\s*)?([^\s=:]*)\s*[=:]?\s*(.*)")
_QUOTED = re.compile(r'(?s)"""(.*)"""|"([^"]*)"')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_OTHER_NAMES = {row.http: name for name, row in SAMPLING.items() if row.http} | {
    "temp": "temperature",
    "num_predict": "max_tokens",
    "num_ctx": "ctx",
    "num_gpu": "gpu_layers",
    "num_thread": "threads",
    "num_batch": "batch",
    "use_mmap": "mmap",
    "use_mlock": "mlock",
}
_SWITCHES = {"nothink": ("think", "off"), "noformat": ("schema", "default")}
_ALWAYS_SO = {
    "history": "Prompts are always kept, for the Up key.",
    "wordwrap": "Lines always wrap at words.",
    "verbose": "Each reply shows its tokens and speed.",
}
_ALWAYS_SO |= {f"no{name}": fact for name, fact in _ALWAYS_SO.items()}
_ALWAYS_SO["quiet"] = _ALWAYS_SO["verbose"]
_DEFAULT = ("default", "reset")


def run_set(state: AppState, text: str) -> str:
    """Change one setting. Return a sentence on how it stands now."""
    match = _SETTING.fullmatch(text.strip())
    assert match  # every part of the pattern may be empty
    name, value = normal_key(match[1]), match[2]
    name, value = _SWITCHES.get(name, (_OTHER_NAMES.get(name, name), value))
    if name == "format":
        if value.lower() != "json":
            raise TermchatError("setting", "The only format is json. /set noformat ends it.")
        name, value = "schema", '{"type": "object"}'
    if name in SAMPLING:
        return _set_sampling(state, name, value)
    if name in LOADING:
        return _set_load_option(state, name, value)
    if name == "system":
        return _set_system(state, value)
    if name == "think":
        return _set_think(state, value.lower())
    if name in _ALWAYS_SO:
        return f"{_ALWAYS_SO[name]} There is no switch for that."
    known = [*SAMPLING, *LOADING, *_OTHER_NAMES, *_SWITCHES, "system", "think", "format"]
    problem = f"There is no setting named {one_line(name, 40)}." if name else "Name a setting."
    way_out = did_you_mean(name, known) or " For example: /set temperature 0.2"
    raise TermchatError("setting", problem + way_out)


def _set_sampling(state: AppState, name: str, value: str) -> str:
    settings = SettingsEditor(state)
    if value.lower() in _DEFAULT:
        settings.set(name, None)
    elif value and name == "stop":
        words = (quoted or bare for quoted, bare in _WORD.findall(value))
        settings.set(name, [word.replace("\\n", "\n") for word in words])
    elif value:
        settings.set(name, _unquoted(value) if SAMPLING[name].numeric else value)
    shown = one_line(SAMPLING[name].show(getattr(settings.values.sampling, name)), 60) or "none"
    idle = " It has no effect under the other settings." * (name in settings.ineffective)
    return f"{name} is {'now ' * bool(value)}{shown}.{idle}"


def _set_load_option(state: AppState, name: str, value: str) -> str:
    model, row = state.model, LOADING[name]
    if model is None or model.resolved.entry is None:
        raise TermchatError("setting", f"{name} says how a local model loads. Choose one first.")
    if value:
        chosen = None if value.lower() in _DEFAULT else row.parse(_unquoted(value))
        state.resolver.remember_option(model.name, name, chosen)
        state.use_model(model.name)
    shown = row.show(getattr(state.resolver.options(model.name), name)) or "none"
    return f"{name} is {'now ' * bool(value)}{shown} for {model.name}."


def _set_system(state: AppState, value: str) -> str:
    if not value:
        raise TermchatError("setting", "Put the prompt after /set system, or use /system.")
    text = None if value.lower() in _DEFAULT else system_prompt(_unquoted(value))
    SettingsEditor(state).set_system(text)
    return (
        f"The system prompt is now: {one_line(SettingsEditor(state).values.system, 80) or 'none'}"
    )


def _set_think(state: AppState, value: str) -> str:
    think = True if value in ("", *EFFORTS) else parse_truth(value)
    if think is None and value not in ("auto", *_DEFAULT):
        raise TermchatError("setting", f"think must be on, off or auto, not {one_line(value, 40)}.")
    SettingsEditor(state).set_think(think)
    if value in EFFORTS:
        SettingsEditor(state).set("reasoning_effort", value)
        return f"Thinking is now on, with {value} effort where the model can be told."
    return f"Thinking is now {'up to the model' if think is None else 'on' if think else 'off'}."


def _unquoted(value: str) -> str:
    match = _QUOTED.fullmatch(value)
    return (match[1] or match[2] or "").strip() if match else value
