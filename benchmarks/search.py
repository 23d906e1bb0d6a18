"""Measures the search of folders beside the last release: what it finds, how soon, at what cost."""

import json
import os
import random
import re
import statistics
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Result, alternate, require, sized
from benchmarks.release import LAST_RELEASE, WORKING_TREE, on_both, python
from termchat.models.catalog.starters import EMBEDDER
from tests.support.real_models import MODELS_FOLDER, TEXT, real_model
from tests.support.samples import write_files

Json = dict[str, Any]
_SETS = "TERMCHAT_SEARCH_SETS"
"""A folder of JSON files: XQuAD's, or with `files` and `questions` as in `_SearchSet`."""
_LEAST_SHARE = {"notes": 0.8, "cosqa": 0.78}
_TIMED, _TIMED_QUESTIONS, _ROUNDS = ("notes", "cosqa", "scifact"), 17, 1
_FILES, _FILE_BYTES, _MOST_MB_AN_EDIT = sized(20_000, 20), 3000, 5
_FUNCTION_WORDS = """
    a am an and any are as at be by can could did do does for from has have her how i if in into is
    it m me much my of on or our out s should the there to up was we what when where which who why
    would de la el wir
"""


class _SearchSet(NamedTuple):
    name: str
    files: dict[str, str]
    questions: list[Json]
    """Each has its `question`, the `earlier` messages and the `right` files, which may be none."""


def search() -> Iterator[Result]:
    """Each set is one folder, and each question starts a new chat about it."""
    given = os.environ.get(_SETS)
    public = list(map(_public_set, sorted(Path(given).glob("*.json")))) if given else []
    if not public:
        yield Result(f"The sets that {_SETS} names", "", [], LAST_RELEASE, [], "", ">= 1")
    for each in [_notes(), *public][: sized(None, 1)]:
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure_set(each, Path(scratch))


