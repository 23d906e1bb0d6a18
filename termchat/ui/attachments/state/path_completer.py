"""Suggests paths for what is being typed after `@` or `/attach`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import common_prefix
from termchat.media.paths import split_glob, split_suffix
from termchat.runtime.tasks import Tasks, TaskSlot, in_thread
from termchat.system.folders import current_folder
from termchat.ui.attachments.state.browser import FolderEntry, interpret, read_folder
from termchat.ui.attachments.state.file_search import FileIndex

_MENTION = re.compile(r"(?<![^\s(])@([^\s@]*)$")
_LAST_WORD = re.compile(r"(?:\\ |\S)*$")
_ELSEWHERE = re.compile(r"[/~]|\.{1,2}[/\\]|[A-Za-z]:[/\\]")
_UNFINISHED_SUFFIX = re.compile(r":(?:t|te|tex)?$")
_LONGEST_PATH = 1000
_WHOLE_FOLDER = "all of this folder"


@dataclass(frozen=True)
class PathSuggestion:
    path: str
    """The path as it would be typed. A folder's ends in a slash."""
    replaces: str
    """The text before the cursor that it replaces, with the `@` of a mention."""
    note: str = ""

    @property
    def is_mention(self) -> bool:
        return self.replaces.startswith("@")


class PathCompleter:
    """Looks at the disk once for each mention, or each folder that is typed."""

    def __init__(self, tasks: Tasks, listed: Callable[[], object]) -> None:
        """`listed` is called when the files below the current folder have become known."""
        self.indexing, self._listed = TaskSlot(tasks), listed
        self._index: FileIndex | None = None
        self._listing: tuple[Path, list[FolderEntry]] | None = None
        self._dismissed = False

    def suggest(self, before_cursor: str, argument: str | None) -> list[PathSuggestion]:
        """`argument` is what follows `/attach`, if that is being typed."""
        mention = _MENTION.search(before_cursor[-_LONGEST_PATH:])
        if not (argument or mention):
            self._index, self._listing, self._dismissed = None, None, False
        elif argument and not self._dismissed and len(argument) < _LONGEST_PATH:
            return self._for_argument(argument)
        elif mention and not self._dismissed:
            return self._for_mention(mention[1])
        return []

    def dismiss(self) -> None:
        """Suggest nothing more for this word."""
        self._dismissed = True

    def _for_argument(self, argument: str) -> list[PathSuggestion]:
        """Complete all of it as one path, or else its last word as one of several."""
        if paths := self._completions(argument.strip("'\"").replace("\\ ", " ")):
            return [PathSuggestion(path, argument, note) for path, note in paths]
        word = "".join(_LAST_WORD.findall(argument))
        paths = self._completions(word.replace("\\ ", " ")) if word else []
        return [PathSuggestion(path.replace(" ", "\\ "), word, note) for path, note in paths]

    def _for_mention(self, typed: str) -> list[PathSuggestion]:
        suffix = split_suffix(Path(typed))[1]
        name = typed.rpartition(":")[0] if suffix else _UNFINISHED_SUFFIX.sub("", typed)
        if "*" in name and split_glob(Path(name)):
            found = [(name, "all that match")]
        elif _ELSEWHERE.match(name):
            found = self._completions(name)
        else:
            found = [(path, "") for path in self._below(name)]
        ending = suffix and f":{suffix}"
        return [PathSuggestion(path + ending, f"@{typed}", note) for path, note in found]

    def _below(self, name: str) -> list[str]:
        if not (self._index or self.indexing.running):
            self.indexing.start(self._index_files())
        return self._index.matching(name) if self._index else []

    async def _index_files(self) -> None:
        self._index = await in_thread(lambda: FileIndex(current_folder()))
        self._listed()

    def _completions(self, typed: str) -> list[tuple[str, str]]:
        """List the entries that start with `typed`, after the folder itself if it names one."""
        folder, start = interpret(typed, current_folder())
        if not self._listing or self._listing[0] != folder:
            self._listing = folder, []
            with suppress(TermchatError):
                self._listing = folder, read_folder(folder)
        above = typed.removesuffix(start) + "/" * (typed == "~")
        entries = [
            entry
            for entry in self._listing[1]
            if entry.name.casefold().startswith(start.casefold())
            and (start or not entry.name.startswith("."))
        ]
        entries.sort(key=lambda entry: entry.name != start)
        itself = [(above, _WHOLE_FOLDER)] if entries and not start else []
        return itself + [(above + entry.name + "/" * entry.folder, "") for entry in entries]


def completed(suggestions: list[PathSuggestion], index: int) -> str:
    """Return what Tab puts in: the chosen row, or else as much as all rows have in common."""
    if index:
        return suggestions[index].path
    others = [each.path for each in suggestions if each.note != _WHOLE_FOLDER]
    common = others[0][: common_prefix(min(others), max(others))]
    return common if len(common) > len(suggestions[0].replaces.removeprefix("@")) else others[0]
