"""Feeds random and mangled input to the parsers that we wrote ourselves.

python -m tests.fuzzing SECONDS [NAME...]
"""

import gzip
import itertools
import json
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import DIALECTS as THINKING
from termchat.core.thinking_dialects import MARKERS
from termchat.engine.calls.dialects import DIALECTS as CALLING
from termchat.engine.calls.parser import CallParser
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.calls.writer import write_calls
from termchat.models.gguf.checks import USABLE, check_model
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from termchat.store.importing.importer import SessionImporter
from termchat.store.library.library import SessionLibrary
from termchat.system.cache import Cache
from termchat.system.folders import Folders
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column
from termchat.ui.maths.typesetting import display_maths, inline_maths
from tests.store.importing import exports
from tests.support.tiny import tiny_model, tiny_projector

_SLOWEST_S = 2
_TYPES = {"text": "string", "count": "integer", "more": "object", "rows": "array"}
_TOOLS = {"book": {"properties": {key: {"type": kind} for key, kind in _TYPES.items()}}}
_CALL = WrittenCall("book", {"text": 'a "b"', "count": 3, "more": {"k": None}, "rows": [1.5, True]})
_ODD_TEXT = [*"\"'\\{}[](),:=<>\n\0 é", "NaN", "1e999", "9" * 5000, "[" * 1500, "\\ud800", "-", "*"]
_FORMULAS = r"""
    x=\frac{-b\pm\sqrt[3]{b^2-4ac}}{2a} \left(\sum_{i=1}^{n}\int_0^\infty{f'}\right)^{\hat{y}}
    \begin{array}{c|c}1&2\\\hline3&\text{a}\end{array} \underbrace{a\over{b}}_{\mathbb{R}}
    \begin{cases}\binom{n}{k}&\not\in\\\overset{!}{=}\boxed{語}\end{cases}\operatorname{f}\limits
""".split()  # noqa: SIM905
_TEX = [*re.findall(r"\\[a-z]+|.", "".join(_FORMULAS)), "$", "$$", "{" * 300, "\\frac" * 200, "\n"]
_ODD_VALUES = [None, True, -1, 1e308, 10**30, "", "\ud800", "root", "../x", [], {}, [[]], [{}], [1]]
_ODD_BYTES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\1", b"\x09", b"\0\0\0\x80"]


def mangled(chance, text, pieces):
    """With a few stretches cut out, doubled or replaced."""
    for _ in range(chance.randint(0, 5)):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 3, 20])
        text = text[:start] + chance.choice([*pieces, text[start:end] * 2, text[:0]]) + text[end:]
    return text


def overwritten(chance, data, within):
    data = bytearray(data)
    for _ in range(chance.randint(1, 6)):
        patch, at = chance.choice([*_ODD_BYTES, chance.randbytes(1)]), chance.choice(within)
        data[at : at + len(patch)] = patch
    return data[: chance.randrange(len(data))] if chance.random() < 0.05 else data


def cut_up(chance, text):
    cuts = sorted(chance.choices(range(len(text) + 1), k=6))
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]


def calls(chance, _):
    dialect = chance.choice(list(CALLING.values()))
    whole = chance.choice(["", "<think>Hm.\n", "So:\n"]) + write_calls(dialect, [_CALL])
    text = mangled(chance, whole, [*_ODD_TEXT, *cut_up(chance, whole)])

    def read(pieces):
        parser = CallParser(ThinkingSplitter(), dialect, _TOOLS)
        parts = [*map(parser.feed, pieces), parser.flush()]
        found = json.dumps([call for part in parts for call in part.calls], allow_nan=False)
        return "".join(p.thinking for p in parts), "".join(p.text for p in parts), found

    assert read([text]) == read(cut_up(chance, text)), text