def _measure_set(given: _SearchSet, scratch: Path) -> Iterator[Result]:
    name, folder, questions = given.name, scratch / given.name, given.questions[: sized(None, 2)]
    write_files(folder, given.files)
    done = python(WORKING_TREE, _home(scratch, WORKING_TREE), "-m", "termchat", "index", folder)
    require(done.returncode == 0, f"{name} was not indexed: {done.stderr}")

    def asking(work: str, questions: list[Json]) -> Callable[[Path], Any]:
        return partial(_ask, scratch, work, folder=str(folder), questions=questions)

    ours, theirs = (
        [_score(questions, results) for results in side]
        for side in alternate(1, *on_both(asking("sources", questions)))
    )

    def row(work: str, figure: str, unit: str, target: str = "") -> Result:
        mine, other = ([score[figure] for score in side] for side in (ours, theirs))
        return Result(work, name, mine, LAST_RELEASE, other, unit, target)

    count = sum(bool(question["right"]) for question in questions)
    work = f"A right file among the passages sent, of {count:,} questions"
    yield row(work, "found", "questions", ">= 1")
    if share := _LEAST_SHARE.get(name):
        yield Result(work, name, [ours[0]["found"]], "asked", [count], "questions", f">= {share}")
    if others := len(questions) - count:
        yield row(f"No passage sent, of {others} that nothing answers", "declined", "questions")
    yield row("Median prompt of a chat's first question", "tokens", "tokens")
    if name in _TIMED:
        timed = questions[: count : max(count // (_TIMED_QUESTIONS + 1), 1)][: _TIMED_QUESTIONS + 1]
        mine, other = alternate(_ROUNDS, *on_both(asking("first_token", timed)))
        work = "First token from 135M, with the index ready"
        yield Result(work, name, mine, LAST_RELEASE, other, "s", ">= 2", inverse=True)


def _score(questions: list[Json], results: list[Json]) -> dict[str, float]:
    pairs = list(zip(questions, results, strict=True))
    sent = [[f"/{name}" for name in result["names"]] for result in results]
    rights = [tuple(f"/{name}" for name in question["right"]) for question in questions]
    return {
        "found": sum(
            any(name.endswith(right) for name in names)
            for names, right in zip(sent, rights, strict=True)
        ),
        "declined": sum(not (question["right"] or result["names"]) for question, result in pairs),
        "tokens": statistics.median(r["tokens"] for q, r in pairs if not q["earlier"]),
    }


def large_folder() -> Iterator[Result]:
    """The chat model's work is left out, and nothing waits for the whole folder's vectors."""
    [ours], theirs = alternate(1, *on_both(_ask_around_edits))
    subject = f"{_FILES:,} files"

    def beside_release(work: str, figure: str, unit: str, target: str = "") -> Result:
        others = [each[figure] for each in theirs]
        return Result(work, subject, [ours[figure]], LAST_RELEASE, others, unit, target)

    yield beside_release("Attaching and asking", "first_s", "s")
    for when, key in (("after a one-line edit", ""), ("in a new process", "resumed_")):
        work, seconds, disk = f"Asking again {when}", f"{key}again_s", f"{key}disk"
        yield beside_release(work, seconds, "s")
        first = "the first time", [ours["first_s"]]
        yield Result(work, subject, [ours[seconds]], *first, "s", "<= 0.1")
        yield beside_release(work := "More on disk for that", disk, "MB")
        yield Result(work, subject, [ours[disk]], "the limit", [_MOST_MB_AN_EDIT], "MB", "<= 1")
    yield beside_release("Memory before, with the chat model and any embedder", "before", "MB")
    yield beside_release("More memory for the folder, at its peak", "peak", "MB", "<= 0.5")
    yield beside_release("The same, once it has been asked about", "held", "MB", "<= 0.5")
    yield beside_release("The same, once its chat is closed", "closed", "MB", "<= 0.1")


def _ask_around_edits(tree: Path) -> Json:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder, small = scratch / "project", scratch / "small"
        write_files(folder, _project())
        # As many tokens as a passage can have, and a letter for which chardet loads its tables.
        write_files(small, {"a.py": "1, 2, 3, " * 200 + "é"})
        ask = partial(
            _ask,
            scratch,
            folder=str(folder),
            session=str(_home(scratch, tree) / "chat.toml"),
            file=str(folder / "part0/0/7.py"),
            attach_again=tree != WORKING_TREE,  # the release sees an edit in no other way
            settle_s=sized(3, 0),
        )
        first = ask("ask_edit_ask", tree, small=str(small), line="The zeppelin leaves at noon.")
        second = ask("resume_edit_ask", tree, line="The walrus prefers marmalade.")
    require(first["found"] and second["found"], "The edit was not among the passages.")
    return dict(first) | {f"resumed_{key}": value for key, value in second.items()}


def _project() -> dict[str, str]:
    """Files of lines drawn from termchat's source, so that no two share a passage."""
    sources = sorted((WORKING_TREE / "termchat").rglob("*.py"))
    lines = [line for path in sources for line in path.read_text("utf-8").splitlines(True)]
    draw = partial(random.Random(1).choices, lines, k=_FILE_BYTES // 20)
    return {
        f"part{n // 400}/{n // 20}/{n}.py": "".join(draw())[:_FILE_BYTES] + "\n"
        for n in range(_FILES)
    }


def _ask(scratch: Path, work: str, tree: Path, **details: object) -> Any:
    arguments = ("-m", "benchmarks.asker", work, real_model(TEXT).path)
    done = python(tree, _home(scratch, tree), *arguments, stdin=json.dumps(details))
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def _home(scratch: Path, tree: Path) -> Path:
    """A home for one side, which has the recommended embedder as `pull` would leave it."""
    home, model = scratch / f"home-{tree.name}", real_model(EMBEDDER.reference).path
    if not (link := home / "termchat/models" / model.relative_to(MODELS_FOLDER)).exists():
        link.parent.mkdir(parents=True)
        link.symlink_to(model)
    return home


def _public_set(path: Path) -> _SearchSet:
    content = json.loads(path.read_bytes())
    if "files" in content:
        return _SearchSet(path.stem, content["files"], content["questions"])
    paragraphs = [each for article in content["data"] for each in article["paragraphs"]]
    files = {f"{n}.txt": paragraph["context"] for n, paragraph in enumerate(paragraphs)}
    questions = [
        _question(item["question"], name)
        for name, paragraph in zip(files, paragraphs, strict=True)
        for item in paragraph["qas"]
    ]
    return _SearchSet(path.stem, files, questions)


def _notes() -> _SearchSet:
    content = tomllib.loads(Path(__file__).with_name("notes.toml").read_text("utf-8"))
    files = content["files"]
    for question, name, answer in content["questions"]:
        if shared := _stems(question) & _stems(f"{name} {files[name]}"):
            raise ValueError(f"{question!r} shares {shared} with {name}.")
        if answer not in files[name]:
            raise ValueError(f"{name} lacks {answer!r}.")
    answered = (_question(question, name) for question, name, _ in content["questions"])
    return _SearchSet("notes", files, [*answered, *map(_question, content["unanswered"])])


def _question(text: str, *right: str) -> Json:
    return {"question": text, "earlier": [], "right": right}


def _stems(text: str) -> set[str]:
    """The content words, cut short so that another form of a word counts as the same."""
    words = set(re.findall(r"\w+", text.casefold())) - set(_FUNCTION_WORDS.split())
    return {word.removesuffix("s")[:5] for word in words}
