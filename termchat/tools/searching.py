"""What `files.search` finds: the lines that have a text, or else the passages nearest to it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import filterfalse
from pathlib import Path

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.core.text import valid_unicode
from termchat.media.attachments import load_attachment
from termchat.media.extraction import Extractor
from termchat.media.file_texts import StampedFile, TextCache, in_runs, read_files
from termchat.media.files import MAX_ATTACHMENT_BYTES
from termchat.media.packs import as_folder
from termchat.media.sections import sections_of
from termchat.media.walking import walk
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.tool import CallContext, ToolError

_AROUND_MATCH = 100
_NEAREST = "No line has exactly that. These passages are nearest to it:"
_File = tuple[str, Sequence[Section]]


def matches(folder: ConfinedFolder, start: Path, text: str, context: CallContext) -> Iterator[str]:
    """Search one file, or else the files that attaching the folder `start` would read."""
    wanted, found = text.lower(), False
    searched: list[Sequence[Section]] = []
    size = 0
    for name, sections in _files(folder, start, context):
        lines = list(_lines(name, sections, wanted))
        found |= bool(lines)
        yield from lines
        size += sum(len(section.text) for section in sections)
        if sections and not found and size <= MAX_ATTACHMENT_BYTES:
            searched.append(sections)
    if searched and not found:
        nearest = context.find_passages(as_folder(folder.relative(start), searched), text)
        yield from [_NEAREST] * bool(nearest)
        yield from (f"{passage.label}:\n{passage.text}" for passage in nearest)


def _files(folder: ConfinedFolder, start: Path, context: CallContext) -> Iterator[_File]:
    def check(_share: float) -> None:
        if context.stopped:
            raise StoppedError

    if not start.is_dir():
        name = folder.relative(start)
        yield name, [section.named(name) for section in _sections(start)]
        return
    if folder.private_reason(start):
        raise ToolError("This folder is private, and is not searched. Name one of its files.")
    paths = (start / found.path for found in walk(start) if found.is_usable_file)
    # From the root, the walk has applied every rule. Further down, it may miss those above.
    allowed = filterfalse(folder.protects, paths) if start == folder.root else folder.public(paths)
    files = (StampedFile.of(valid_unicode(folder.relative(p)), p.as_posix()) for p in allowed)
    with closing(Extractor()) as extractor:
        for run in in_runs(files):
            texts = read_files(run, context.texts or TextCache(), extractor, check)
            yield from ((file.name, text.sections) for file, text in zip(run, texts, strict=True))


def _sections(file: Path) -> Sequence[Section]:
    with suppress(TermchatError):  # binary, too large or unreadable
        if isinstance(document := load_attachment(file)[0], DocumentPart):
            return sections_of(document)
    return ()


def _lines(name: str, sections: Sequence[Section], wanted: str) -> Iterator[str]:
    """Yield the file's name if that matches, and its lines as `files.read` numbers them."""
    if wanted in name.rpartition("/")[2].lower():
        yield name
    text = "\n\n".join(section.text for section in sections)
    for number, line in enumerate(text.split("\n") if wanted in text.lower() else (), 1):
        if (at := line.lower().find(wanted)) >= 0:
            near = line[max(at - _AROUND_MATCH, 0) : at + len(wanted) + _AROUND_MATCH]
            yield f"{name}:{number}: {near.strip()}"
