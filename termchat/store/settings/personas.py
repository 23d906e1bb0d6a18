"""Keeps personas, each as a small TOML file that a person can write."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING
from termchat.core.text import did_you_mean, normal_key, one_line
from termchat.store.entry import Entry, Shape
from termchat.store.sessions.persona_keys import toolset_names
from termchat.store.sessions.writer import to_toml
from termchat.store.toml_file import read_entry
from termchat.system.files import write_atomically

_SUFFIX = ".toml"
_NAME = re.compile(r'(?!\.)[^\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]{1,60}')


class _PersonaKeys(Shape):
    system: str | None = None
    model: str = ""
    think: bool | None = None
    tools: Any = None
    sampling: Any = None


class PersonaLibrary:
    """The folder `personas/`. A persona's name is its file's, in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> dict[str, Path]:
        """By name, in alphabetical order."""
        paths: list[Path] = []
        with suppress(OSError):
            paths = [p for p in self.folder.iterdir() if p.suffix.lower() == _SUFFIX]
        paths.sort(key=lambda path: _folded(path.stem))
        return {path.stem: path for path in paths if not path.name.startswith(".")}

    def find(self, name: str) -> Path | None:
        name, files = _bare(name), self.files()
        alike = (path for known, path in files.items() if _folded(known) == _folded(name))
        return files.get(name) or next(alike, None)

    def load(self, name: str) -> Persona:
        if path := self.find(name):
            return read_persona(path)
        names = list(self.files())
        way_out = (
            did_you_mean(name, names) or f" Yours are: {one_line(', '.join(names))}."
            if names
            else f" Save one in the app with /persona, or write one in {self.folder}."
        )
        raise TermchatError("config", f"There is no persona named {one_line(name, 60)}.{way_out}")

    def save(self, persona: Persona) -> Persona:
        """Write it, over any of the same name. Gives it as it will be read back."""
        name = _bare(persona.name)
        if not _NAME.fullmatch(name):
            raise TermchatError(
                "config",
                "A persona's name is also its file's. Give one of up to 60 characters, "
                'without / \\ : * ? " < > | or a dot at its start.',
            )
        table = {
            "system": persona.system,
            "model": persona.model or None,
            "think": persona.think,
            "tools": list(persona.tools) or None,
            "sampling": dict(persona.sampling) or None,
        }
        path = self.find(name) or self.folder / f"{name}{_SUFFIX}"
        write_atomically(path, to_toml(table))
        return read_persona(path)


def read_persona(path: Path) -> Persona:
    top = read_entry(path, "config")
    if misplaced := next((key for key in top.normalised() if key in SAMPLING), None):
        raise top.error(f"{misplaced} belongs under [sampling]. Move it there.")
    keys = top.read(_PersonaKeys)
    sampling = top.child({} if keys.sampling is None else keys.sampling, "sampling")
    for key in map(normal_key, sampling.raw):
        if key in _PersonaKeys.__struct_fields__:
            raise top.error(f"{key} belongs above the line [sampling]. Move it there.")
    tools = _checked_toolsets(top, keys.tools)
    model = keys.model.strip()
    return Persona(path.stem, keys.system, model, keys.think, tools, sampling.settings(SAMPLING))


def _checked_toolsets(entry: Entry, raw: object) -> tuple[str, ...]:
    if (names := toolset_names(raw)) is None:
        raise entry.wrong("tools", raw, 'a list of toolset names, such as ["files", "git"]')
    return names


def _bare(name: str) -> str:
    return re.sub(r"(?i)\.toml$", "", name.strip())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
