"""Reads the questions of a batch, from JSON Lines, plain lines or a program's values."""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.parameters import Value, parse_truth
from termchat.core.sampling import SAMPLING
from termchat.core.text import normal_key, valid_unicode
from termchat.media.decoding import text_stream
from termchat.media.web import WebAddress, path_or_address

LONGEST_LINE = 20_000_000
_COMMENT = re.compile(r"\s*(?:#|//|/\*.*\*/\s*$)")
_JSON = re.compile(r'\s*(?:\{|(?:#|//)\s*\{\s*")')
"""Matches a line of JSON, even one that is commented out."""
_MOST_OPENING_LINES = 1000
_NOT_LINES = re.compile(r"[\[{]$|\[\s*\{")
_FENCE = re.compile(r"```\w*")  # as around lines that were copied from a chat
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class BatchItem:
    """One question of a batch, or the `error` that stands in its place."""

    id: object
    prompt: str = ""
    system: str | None = None
    think: bool | None = None
    attach: tuple[Path | WebAddress | Attachment, ...] = ()
    sampling: dict[str, Value] = field(default_factory=dict)
    error: TermchatError | None = None


def read_item(given: object, number: int, place: str) -> BatchItem:
    """Make an item of a prompt or a mapping. `number` is its id, unless it has one of its own."""
    if isinstance(given, str):
        return BatchItem(number, given)
    if not isinstance(given, Mapping):
        return _refused(number, place, "Give a prompt, or an object with a prompt.")
    fields = {normal_key(str(key)): value for key, value in given.items() if value is not None}
    id_ = fields.pop("id", number)
    if isinstance(id_, float) and not math.isfinite(id_):  # which no JSON can hold
        return _refused(number, place, "id must be text or a finite number.")
    try:
        return _validated(id_, fields)
    except TermchatError as error:
        return _refused(id_, place, error.message)


def read_lines(source: io.BufferedReader) -> Iterator[BatchItem]:
    """Make an item of each line that is not blank. A line that starts with `{` is JSON."""
    first = True
    for number, line in _without_comments(_lines(text_stream(source))):
        place, text = f"Line {number}", line.strip()
        if len(line) > LONGEST_LINE:
            yield _refused(
                number, place, f"It has over {LONGEST_LINE:,} characters. Attach a file."
            )
        elif first and _NOT_LINES.match(text):
            problem = "The batch is one JSON document. Write each object on a line of its own"
            raise TermchatError("setting", f"{problem}, as jq -c '.[]' does.")
        elif _UNDECODED.search(text):
            yield _refused(number, place, "It is not UTF-8. Save the file as UTF-8.")
        elif text.startswith("{"):
            yield _from_json(text, number, place)
        elif text and not _FENCE.fullmatch(text):
            yield BatchItem(number, text)
        first = first and not text


def _without_comments(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Number the lines, and skip the comments among JSON. Among plain lines they are prompts."""
    numbered, opening = enumerate(lines, 1), list[tuple[int, str]]()
    for number, line in islice(numbered, _MOST_OPENING_LINES):
        opening.append((number, line))
        if _JSON.match(line) or (line.strip() and not (_COMMENT.match(line) or _FENCE.match(line))):
            break
    among_json = bool(opening and _JSON.match(opening[-1][1]))
    for number, line in chain(opening, numbered):
        among_json = among_json or bool(_JSON.match(line))
        if not (among_json and _COMMENT.match(line)):
            yield number, line


def _lines(stream: io.TextIOWrapper) -> Iterator[str]:
    """Yield the lines, keeping only the start of one that is too long."""
    while True:
        try:
            line = rest = stream.readline(LONGEST_LINE + 1)
            while rest and not rest.endswith("\n") and len(line) > LONGEST_LINE:
                rest = stream.readline(LONGEST_LINE)
        except (OSError, UnicodeError) as error:
            raise TermchatError("setting", f"The batch cannot be read on: {error}.") from error
        if not line:
            return
        yield line.lstrip("\ufeff").removesuffix("\x1a")


def _from_json(text: str, number: int, place: str) -> BatchItem:
    try:
        return read_item(json.loads(text, strict=False), number, place)
    except json.JSONDecodeError as error:
        return _refused(number, place, f"It is not valid JSON: {error.msg}, column {error.colno}.")
    except (ValueError, RecursionError):
        return _refused(number, place, "Its JSON nests too deeply, or has too long a number.")


def _validated(id_: object, fields: dict[str, Any]) -> BatchItem:
    prompt, system = fields.pop("prompt", None), fields.pop("system", None)
    files, think = fields.pop("attach", ()), fields.pop("think", None)
    files = files if isinstance(files, list | tuple) else [files]
    if not isinstance(prompt, str):
        raise TermchatError("setting", "It needs a prompt, as text.")
    if not isinstance(system, str | None):
        raise TermchatError("setting", "system must be text.")
    if think is not None and parse_truth(think) is None:
        raise TermchatError("setting", "think must be true or false.")
    if not all(isinstance(file, str | PathLike) for file in files):
        raise TermchatError("setting", "attach must be a path, or a list of paths.")
    if isinstance(fields.get("schema"), dict):
        fields["schema"] = json.dumps(fields["schema"])
    paths, system = tuple(map(path_or_address, files)), system and valid_unicode(system)
    return BatchItem(id_, prompt, system, parse_truth(think), paths, SAMPLING.parse(fields))


def _refused(id_: object, place: str, problem: str) -> BatchItem:
    return BatchItem(id_, error=TermchatError("setting", f"{place}: {problem}"))
