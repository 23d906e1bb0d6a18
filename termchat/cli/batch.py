"""`termchat run --batch`: many questions, and a line of JSON for each."""

import io
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from termchat.cli.interrupts import run_until_interrupted
from termchat.cli.output import FAILED, as_json, has_failed, say, write
from termchat.cli.progress import ProgressPrinter
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.runtime import questions
from termchat.runtime.batch.batch import Batch
from termchat.runtime.batch.items import BatchItem, read_lines
from termchat.runtime.documents.attachments import Source
from termchat.runtime.events import Noticed, RuntimeEvent
from termchat.runtime.runtime import Runtime
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Workspace

_BUFFER = 2**16


def run_batch(
    workspace: Workspace, path: Path, prompt: str, attach: Sequence[Source], *, save: bool
) -> int:
    """`prompt` and `attach` go ahead of each line's own. Returns the exit status."""
    source = _open(path)
    items = _with_shared(read_lines(source), prompt, attach)
    runtime = Runtime(workspace, remember_model=True)
    runtime.observer = _say_notices

    async def answer_all() -> int:
        model = questions.required_model(runtime)
        await model.load()
        with ProgressPrinter(sys.stderr) as bar:
            report = _Report(bar, _count(source))
            await Batch(runtime, model, Overlay.of(workspace.flags), keep=save).run(items, report)
        return FAILED if report.failed else 0

    return run_until_interrupted(runtime, answer_all())


def _say_notices(event: RuntimeEvent) -> None:
    if isinstance(event, Noticed):
        say(event.message)


class _Report:
    """Prints each answer, and keeps the bar up to date."""

    def __init__(self, bar: ProgressPrinter, total: int) -> None:
        self._bar, self._total, self._started = bar, total, time.monotonic()
        self._done = self._tokens = self.failed = 0
        self._show()

    def __call__(self, id_: object, answer: Answer) -> None:
        with self._bar.hidden() if sys.stdout.isatty() else nullcontext():
            write(as_json(answer, id=id_) + "\n")
        self._done += 1
        self._tokens += answer.usage.completion_tokens
        self.failed += has_failed(answer)
        self._show()

    def _show(self) -> None:
        done, total = self._done, self._total and max(self._total, self._done)
        facts = [f"{done:,} of {total:,}" if total else f"{done:,} done"]
        if self.failed:
            facts.append(f"{self.failed:,} failed")
        if self._tokens:
            facts.append(f"{self._tokens / (time.monotonic() - self._started):,.0f} tok/s")
        figures = " · ".join(facts)
        self._bar.show("Answering", total and done / total, figures, f"Answering: {figures}")


def _open(path: Path) -> io.BufferedReader:
    """Open the batch for good, and not as `sys.stdin`: a thread may still wait on it at exit."""
    try:
        return io.BufferedReader(io.FileIO(0 if str(path) == "-" else path.expanduser()), _BUFFER)
    except OSError as error:
        problem = f"Cannot read {path}: {error.strerror}."
        raise TermchatError("setting", f"{problem} Give --batch a file, or - for stdin.") from error


def _count(source: io.BufferedReader) -> int:
    """Count the lines that are neither blank nor comments among JSON. A pipe counts as 0."""
    if not source.seekable():
        return 0
    start = source.tell()
    lines = iter(lambda: source.readline(2**20), b"")
    starts = Counter(line.strip(b" \t\r\n\0")[:1] for line in lines)
    source.seek(start)
    skipped = (b"", b"#", b"/") if starts[b"{"] else (b"",)
    return sum(count for first, count in starts.items() if first not in skipped)


def _with_shared(
    items: Iterator[BatchItem], prompt: str, attach: Sequence[Source]
) -> Iterator[BatchItem]:
    for item in items:
        text = "\n\n".join(filter(None, [prompt, item.prompt]))
        yield replace(item, prompt=text, attach=(*attach, *item.attach))
