"""The built-in `files` toolset."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, ImagePart
from termchat.core.text import byte_size, common_prefix, counted, unix_newlines
from termchat.core.tools import FILES
from termchat.media.attachments import load_attachment
from termchat.media.decoding import decode_text
from termchat.media.files import read_file
from termchat.media.sections import document_text
from termchat.media.walking import walk
from termchat.system.files import write_atomically
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.functions import builtin_tool
from termchat.tools.tool import StopSignal, ToolError, ToolOutput, Toolset

MAX_TEXT_BYTES = 2 * 10**6
"""The size of the largest file that is searched or changed."""
MAX_ENTRIES, MAX_MATCHES, USUAL_LINES = 500, 100, 200
_AROUND_MATCH = 100
_MOST_LINES_COMPARED = 5000
_Positive = Annotated[int, Meta(ge=1)]


def files_toolset(root: Path, protected: Sequence[Path]) -> Toolset:
    files = FileTools(ConfinedFolder(root, protected))
    tools = (
        builtin_tool(f"{FILES}.list", files.entries),
        builtin_tool(f"{FILES}.read", files.read),
        builtin_tool(f"{FILES}.search", files.search),
        builtin_tool(f"{FILES}.write", files.write, files.write_diff),
        builtin_tool(f"{FILES}.edit", files.edit, files.edit_diff),
    )
    return Toolset(FILES, f"in {root}", tools)


class FileTools:
    """The tools of the `files` toolset. The model reads their docstrings, so those are short."""

    def __init__(self, folder: ConfinedFolder) -> None:
        self._folder = folder

    def entries(self, path: str = ".") -> str:
        """List the files in a folder of the user's working folder."""
        folder = self._folder.existing(path)
        entries = sorted(folder.iterdir()) if folder.is_dir() else [folder]
        lines = [self._described(entry) for entry in entries[:MAX_ENTRIES]]
        if more := len(entries) - len(lines):
            lines.append(f"[and {more:,} more]")
        return "\n".join(lines) or "The folder is empty."

    def read(self, path: str, start_line: _Positive = 1, lines: _Positive = USUAL_LINES) -> object:
        """Read a text file, a document or an image."""
        file = self._folder.existing(path)
        if file.is_file() and not file.stat().st_size:
            return "The file is empty."
        parts = load_attachment(file)
        if images := [part for part in parts if isinstance(part, ImagePart)]:
            return ToolOutput(f"{path} is shown as {counted(len(images), 'image')}.", images)
        text = "\n".join(document_text(part) for part in parts if isinstance(part, DocumentPart))
        every = text.removesuffix("\n").split("\n")
        shown = every[start_line - 1 : start_line - 1 + lines]
        if not shown:
            raise ToolError(f"{path} has only {counted(len(every), 'line')}.")
        if len(shown) < len(every):
            shown.append(f"[lines {start_line} to {start_line + len(shown) - 1} of {len(every)}]")
        return "\n".join(shown)

    def search(self, text: str, stop: StopSignal, path: str = ".") -> str:
        """Find the file names and the lines that contain some text, in any letter case."""
        if not text.strip():
            raise ToolError("Give some text to search for.")
        matches = self._matches(text.lower(), self._folder.existing(path), stop)
        found = list(islice(matches, MAX_MATCHES + 1))
        if len(found) > MAX_MATCHES:
            found[-1] = "[There are more. Search for a longer text, or in one folder.]"
        return "\n".join(found) or "Nothing matches."

    def write(self, path: str, content: str) -> str:
        """Create a text file, or replace all of its content."""
        file = self._folder.writable(path)
        _save(file, _with_line_ends_of(self._text(file), content))
        return f"Wrote {counted(len(content.splitlines()), 'line')} to {path}."

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace one passage of a text file. `old` must occur in it exactly once."""
        file = self._folder.writable(path)
        _save(file, _edited(self._text(self._folder.existing(path)), old, new))
        return f"Edited {path}."

    def write_diff(self, path: str, content: str) -> str:
        file = self._folder.writable(path)
        before = self._text(file)
        return self._diff(file, before, _with_line_ends_of(before, content))

    def edit_diff(self, path: str, old: str, new: str) -> str:
        file = self._folder.writable(path)
        before = self._text(self._folder.existing(path))
        return self._diff(file, before, _edited(before, old, new))

    def _described(self, entry: Path) -> str:
        """Describe an entry, but tell nothing of what a link leads to outside the folder."""
        name = self._folder.relative(entry)
        with suppress(OSError):
            if self._folder.holds(entry):
                return (
                    f"{name}/" if entry.is_dir() else f"{name} ({byte_size(entry.stat().st_size)})"
                )
        return f"{name} (a link that cannot be followed)"

    def _matches(self, wanted: str, start: Path, stop: StopSignal) -> Iterator[str]:
        for file in _files_under(start, stop):
            if not self._folder.holds(file):
                continue
            name = self._folder.relative(file)
            if wanted in file.name.lower():
                yield name
            with suppress(TermchatError):  # binary, too large or unreadable
                text = decode_text(read_file(file, limit=MAX_TEXT_BYTES), name)
                for number, line in enumerate(text.split("\n"), 1):
                    if (at := line.lower().find(wanted)) >= 0:
                        near = line[max(at - _AROUND_MATCH, 0) : at + len(wanted) + _AROUND_MATCH]
                        yield f"{name}:{number}: {near.strip()}"

    def _text(self, file: Path) -> str:
        """Read a file exactly as stored, since it will be written back. A new file gives ""."""
        try:
            return read_file(file, limit=MAX_TEXT_BYTES).decode() if file.exists() else ""
        except UnicodeDecodeError:
            name = self._folder.relative(file)
            raise ToolError(f"{name} is not UTF-8 text, so it cannot be changed.") from None

    def _diff(self, file: Path, before: str, after: str) -> str:
        """Show a change under the name of the file that is really written, through any link."""
        old, new = (unix_newlines(text).splitlines() for text in (before, after))
        changes = "\n".join(_hunks(old, new)) or "(no line changes)"
        return f"{self._folder.relative(file)}{'' if file.exists() else ' (new file)'}\n{changes}"


def _files_under(start: Path, stop: StopSignal) -> Iterator[Path]:
    """Yield the files that attaching `start` would look at, until told to stop."""
    if not start.is_dir():
        yield start
    for found in walk(start):
        if stop.stopped:
            return
        if found.is_usable_file:
            yield start / found.path


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield a diff. difflib is quadratic, so it gets only the lines near and between changes."""
    start = max(common_prefix(old, new) - 3, 0)
    end = max(common_prefix(old[start:][::-1], new[start:][::-1]) - 3, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: list[list[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) + len(new) <= _MOST_LINES_COMPARED:
        groups = [
            list(group) for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()
        ]
    for group in groups:
        yield f"@ line {start + group[0][1] + 1}"
        for kind, old_start, old_end, new_start, new_end in group:
            yield from (
                f"{' ' if kind == 'equal' else '-'}{line}" for line in old[old_start:old_end]
            )
            yield from (f"+{line}" for line in new[new_start:new_end] if kind != "equal")


def _edited(text: str, old: str, new: str) -> str:
    """Replace `old` with `new`. The model saw Unix line ends, whichever the file has."""
    old = _with_line_ends_of(text, old)
    first = text.find(old)
    if first < 0 or not old:
        raise ToolError("The old text is not in the file. Read the file, and copy it exactly.")
    if text.find(old, first + 1) >= 0:
        raise ToolError("The old text occurs more than once. Include more of what is around it.")
    return text.replace(old, _with_line_ends_of(text, new))


def _with_line_ends_of(original: str, text: str) -> str:
    mostly_crlf = original.count("\r\n") * 2 > original.count("\n")
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if mostly_crlf else text


def _save(file: Path, text: str) -> None:
    data = text.encode(errors="replace")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()  # so that a new file gets the usual permissions
    mode = file.stat().st_mode
    write_atomically(file, data)
    file.chmod(mode)
