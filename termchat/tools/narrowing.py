"""Works out which paths and passages the file tools can succeed with, for a grammar to keep to."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse

from termchat.core.calls import arguments_of
from termchat.core.message import Message
from termchat.core.tools import FILES, Strings, ToolSpec
from termchat.media.files import is_folder
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.inventory import Inventory

PATH = re.compile(r"(?<![\w./~@+-])(?=[\w~@+-]*[./][\w./])[\w./~@+-]{1,300}(?<=\w)")
"""Matches a word that looks like a path."""
_WORD = re.compile(r"[\w./~@+-]{0,300}\w")
_QUOTED = re.compile(r"""(?<!\w)["'`“]([^"'`”\n]{1,300})["'`”]""")
_LATEST_CHARACTERS, _LONGEST_REQUEST = 20_000, 2000
_MOST_TEXTS, _LARGEST_TEXT = 4, 30_000


def narrowed(
    specs: Sequence[ToolSpec], folder: ConfinedFolder, messages: Sequence[Message]
) -> tuple[ToolSpec, ...]:
    """Hold paths to those that exist, and an edit's old text to the text of a file in view.

    What the user has typed is allowed too. Otherwise a request about a file or a passage that is
    missing or private would be turned into a change of another.
    """
    inventory = Inventory.of(folder)
    if not (inventory.complete and inventory.files):
        return tuple(specs)
    typed = [message.text for message in messages if message.role == "user"]
    request = "".join(typed[-1:])[:_LONGEST_REQUEST]
    there = {name: is_folder(folder.root / name) for name in _mentioned_and_there(messages, folder)}
    folders = [".", *inventory.folders, *inventory.unopened, *filter(there.get, there)]
    folders += [f"{name}/" for name in folders]
    existing = [*inventory.files, *filterfalse(there.get, there)]
    files = [*existing, *_typed_paths("\n".join(typed)[-_LATEST_CHARACTERS:], inventory)]
    texts = {name: folder.public_text(name) for name in _in_view(messages, inventory)}
    texts = {name: text for name, text in texts.items() if 0 < len(text.strip()) <= _LARGEST_TEXT}

    def any_of(paths: Sequence[str]) -> list[dict[str, Strings]]:
        return [{"path": _spelt(paths, inventory.unopened)}] if paths else []

    edits = any_of([name for name in files if name.removeprefix("./") not in texts])
    for name, text in texts.items():
        edits.append({"path": _spelt([name]), "old": Strings(within=f"{text}\n{request}")})
    cases = {
        f"{FILES}.list": any_of(folders),
        f"{FILES}.search": any_of(folders + existing),
        f"{FILES}.read": any_of(files),
        f"{FILES}.append": any_of(files),
        f"{FILES}.edit": edits,
    }
    return tuple(replace(spec, cases=tuple(cases.get(spec.name, ()))) for spec in specs)


def _mentioned_and_there(messages: Sequence[Message], folder: ConfinedFolder) -> list[str]:
    """List the paths that have come up and exist, such as a private file or a command's output."""
    parts = (text for m in messages for text in (m.text, *(c.arguments for c in m.tool_calls)))
    text = "\n".join(parts)[-_LATEST_CHARACTERS:]
    words = dict.fromkeys([*_WORD.findall(text), *_QUOTED.findall(text)])
    # On Windows, merely looking for //host/share would contact that host.
    return [w for w in words if not w.startswith(("/", "\\")) and os.path.lexists(folder.root / w)]


def _typed_paths(text: str, inventory: Inventory) -> list[str]:
    """List what the user may have meant as a path, unless it is only short for one that exists."""
    every = "".join(f"/{name}\n" for name in inventory.files)
    return [path for path in dict.fromkeys(PATH.findall(text)) if f"/{path}\n" not in every]


def _in_view(messages: Sequence[Message], inventory: Inventory) -> list[str]:
    """List the files that the model has most lately been shown or has called a tool on."""
    names: list[object] = []
    for message in messages:
        names += (passage.name for passage in message.previews)
        names += ((arguments_of(call) or {}).get("path") for call in message.tool_calls)
    files = (str(name).removeprefix("./") for name in reversed(names))
    return [name for name in dict.fromkeys(files) if name in inventory.files][:_MOST_TEXTS]


def _spelt(paths: Iterable[str], folders: Iterable[str] = ()) -> Strings:
    return Strings(
        exactly=tuple(lead + path for path in paths for lead in ("", "./")),
        starting=tuple(f"{lead}{folder}/" for folder in folders for lead in ("", "./")),
    )
