"""The built-in `files` toolset."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from termchat.core.diffs import diff
from termchat.core.message import DocumentPart, ImagePart
from termchat.core.text import byte_size, counted, did_you_mean, unix_newlines
from termchat.core.tools import FILES
from termchat.media.attachments import load_attachment
from termchat.media.files import read_file
from termchat.media.sections import document_text
from termchat.system.files import write_in_place
from termchat.tools import editing, searching
from termchat.tools.confinement import MAX_TEXT_BYTES, ConfinedFolder, MissingPathError
from termchat.tools.functions import builtin_tool
from termchat.tools.inventory import Inventory
from termchat.tools.tool import CallContext, Review, Seen, ToolError, ToolOutput, Toolset

MAX_ENTRIES, MAX_MATCHES, USUAL_LINES = 500, 100, 200
_ROOM_FOR_NOTE = 50
_LISTED_AFTER_A_MISS = 600
_SHORT_TEXT = 1000
_Positive = Annotated[int, Meta(ge=1)]


def files_toolset(folder: ConfinedFolder) -> Toolset:
    files = FileTools(folder)
    reading = partial(builtin_tool, review=files.review_reading, only_reads=True)
    tools = (
        reading(f"{FILES}.list", files.entries),
        reading(f"{FILES}.read", files.read),
        reading(f"{FILES}.search", files.search),
        builtin_tool(f"{FILES}.write", files.write, partial(files.review, editing.replaced)),
        builtin_tool(f"{FILES}.append", files.append, partial(files.review, editing.appended)),
        builtin_tool(f"{FILES}.edit", files.edit, partial(files.review, editing.edited)),
    )
    return Toolset(FILES, f"in {folder.root}", tools)


class FileTools:
    """The tools of the `files` toolset. The model reads their docstrings, so those are short."""

    def __init__(self, folder: ConfinedFolder) -> None:
        self._folder = folder

    def entries(self, path: str = ".") -> str:
        """List the files in a folder of the user's working folder."""
        folder = self._folder.existing(path)
        entries = sorted(folder.iterdir()) if folder.is_dir() else [folder]
        first = entries[:MAX_ENTRIES]
        # A private folder is listed only with the user's approval, and then whole.
        shown = first if self._folder.private_reason(folder) else self._folder.public(first)
        lines = list(map(self._described, shown))
        if more := len(entries) - len(first):
            lines.append(f"[and {more:,} more]")
        if private := len(first) - len(shown):
            lines.append(f"[and {private:,} private]")
        return "\n".join(lines) or "The folder is empty."

    def read(
        self,
        context: CallContext,
        path: str,
        start_line: _Positive = 1,
        lines: _Positive = USUAL_LINES,
    ) -> object:
        """Read a text file, a document or an image."""
        file = self._folder.existing(path)
        if file.is_file() and not file.stat().st_size:
            return "The file is empty."
        parts = load_attachment(file)
        if images := [part for part in parts if isinstance(part, ImagePart)]:
            return ToolOutput(f"{path} is shown as {counted(len(images), 'image')}.", images)
        text = "\n".join(document_text(part) for part in parts if isinstance(part, DocumentPart))
        every, first = text.removesuffix("\n").split("\n"), start_line - 1
        if not first and len(text) <= _SHORT_TEXT:  # a small model guesses at a number of lines
            lines = len(every)
        if not (wanted := every[first : first + lines]):
            raise ToolError(f"{path} has only {counted(len(every), 'line')}.")
        sizes = accumulate(len(line.encode(errors="replace")) + 1 for line in wanted)
        last = first + sum(size <= context.room - _ROOM_FOR_NOTE for size in sizes)
        earlier, digest = context.seen.get(file), _digest(text)
        known = earlier.lines if earlier and earlier.digest == digest else 0
        if first <= known < last:
            context.seen[file] = Seen(digest, last, whole=last == len(every))
        shown = every[first:last] or wanted[:1]  # a line that is too long will be cut
        if len(shown) < len(every):
            shown.append(f"[lines {start_line} to {first + len(shown)} of {len(every)}]")
        return "\n".join(shown)

    def search(self, context: CallContext, text: str, path: str = ".") -> str:
        """Find the file names and the lines that contain some text, in any letter case."""
        if not text.strip():
            raise ToolError("Give some text to search for.")
        matches = searching.matches(self._folder, self._folder.existing(path), text, context)
        found = list(islice(matches, MAX_MATCHES + 1))
        if len(found) > MAX_MATCHES:
            found[-1] = "[There are more. Search for a longer text, or in one folder.]"
        if not found and self._folder.existing(path) != self._folder.root:
            return f"Nothing matches in {path}. In the whole folder:\n{self.search(context, text)}"
        return "\n".join(found) or "Nothing matches."

    def write(self, context: CallContext, path: str, content: str) -> str:
        """Create a new file. It can also replace all of a file that you have read.

        Args:
            path: The name of the file to create.
        """
        self._save(context, *self._plan(editing.replaced, context, path, content=content))
        return f"Wrote {counted(len(content.splitlines()), 'line')} to {path}."

    def edit(self, context: CallContext, path: str, old: str, new: str) -> str:
        """Change a file: replace, update or remove some of its text.

        Args:
            old: The line or text to replace, exactly as it is in the file now.
            new: The text to put in its place.
        """
        self._save(context, *self._plan(editing.edited, context, path, old=old, new=new))
        return f"Edited {path}."

    def append(self, context: CallContext, path: str, text: str) -> str:
        """Add a new line to the end of a file. It cannot change the lines that are there.

        Args:
            text: Only what is to be added.
        """
        self._save(context, *self._plan(editing.appended, context, path, text=text))
        return f"Added {counted(len(text.splitlines()), 'line')} to {path}."

    def review_reading(self, context: CallContext, path: str = ".", **_: object) -> Review:
        file = self._existing(path, context)
        if not (reason := self._private_reason(file, context)):
            return Review()
        name = self._folder.relative(file)
        caution = f"{name} is private ({reason}). The model would see it."
        return Review(caution=caution, way_out=f"To show it a file, attach it: -a {name}")

    def review(
        self, change: Callable[..., str], context: CallContext, path: str, **arguments: str
    ) -> Review:
        """Show a change under the name of the file that is really written, through any link."""
        name = self._folder.relative(file := self._folder.writable(path))
        if reason := self._private_reason(file, context):
            # Nothing is tried yet: even a failure would tell the model of what the file holds.
            return Review(caution=f"{name} is private ({reason}), so this cannot be reverted.")
        _, before, after = self._plan(change, context, path, **arguments)
        changes, caution = diff(before, after), ""
        if file.name.lower() == ".gitignore" and ("\n-" in changes or "\n+!" in changes):
            caution = f"This change to {name} may uncover private files."
        return Review(f"{name}{'' if file.exists() else ' (new file)'}\n{changes}", file, caution)

    def _private_reason(self, file: Path, context: CallContext) -> str:
        """A file that the model has made in this turn is no secret from it."""
        seen = context.seen.get(file)
        own = seen and seen.created and _knows(seen, self._text(file))
        return "" if own else self._folder.private_reason(file)

    def _plan(
        self, change: Callable[..., str], context: CallContext, path: str, **arguments: str
    ) -> tuple[Path, str, str]:
        """Return the file to write, with its text before and after."""
        if (file := self._folder.writable(path)).is_dir():
            raise ToolError(f"{path} is a folder, not a file. Give the file's own path.")
        before = self._text(self._existing(path, context) if change is editing.edited else file)
        try:
            after = change(before, **arguments)
        except editing.MissedError as miss:
            if not context.may_read or self._folder.private_reason(file):
                raise
            raise ToolError(f"{miss}\n{editing.nearest_lines(before, arguments['old'])}") from None
        if change is editing.replaced and not _may_replace(context, file, before, after):
            raise ToolError(
                f"{path} exists, and you have not read all of it, so it was not replaced. "
                "To change a part of it, use edit. To add to it, use append."
            )
        if change is editing.appended:
            _doubt_restating(context, file, before, arguments["text"])
        return file, before, after

    def _existing(self, path: str, context: CallContext) -> Path:
        """Answer a path that does not exist with those that are like it, or else with a listing."""
        try:
            return self._folder.existing(path)
        except MissingPathError as error:
            if not context.may_read:
                raise
            inventory = Inventory.of(self._folder)
            paths = (*inventory.files, *inventory.folders)
            hint = did_you_mean(path, paths, limit=3, partial=True)
            hint = hint or f" These do:\n{inventory.listing(_LISTED_AFTER_A_MISS) or '(no files)'}"
            raise ToolError(f"{error} To create it, use write.{hint}") from None

    def _save(self, context: CallContext, file: Path, before: str, after: str) -> None:
        seen = context.seen.get(file)
        created = not file.exists() or bool(seen and seen.created)
        try:
            write_in_place(file, after.encode(errors="replace"))
        except OSError as error:
            problem = f"{self._folder.relative(file)} was not written: {error.strerror}."
            raise ToolError(problem) from error
        if _knows(seen, before):
            context.seen[file] = Seen(_digest(after), after.count("\n") + 1, True, created)

    def _described(self, entry: Path) -> str:
        """Describe an entry, but tell nothing of what a link leads to outside the folder."""
        name = self._folder.relative(entry)
        with suppress(OSError):
            if self._folder.holds(entry):
                return (
                    f"{name}/" if entry.is_dir() else f"{name} ({byte_size(entry.stat().st_size)})"
                )
        return f"{name} (a link that cannot be followed)"

    def _text(self, file: Path) -> str:
        """Read a file exactly as stored, since it will be written back. A new file gives ""."""
        try:
            return read_file(file, limit=MAX_TEXT_BYTES).decode() if file.exists() else ""
        except UnicodeDecodeError:
            name = self._folder.relative(file)
            raise ToolError(f"{name} is not UTF-8 text, so it cannot be changed.") from None


