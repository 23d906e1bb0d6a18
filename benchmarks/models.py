"""Measures reading headers, estimating memory and importing checkpoints.

Some imports are local, so that they do not count in the peak of a measured process.
"""

import math
import queue
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path

from benchmarks.measure import Result, alternate, isolated, peak_memory, sized
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.message import ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import Command, Event, Generate, Load, ReplyFinished, RequestFailed
from termchat.core.sampling import Sampling
from termchat.models.gguf.header import read_header
from termchat.models.gguf.parser import parse
from termchat.models.memory.fit import estimate
from termchat.runtime.pull import pull
from termchat.system.cache import Cache

_ROUNDS = 3
_CONTEXT = 4096
_MB = 10**6


def header() -> Iterator[Result]:
    from gguf import GGUFReader

    from tests.support.real_models import TEXT, real_model

    path = real_model(TEXT).path
    ours, theirs = alternate(
        _ROUNDS, partial(_milliseconds, read_header, path), partial(_milliseconds, GGUFReader, path)
    )
    yield Result(
        "Read a header", _short(TEXT), ours, "gguf.GGUFReader", theirs, "ms", ">= 20", inverse=True
    )


def fit() -> Iterator[Result]:
    from tests.support.real_models import LARGER_TEXT, TEXT, VISION, real_model

    options = LoadOptions(ctx=_CONTEXT, speculate=False)
    for repo in (TEXT, LARGER_TEXT, VISION):
        entry = real_model(repo)
        model = LocalModel(entry.name, entry.path, entry.mmproj, options)
        estimated = estimate(entry.header, entry.projector, options, _CONTEXT) / _MB
        peak = isolated(_peak_of, partial(_fill_context, model))()
        work = f"Estimate memory, {_CONTEXT:,}-token context"
        yield Result(work, _short(repo), [estimated], "measured peak", [peak], "MB", "0.85..1.15")


def import_memory() -> Iterator[Result]:
    """Downloads each checkpoint again, since a pull keeps none."""
    from tests.support.real_models import LARGER_TEXT, TEXT, VISION

    for repo in (TEXT, LARGER_TEXT, VISION):
        with tempfile.TemporaryDirectory() as folder:
            peak = isolated(_peak_of, partial(_pull, repo, Path(folder)))()
            files = [parse(path) for path in Path(folder).rglob("*.gguf")]
        largest = max(math.prod(tensor.shape) for file in files for tensor in file.tensors)
        limit = 3 * largest * 4 / _MB + 150
        peer = "3 × largest tensor + 150 MB"
        yield Result("Import's peak memory", _short(repo), [peak], peer, [limit], "MB", "<= 1")


def _short(repo: str) -> str:
    return repo.partition("/")[2].removesuffix("-Instruct")


def _milliseconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return (time.perf_counter() - start) * 1000


def _peak_of(work: Callable[[], None]) -> float:
    work()
    return peak_memory()


def _pull(repo: str, folder: Path) -> None:
    pull(repo, folder, lambda _: None)


def _fill_context(model: LocalModel) -> None:
    """Answer a question that takes most of the context, with a picture if the model sees."""
    from termchat.engine.thread import EngineThread

    files = (ImagePart("photo.png", _picture()),) if model.mmproj else ()
    text = "apple " * sized(_CONTEXT - 700, 10)
    sampling = Sampling(temperature=0, max_tokens=16, ignore_eos=True)
    commands: list[Command] = [
        Load(1, model),
        Generate(2, model, Prompt((Message.of("user", text, files),)), sampling),
    ]
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    with closing(EngineThread(events.put, Cache(None))) as engine:
        for command in commands:
            engine.submit(command)
        while not isinstance(event := events.get(), ReplyFinished):
            if isinstance(event, RequestFailed):
                raise RuntimeError(event.error.message)


def _picture() -> bytes:
    from PIL import Image

    data = BytesIO()
    Image.radial_gradient("L").resize((800, 600)).save(data, "PNG")
    return data.getvalue()
