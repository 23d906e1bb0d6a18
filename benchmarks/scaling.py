"""Checks that time and memory grow in proportion, at ten times a usual size."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.material import document, save_conversation
from benchmarks.measure import Result, alternate, column, isolated, peak_memory, sized
from termchat.core.message import ImagePart
from termchat.media.decoding import decode_text
from termchat.media.images import load_image
from termchat.store.sessions.file import SessionFile
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column
from tests.support.samples import disc, encoded

IN_PROPORTION = "<= 13"


def scaling() -> Iterator[Result]:
    cases = {
        ("Open and save a session", "10,000 messages"): (_write_session, _open_and_save),
        ("Read a UTF-16 document", "20 MB"): (_write_text, _read_text),
        ("Read a PNG", "48 megapixels"): (_write_image, _read_image),
    }
    for (work, subject), (write, read) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [write(Path(folder, f"{times}.file"), times) for times in (10, 1)]
            large, usual = alternate(3, *(isolated(cost, partial(read, path)) for path in paths))
        for index, unit in enumerate(("s", "MB")):
            figures = column(large, index), "a tenth of that", column(usual, index)
            yield Result(work, subject, *figures, unit, IN_PROPORTION)
    rows = sized(100, 2)
    long, short = alternate(5, isolated(_stream_table, 10 * rows), isolated(_stream_table, rows))
    yield Result("Stream a table", "1,000 rows", long, "a tenth of that", short, "s", IN_PROPORTION)


def _stream_table(rows: int) -> float:
    """CPU seconds to lay it out after every eight characters, which is about two tokens."""
    text = "| No. | Name | Value | Note |\n|--:|---|---|---|\n" + "".join(
        f"| {n} | **item {n}** | {n * n % 9973} | {'a few words ' * (n % 4)}|\n"
        for n in range(rows)
    )
    renderer = Renderer(Column(76))
    renderer.render("Load the *parser* first.")
    started = time.process_time()
    for end in range(0, len(text) + 8, 8):
        renderer.render(text[:end])
    return time.process_time() - started


def cost(work: Callable[[], object]) -> tuple[float, ...]:
    """Seconds, and the growth of the process's peak memory. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    before, started = peak_memory(), time.perf_counter()
    work()
    return time.perf_counter() - started, peak_memory() - before


def _write_session(path: Path, times: int) -> Path:
    return save_conversation(path, sized(1000, 2) * times)


def _open_and_save(path: Path) -> None:
    file = SessionFile(path)
    file.write(file.read())


def _write_text(path: Path, times: int) -> Path:
    path.write_text(document(sized(2400, 2)) * 10 * times, "utf-16")
    return path


def _read_text(path: Path) -> None:
    decode_text(path.read_bytes(), path.name)


def _write_image(path: Path, times: int) -> Path:
    side = math.isqrt(sized(4_800_000, 1000) * times)
    path.write_bytes(encoded(disc("red", (side, side))))
    return path


def _read_image(path: Path) -> None:
    load_image(ImagePart(path.name, path), 10**6)
