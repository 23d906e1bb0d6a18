"""Measures how often a question about a table is answered rightly, and how the wait grows."""

import csv
import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import perf_counter

import termchat
from benchmarks.measure import Result, alternate, isolated, own_home, sized
from benchmarks.table_questions import HELD_OUT, TABLES, TUNING, Rows, sales
from tests.support.real_models import TOOLS, real_model

_ROUNDS = 3


def tables() -> Iterator[Result]:
    for name, conversations in (("tuning", TUNING), ("held-out", HELD_OUT)):
        right, asked = isolated(_count_right, conversations[: sized(None, 1)])()
        work = f"Right answers from tables, {name} questions"
        yield Result(work, "Granite 350M", [right], "asked", [asked], "questions", ">= 0.8")


def large_table() -> Iterator[Result]:
    large, small = alternate(
        _ROUNDS, *(isolated(_second_question, n) for n in (sized(200_000, 2000), 2000))
    )
    work = "A second question about 200,000 rows"
    yield Result(work, "Granite 350M", large, "2,000 rows", small, "s", "<= 2")


def _count_right(conversations: list[tuple[str, dict[str, str]]]) -> tuple[int, int]:
    """An answer is right if its own words hold every expected value. Misses go to stderr."""
    right = asked = 0
    path = real_model(TOOLS).path
    with own_home() as home, termchat.load(path) as model:
        for names, questions in conversations:
            files = [_saved(home / f"{name}.csv", TABLES[name]()) for name in names.split()]
            chat = model.chat(temperature=0, max_tokens=150)
            for number, (question, query) in enumerate(questions.items()):
                answer = chat.send(question, attach=() if number else files).answer()
                expected, asked = _expected(query), asked + 1
                if all(_holds(answer.text, value) for value in expected):
                    right += 1
                else:
                    sources = [source.text[:300] for source in answer.sources]
                    print(question, expected, sources, repr(answer.text), file=sys.stderr)
    return right, asked


def _second_question(rows: int) -> float:
    path = real_model(TOOLS).path
    with own_home() as home, termchat.load(path) as model:
        chat = model.chat(temperature=0, max_tokens=16)
        chat.send("What is the total revenue?", attach=_saved(home / "s.csv", sales(rows))).answer()
        started = perf_counter()
        chat.send("Which region sold the most units?").answer()
        return perf_counter() - started


def _saved(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def _expected(query: str) -> list[str | float]:
    with closing(sqlite3.connect(":memory:")) as database:
        for name, make in TABLES.items():
            header, *rows = make()
            database.execute(
                f"CREATE TABLE {name} ({','.join(map(str, header)).replace(' ', '_')})"
            )
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(header))})", rows)
        return [value for (value,) in database.execute(f"SELECT {query}")]


def _holds(answer: str, value: str | float) -> bool:
    """A number may be rounded to two decimals."""
    if isinstance(value, str):
        return value.lower() in answer.lower()
    numbers = re.findall(r"\d+(?:\.\d+)?", answer.replace(",", ""))
    return any(abs(float(number) - value) < 0.0051 for number in numbers)
