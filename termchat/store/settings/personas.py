"""Keeps personas, each as a small TOML file that a person can write."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING
from termchat.core.text import did_you_mean, normal_key, one_line
from termchat.media.decoding import decode_text
from termchat.media.files import read_file
from termchat.media.paths import typed_path
from termchat.store.entry import Shape, listed
from termchat.store.toml_file import load_entry, to_toml
from termchat.system.files import write_atomically

_SUFFIX = ".toml"
_MENTION = re.compile(r"@(.+)")
_FILE_NAME = re.compile(r"""\S+|["'~./].*|.*\.\w+""")
"""Matches what is meant as a file even if there is none, unlike `@all of you: be brief.`"""
_LONGEST_SYSTEM_FILE = 10**6
_TOOLSET = re.compile(r"\w[\w-]{0,63}")
_NAME = re.compile(r'(?!\.)[^\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]{1,60}')


class _PersonaKeys(Shape):
    system: str | None = None
    model: str = ""
    think: bool | None = None
    tools: Any = None
    attach: Any = None
    sampling: Any = None


def system_prompt(typed: str) -> str:
    """Return the text of the file that `@FILE` names. Anything else is the prompt itself."""
    if not (mention := _MENTION.fullmatch(typed.strip())):
        return typed
    path = typed_path(mention[1], Path())
    if not (os.path.lexists(path) or _FILE_NAME.fullmatch(mention[1])):
        return typed
    return decode_text(read_file(path, "setting", _LONGEST_SYSTEM_FILE), str(path)).strip()


class PersonaLibrary:
    """Loads and saves the personas of a folder. Each is named as its file, in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> dict[str, Path]:
        """Return the files by name, in alphabetical order."""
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
            return load_persona(path)
        names = list(self.files())
        hint = (
            did_you_mean(name, names) or f" Yours are: {one_line(', '.join(names))}."
            if names
            else f" Save one in the app with /persona, or write one in {self.folder}."
        )
        raise TermchatError("config", f"There is no persona named {one_line(name, 60)}.{hint}")

    def save(self, persona: Persona) -> Persona:
        """Write a persona over any of the same name, and return it as it will load."""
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
            "attach": list(persona.attach) or None,
            "sampling": dict(persona.sampling) or None,
        }
        path = self.find(name) or self.folder / f"{name}{_SUFFIX}"
        write_atomically(path, to_toml(table))
        return load_persona(path)


def load_persona(path: Path) -> Persona:
    top = load_entry(path, "config")
    if misplaced := next((key for key in top.normalised() if key in SAMPLING), None):
        raise top.error(f"{misplaced} belongs under [sampling]. Move it there.")
    keys = top.parse(_PersonaKeys)
    sampling = top.child({} if keys.sampling is None else keys.sampling, "sampling")
    for key in map(normal_key, sampling.raw):
        if key in _PersonaKeys.__struct_fields__:
            raise top.error(f"{key} belongs above the line [sampling]. Move it there.")
    if (tools := toolset_names(keys.tools)) is None:
        raise top.wrong("tools", keys.tools, 'a list of toolset names, such as ["files", "git"]')
    if not all(isinstance(item, str) and item.strip() for item in listed(keys.attach)):
        raise top.wrong("attach", keys.attach, 'a list of paths, such as ["~/notes"]')
    attach = tuple(_absolute(item, path.parent) for item in listed(keys.attach))
    settings = (keys.model.strip(), keys.think, tools, sampling.settings(SAMPLING), attach)
    return Persona(path.stem, keys.system, *settings)


def _absolute(typed: str, folder: Path) -> str:
    """A relative path starts at the persona's folder, so it names the same files from anywhere."""
    is_address = typed.strip().lower().startswith(("http://", "https://"))
    return typed.strip() if is_address else str(folder / typed_path(typed, folder))


def toolset_names(raw: object) -> tuple[str, ...] | None:
    """Parse a list, or one text with commas. Return None if it holds anything but names."""
    if not all(isinstance(item, str) for item in listed(raw)):
        return None
    names = [name.strip() for item in listed(raw) for name in item.split(",") if name.strip()]
    return tuple(dict.fromkeys(names)) if all(map(_TOOLSET.fullmatch, names)) else None


def _bare(name: str) -> str:
    return re.sub(r"(?i)\.toml$", "", name.strip())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