def thinking(chance, _):
    dialect, opened = chance.choice([None, *THINKING.values()]), chance.random() < 0.3
    pieces = [*MARKERS, *(dialect.markers * 9 if dialect else ()), *" \n<a", "<|message|>"]
    text = mangled(chance, "".join(chance.choices(pieces, k=6)), [*pieces, "x" * 190])

    def read(pieces):
        splitter = ThinkingSplitter(dialect, thinking=opened)
        return ["".join(side) for side in zip(*map(splitter.feed, pieces), splitter.flush())]  # noqa: B905

    assert read([text]) == read(cut_up(chance, text)), text


def maths(chance, _):
    source, width = mangled(chance, chance.choice(_FORMULAS), _TEX), chance.randint(2, 80)
    if line := inline_maths(source):
        assert "\n" not in line and display_maths(source, width), source
    rows = Renderer(Column(width)).render(chance.choice(["$${}$$", "So ${}$."]).format(source))
    assert all(span.text.isprintable() for row in rows for span in row.spans), source


@cache
def _models(folder):
    kinds = [("llama", {"experts": 2}), ("qwen35", {}), ("gemma4", {}), ("mamba", {})]
    files = [tiny_model(folder / "m.gguf", kind, **more).read_bytes() for kind, more in kinds]
    return [*files, tiny_projector(folder / "m.gguf", "gemma3").read_bytes()]


def headers(chance, folder):
    data = chance.choice(_models(folder))
    start = data.find(b"general.name") if b"general.name" in data else 0
    places = chance.choice([range(100), range(start, start + 2500)])
    (path := folder / "m.gguf").write_bytes(overwritten(chance, data, places))
    with suppress(TermchatError):
        header, _ = check_model(path, None, (*USABLE, "projector", "other"))
        needs, _ = fit.assess(header, header, LoadOptions(), FreeMemory(2**33, 2**29))
        assert needs.total >= header.size


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def imports(chance, folder):
    chats, source = chance.choice([exports.chatgpt, exports.claude])(), folder / "source"
    places = list(_places(chats))
    values = [*_ODD_VALUES, *(h[k] for h, k in places if isinstance(h[k], str))]
    for holder, key in chance.sample(places, chance.randint(0, 6)):
        holder[key] = chance.choice(chance.choice([values, _ODD_VALUES]))
    form = chance.choice(["zip", "zip", "broken zip", "broken JSON", "database"])
    data = exports.zipped(source, {"conversations.json": chats, **exports.GPT_FILES}).read_bytes()
    if form == "database":
        recorded = sorted(Path(exports.__file__).parent.glob("*.db.gz"))
        data = gzip.decompress(chance.choice(recorded).read_bytes())
    if form == "broken JSON":
        data = mangled(chance, json.dumps(chats), _ODD_TEXT).encode()
    elif form != "zip":
        data = overwritten(chance, data, [at for at, byte in enumerate(data) if byte])
    source.write_bytes(data)
    shutil.rmtree(sessions := folder / "sessions", ignore_errors=True)
    library = SessionLibrary(Folders.locate(sessions), Cache(None))
    with suppress(TermchatError):
        list((importer := SessionImporter(library)).run(source))
        list(importer.report.lines())
    assert not any(summary.problem for summary in library.summaries())


TARGETS = {each.__name__: each for each in (calls, thinking, maths, headers, imports)}


def fuzz(name: str, seconds: float, folder: Path) -> None:
    """Prints the first seed of each different failure."""
    deadline, found = time.monotonic() + seconds, {}
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        started = time.process_time()
        try:
            TARGETS[name](random.Random(seed), folder)
            assert time.process_time() - started < _SLOWEST_S, "too slow"
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            if found.setdefault((type(error), where.filename, where.lineno), seed) == seed:
                print(f"{name}, seed {seed}: {error!r:.300} at {where.filename}:{where.lineno}")
    print(f"{name}: {seed + 1:,} inputs, {len(found)} different failures", flush=True)


if __name__ == "__main__":
    for target in sys.argv[2:] or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            fuzz(target, float(sys.argv[1]), Path(scratch))
