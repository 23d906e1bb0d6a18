"""Puts many clients at once on `termchat serve`, for ten minutes.

Each request shows its model a number of its own to copy, so a reply that holds any other has been
mixed up, in the server or in the model's context.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.measure import Result, sized
from tests.support.real_models import EMBEDDING, LARGER_TEXT, MODELS_FOLDER, TEXT, real_model
from tests.support.serving import client, termchat_server

_CLIENTS = 16
_ROUTES = ("/v1/chat/completions", "/v1/completions", "/api/chat", "/api/generate")
_DIGITS = 6
_SECONDS, _SAMPLES = sized(600, 1), sized(600, 5)
_PATIENCE_S = 600
_FAULTS = ("mixed up", "failed")


class SoakClient:
    """Sends one request after another, and leaves some of them before their end."""

    def __init__(self, http: httpx.Client, seed: int, chat: list[str], embedder: str) -> None:
        self._http, self._chance = http, random.Random(seed)
        self._chat, self._embedder = chat, embedder

    def run(self, until: float) -> Counter[str]:
        outcomes: Counter[str] = Counter()
        acts = {self._ask: 6, self._leave_early: 1, self._leave_in_mid_reply: 2, self._embed: 1}
        while time.monotonic() < until:
            [act] = self._chance.choices(list(acts), list(acts.values()))
            try:
                outcomes[act()] += 1
            except httpx.HTTPError as error:
                print(f"failed: {error!r}", file=sys.stderr)
                outcomes["failed"] += 1
        return outcomes

    def _ask(self) -> str:
        route, body, code = self._request(_DIGITS + 1)
        answer = self._http.post(route, json=body, timeout=_PATIENCE_S).raise_for_status()
        lines = (line.removeprefix("data: ") for line in answer.text.splitlines())
        objects = [json.loads(line) for line in lines if line.startswith("{")]
        text = "".join(map(_text, objects))
        if text.strip() == code and {each.get("model") for each in objects} == {body["model"]}:
            return "answered"
        print(f"mixed up: {route} gave {answer.text!r} for {body}", file=sys.stderr)
        return "mixed up"

    def _leave_early(self) -> str:
        route, body, _ = self._request(500)
        with suppress(httpx.TimeoutException):
            self._http.post(route, json=body, timeout=self._chance.uniform(0.01, 1))
        return "left early"

    def _leave_in_mid_reply(self) -> str:
        route, body, _ = self._request(500)
        body |= {"stream": True}
        with self._http.stream("POST", route, json=body, timeout=_PATIENCE_S) as answer:
            list(islice(answer.raise_for_status().iter_lines(), self._chance.randint(3, 6)))
        return "left in mid-reply"

    def _embed(self) -> str:
        """The same text must have the same vector, and another text another."""
        own, other = (f"Pier {self._chance.getrandbits(40)}" for _ in range(2))
        body = {"model": self._embedder, "input": [own, f"No fish at all in {other}", own]}
        answer = self._http.post("/api/embed", json=body, timeout=_PATIENCE_S).raise_for_status()
        first, *others = answer.json()["embeddings"]
        unlike, alike = (sum(a * b for a, b in zip(first, row, strict=True)) for row in others)
        return "embedded" if unlike < 0.95 < 0.999 < alike else "mixed up"

    def _request(self, length: int) -> tuple[str, dict[str, object], str]:
        chance = self._chance
        route, code = (
            chance.choice(_ROUTES),
            str(chance.randrange(10 ** (_DIGITS - 1), 10**_DIGITS)),
        )
        sampling = {"temperature": 0, "max_tokens": length, "ignore_eos": True}
        body: dict[str, object] = {"model": chance.choice(self._chat), "options": sampling}
        body |= sampling | {"stream": chance.random() < 0.5, "raw": True}
        begun = f"The code is {code}. The code is {code}. The code is"
        turns = [("user", "Repeat the code three times."), ("assistant", begun)]
        messages = [{"role": role, "content": text} for role, text in turns]
        return (
            route,
            body | ({"messages": messages} if "chat" in route else {"prompt": begun}),
            code,
        )


def soak() -> Iterator[Result]:
    *chat, embedder = (real_model(repo).name for repo in (TEXT, LARGER_TEXT, EMBEDDING))
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "termchat").mkdir()
        (home / "termchat/models").symlink_to(MODELS_FOLDER)
        with (
            termchat_server(home, "--threads", "1", "--ctx", "2048") as (url, server),
            client(url) as http,
            ThreadPoolExecutor(_CLIENTS) as pool,
        ):
            process, until = psutil.Process(server.pid), time.monotonic() + _SECONDS
            clients = (SoakClient(http, seed, chat, embedder) for seed in range(_CLIENTS))
            running = [pool.submit(each.run, until) for each in clients]
            sizes, unhealthy = [], 0
            for _ in range(_SAMPLES):
                time.sleep(_SECONDS / _SAMPLES)
                sizes.append(process.memory_info().rss / 10**6)
                unhealthy += "stalled" in http.get("/health").text
            outcomes = sum((each.result() for each in running), Counter(failed=unhealthy))
    subject, faults = f"{_CLIENTS} clients", sum(outcomes[fault] for fault in _FAULTS)
    work = "Requests that failed or were mixed up"
    yield Result(work, subject, [faults], "all", [outcomes.total()], "requests", "<= 0")
    fifth = _SAMPLES // 5  # in the first, models load and caches fill
    late, early = statistics.median(sizes[-fifth:]), statistics.median(sizes[fifth : 2 * fifth])
    work = "Memory in the last fifth of the run"
    yield Result(work, subject, [late], "the second fifth", [early], "MB", "<= 1.03")


def _text(piece: dict[str, Any]) -> Any:
    if "choices" not in piece:
        return piece.get("message", {}).get("content") or piece.get("response", "")
    [choice] = piece["choices"]
    said = choice.get("delta") or choice.get("message") or {}
    return said.get("content") or choice.get("text", "")
