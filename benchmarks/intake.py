"""Measures how soon a long PDF and a large folder are ready, and how the screen fares meanwhile."""

import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import termchat
from benchmarks.app import running, seconds_until, settle
from benchmarks.material import document
from benchmarks.measure import Result, alternate, column, isolated, require, sized
from benchmarks.scaling import IN_PROPORTION, cost
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.decoding import decode
from termchat.media.folders import MAX_FILES
from termchat.media.sections import sections_of
from termchat.retrieval.contents import cut_up
from termchat.retrieval.index import DocumentIndex
from termchat.retrieval.terms import TERM_PUNCTUATION
from termchat.runtime.documents.attachments import attach
from termchat.store.sessions.attachments import locate
from termchat.system.cache import Cache
from tests.support.samples import pdf, write_files
from tests.support.terminal import Terminal

_PAGES, _FILES = sized(500, 2), sized(2000, 5)
_LINES_A_PAGE, _FILE_BYTES = 45, 3000
_ROUNDS = 3


def intake() -> Iterator[Result]:
    cases = {
        f"{_PAGES}-page PDF": (_write_pdf, _pdf_text, "<= 2.2"),
        f"{_FILES:,}-file folder": (_write_folder, _folder_text, "<= 3.5"),
    }
    for subject, (write, bare, target) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            usual, large = (write(Path(folder, f"{times}x"), times) for times in (1, 10))
            reading, storing, ours = alternate(
                _ROUNDS,
                isolated(cost, partial(bare, usual)),
                isolated(_storing_s, bare, usual),
                isolated(_costs, usual),
            )
            tenfold, read = [isolated(_costs, large)()], column(reading, 0)
            ready = partial(Result, "Attached, with its text ready", subject, column(ours, 0))
            indexed = partial(Result, "Also indexed for passages", subject, column(ours, 1))
            yield ready("reading its text", read, "s", "<= 2")
            yield indexed("reading its text", read, "s")
            limit = [a + b for a, b in zip(read, column(storing, 0), strict=True)]
            yield indexed("that, and SQLite storing the same terms", limit, "s", target)
            for index, unit in ((1, "s"), (2, "MB")):
                figures = column(tenfold, index), "a tenth of that", column(ours, index)
                yield Result("Both, at ten times the size", subject, *figures, unit, IN_PROPORTION)
            yield _typing(large, f"ten times a {subject}")
    with tempfile.TemporaryDirectory() as folder:
        write_files(
            Path(folder), {f"{n % 100}/{n}.txt": "text" for n in range(sized(MAX_FILES + 1, 2))}
        )
        refusing, reading = alternate(
            1, *(isolated(cost, partial(work, Path(folder))) for work in (_refused, _folder_text))
        )
    figures = column(refusing, 0), "reading its text", column(reading, 0)
    yield Result("Refused", f"{MAX_FILES + 1:,} files", *figures, "s", "<= 1")


def _costs(path: Path) -> tuple[float, ...]:
    """Seconds until it is stored and its text is at hand, and until it is indexed; then memory."""
    attached: list[float] = []

    def work() -> None:
        [stored] = attach(path, Path(home))
        located = locate(Path(home), stored)
        assert isinstance(located, DocumentPart)
        sections_of(located)
        attached.append(time.perf_counter() - started)
        DocumentIndex(Cache(Path(home))).corpus([located], lambda _: None)

    with tempfile.TemporaryDirectory() as home:
        started = time.perf_counter()
        seconds, memory = cost(work)
    return attached[0], seconds, memory


def _storing_s(read: Callable[[Path], list[str]], path: Path) -> tuple[float, ...]:
    """The limit of indexing: what FTS5 takes over terms that have been worked out already."""
    rows = [(each.terms,) for each in cut_up([Section("", "", text) for text in read(path)])]
    tokenizer = f"ascii tokenchars '{TERM_PUNCTUATION}'"
    with tempfile.TemporaryDirectory() as home, closing(sqlite3.connect(f"{home}/bare")) as bare:
        started = time.perf_counter()
        bare.execute(f"CREATE VIRTUAL TABLE t USING fts5(w, content='', tokenize=\"{tokenizer}\")")
        bare.executemany("INSERT INTO t VALUES (?)", rows)
        bare.commit()
        return (time.perf_counter() - started,)


def _refused(folder: Path) -> None:
    with suppress(TermchatError):
        attach(folder, None)
        require(False, "The folder was taken.")


def _typing(path: Path, subject: str) -> Result:
    """How long a key takes to show in the real app, for as long as the progress bar is there."""
    with running() as term:
        settle(term)
        letters = cycle(map(chr, range(0x430, 0x450)))  # none of these is on the screen otherwise
        term.type(f"/attach {path}\r")
        term.wait_for(r"attaching .*[█░] \d+%|passages")
        waits = [1000 * _echo(term, letters)]
        while "attaching" in term.screen:
            waits.append(1000 * _echo(term, letters))
            term.idle(0.05)
        term.wait_for("passages")
        term.idle(sized(1, 0))
        idle = [1000 * _echo(term, letters) for _ in range(10)]
    work = f"A key shows while attaching (slowest of {len(waits)}: {max(waits):.0f} ms)"
    during, after = statistics.median(waits), statistics.median(idle)
    return Result(work, subject, [during], "afterwards", [after], "ms")


def _echo(term: Terminal, letters: Iterator[str]) -> float:
    letter = next(letters)
    return seconds_until(term, f"\x7f{letter}", letter)


def _pdf_text(path: Path) -> list[str]:
    import pypdfium2

    return [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(path)]


def _folder_text(root: Path) -> list[str]:
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return [decode(path.read_bytes()).text for path in paths]


def _write_pdf(path: Path, times: int) -> Path:
    sentences = iter(document(2 * _LINES_A_PAGE * _PAGES * times).split(". "))
    lines = (f"{first}. {next(sentences)}." for first in sentences)
    path.write_bytes(pdf(*("\n".join(islice(lines, _LINES_A_PAGE)) for _ in range(_PAGES * times))))
    return path


def _write_folder(root: Path, times: int) -> Path:
    """Of termchat's own source, with usual rules of what to ignore. No two files are alike."""
    sources = sorted(Path(termchat.__path__[0]).rglob("*.py"))
    texts = cycle([path.read_text("utf-8")[:_FILE_BYTES] for path in sources])
    names = (f"part{n // 400}/{n // 20}/{n}.py" for n in range(_FILES * times))
    files = {name: f"# {name}\n{next(texts)}" for name in names}
    ignored = (Path(termchat.__path__[0]).parent / ".gitignore").read_text()
    write_files(root, {**files, ".gitignore": ignored})
    return root