def _may_replace(context: CallContext, file: Path, before: str, after: str) -> bool:
    """Whether the model has read the file, or was shown it and keeps most of its lines."""
    kept = _was_shown(context, before) and editing.keeps_most(before, after)
    return kept or _knows(context.known.get(file), before)


def _doubt_restating(context: CallContext, file: Path, before: str, text: str) -> None:
    """Refuse, once, to add lines that were copied from the file, as a model does for an edit."""
    in_view = _was_shown(context, before) or _knows(context.known.get(file), before)
    if in_view and text not in context.doubted and editing.restates(before, text):
        context.doubted.add(text)
        raise ToolError(
            "The file has this text already, so nothing was added. To change a line, use edit."
        )


def _was_shown(context: CallContext, text: str) -> bool:
    return unix_newlines(text.removeprefix("\ufeff")).rstrip("\n") in context.shown


def _knows(seen: Seen | None, text: str) -> bool:
    """Whether the model knows all of a file's text, which it does of one that is blank."""
    if not text.removeprefix("\ufeff").strip():
        return True
    return bool(seen and seen.whole and seen.digest == _digest(text))


def _digest(text: str) -> bytes:
    """Hash a file's text as the model is shown it."""
    shown = unix_newlines(text.removeprefix("\ufeff")).strip()
    return hashlib.sha256(shown.encode(errors="replace")).digest()
