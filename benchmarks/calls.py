"""Measures how well and how fast a small model calls tools, on questions from BFCL.

The Berkeley Function Calling Leaderboard's data comes from its makers' `bfcl-eval` wheel.
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import jsonschema

from benchmarks.measure import Result
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.tools import ToolNames, ToolSpec
from termchat.runtime import questions
from termchat.runtime.events import Noticed
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.turn.turn import Turn
from termchat.runtime.workspace import Flags, Workspace
from termchat.system.cpus import default_threads
from tests.support.peers import PEERS, find_peer
from tests.support.real_models import TOOLS, real_model
from tests.support.serving import client, llama_server, wait_for

_MODEL, _SUBJECT = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0"), "SmolLM2-1.7B Q4_0"
_DATA = PEERS / "bfcl/bfcl_eval/data"
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_LONGEST_CALL = 160
_CONTEXT = 2048


@dataclass(frozen=True)
class Question:
    text: str
    tool: ToolSpec
    accepted: dict[str, list[Any]] | None
    """The right values of each argument, where "" allows leaving it out. None wants no call."""


@dataclass(frozen=True)
class Attempt:
    calls: Sequence[tuple[str, Any]]
    broken: bool = False
    """A call was begun that could not be read."""
    writing_s: float = 0.0


def calls() -> Iterator[Result]:
    simple, idle = _questions("simple_python", 100), _questions("irrelevance", 50)
    path, asked = real_model(*_MODEL).path, [*simple, *idle]
    held, free = asyncio.run(_by_termchat(path, asked))
    served = _by_llama_server(path, asked) if find_peer("llama-server") else []
    scores = (
        ("Right calls, of 100", _is_right, slice(len(simple)), ">= 1.01"),
        ("Malformed calls, of 150", _is_malformed, slice(None), "<= 0"),
        (
            "False calls, of 50",
            lambda _, attempt: bool(attempt.calls),
            slice(len(simple), None),
            "",
        ),
    )
    for work, test, part, target in scores:
        ours = [sum(map(test, asked[part], held[part]))]
        for peer, attempts in (("unconstrained", free), ("llama-server", served)):
            theirs = [sum(map(test, asked[part], attempts[part]))] if attempts else []
            yield Result(work, _SUBJECT, ours, peer, theirs, "calls", target * (attempts is free))
    for question, attempt in zip(asked, held, strict=True):
        if _is_malformed(question, attempt) or (
            question.accepted and not _is_right(question, attempt)
        ):
            print(question.text, question.accepted, attempt, file=sys.stderr)
    both = [pair for pair in zip(held, free, strict=True) if all(each.calls for each in pair)]
    ours_s, free_s = (
        [sum(pair[side].writing_s for pair in both)] if both else [] for side in (0, 1)
    )
    work = f"Write the {len(both)} calls that both made"
    yield Result(work, _SUBJECT, ours_s, "unconstrained", free_s, "s", "<= 0.6")


def calls_granite() -> Iterator[Result]:
    simple, idle = _questions("simple_python", 100), _questions("irrelevance", 50)
    made, _ = asyncio.run(_by_termchat(real_model(TOOLS).path, [*simple, *idle], also_free=False))
    right = sum(map(_is_right, simple, made))
    silent = sum(not attempt.calls for attempt in made[len(simple) :])
    yield Result("BFCL simple: right calls", "Granite 350M", [right], "asked", [len(simple)], "")
    yield Result("BFCL irrelevance: no call", "Granite 350M", [silent], "asked", [len(idle)], "")


def _questions(category: str, count: int) -> list[Question]:
    if not _DATA.exists():
        install = ["install", "--quiet", "--no-deps", "--target", str(PEERS / "bfcl"), "bfcl-eval"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def rows(folder: Path) -> list[dict[str, Any]]:
        files = sorted(folder.glob(f"BFCL_v*_{category}.json"))
        own = [file for file in files if "live" not in file.name]
        return [json.loads(line) for line in own[-1].read_text().splitlines()] if own else []

    answers = {row["id"]: row["ground_truth"][0] for row in rows(_DATA / "possible_answer")}
    made = []
    for row in rows(_DATA)[:count]:
        [function] = row["function"]
        schema = json.dumps(_as_json_schema(function["parameters"]))
        tool = ToolSpec(function["name"], function["description"], schema)
        accepted = answers.get(row["id"], {}).get(tool.name)
        made.append(Question(row["question"][0][-1]["content"], tool, accepted))
    return made


def _as_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """BFCL names its types as Python does."""
    made = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    if (kind := schema.get("type", "any")) != "any":
        made = {"type": _TYPES.get(kind, kind)} | made
    if "items" in schema:
        made["items"] = _as_json_schema(schema["items"])
    if "properties" in schema:
        made["properties"] = {k: _as_json_schema(v) for k, v in schema["properties"].items()}
    return made


async def _by_termchat(
    path: Path, asked: list[Question], *, also_free: bool = True
) -> tuple[list[Attempt], list[Attempt]]:
    """With the grammar and without it, question by question."""
    held, free = [], []
    flags = Flags(str(path), loading={"ctx": _CONTEXT}, cache=False)
    runtime = Runtime(Workspace(flags))
    try:
        model = questions.required_model(runtime)
        for question in asked:
            held.append(await _attempt(model, question))
            if not also_free:
                continue
            with mock.patch(
                "termchat.engine.scheduling.generation.ReplyConstraint", return_value=None
            ):
                free.append(await _attempt(model, question))
    finally:
        await runtime.close()
    return held, free


async def _attempt(model: ModelHandle, question: Question) -> Attempt:
    prompt = Prompt((Message.of("user", question.text),), tools=(question.tool,))
    turn = Turn(model, prompt, Sampling(temperature=0, max_tokens=_LONGEST_CALL))
    events: list[object] = []
    turn.observers.append(events.append)
    started = time.perf_counter()
    turn.start()
    await turn.task
    assert turn.result, turn.error
    timings = turn.result.timings
    writing_s = time.perf_counter() - started - timings.first_token_s - timings.load_s
    made = [(call.name, json.loads(call.arguments)) for call in turn.reply.tool_calls]
    return Attempt(made, any(isinstance(event, Noticed) for event in events), writing_s)


def _by_llama_server(path: Path, asked: list[Question]) -> list[Attempt]:
    flags = ("--jinja", "-c", str(_CONTEXT), "-t", str(default_threads()), "-np", "1")
    with (
        tempfile.TemporaryDirectory() as home,
        llama_server(Path(home), path, *flags) as url,
        client(url) as http,
    ):
        wait_for(lambda: http.get("/health").is_success)
        return [_request(http, question) for question in asked]


def _request(http: httpx.Client, question: Question) -> Attempt:
    tool, names = question.tool, ToolNames([question.tool])
    function = {"name": names.alias(tool.name), "description": tool.description}
    function["parameters"] = json.loads(tool.parameters)
    body = {
        "messages": [{"role": "user", "content": question.text}],
        "tools": [{"type": "function", "function": function}],
        "temperature": 0,
        "max_tokens": _LONGEST_CALL,
    }
    if function["name"] not in http.post("/apply-template", json=body).json()["prompt"]:
        return Attempt([])  # it has dropped the tools, so its model cannot know of them
    answer = http.post("/v1/chat/completions", json=body)
    try:
        made = [c["function"] for c in answer.json()["choices"][0]["message"].get("tool_calls", ())]
        return Attempt([(names.real(each["name"]), json.loads(each["arguments"])) for each in made])
    except (KeyError, ValueError):
        return Attempt([], broken=True)


def _is_right(question: Question, attempt: Attempt) -> bool:
    """BFCL's rule: one call, of that function, with an accepted value for every argument."""
    names = [name for name, _ in attempt.calls]
    return names == [question.tool.name] and _matches(attempt.calls[0][1], question.accepted)


def _matches(given: Any, accepted: Any) -> bool:
    if isinstance(accepted, dict):
        if not (isinstance(given, dict) and given.keys() <= accepted.keys()):
            return False
        return all(
            any(_matches(given[key], each) for each in values) if key in given else "" in values
            for key, values in accepted.items()
        )
    if isinstance(accepted, list):
        alike = isinstance(given, list) and len(given) == len(accepted)
        return alike and all(map(_matches, given, accepted))
    if isinstance(accepted, str) and isinstance(given, str):
        return len({re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (given, accepted)}) == 1
    return bool(given == accepted)


def _is_malformed(question: Question, attempt: Attempt) -> bool:
    valid = jsonschema.Draft202012Validator(json.loads(question.tool.parameters)).is_valid
    sound = all(name == question.tool.name and valid(given) for name, given in attempt.calls)
    return attempt.broken or not sound
