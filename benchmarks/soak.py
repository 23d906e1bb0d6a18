"""`python -m benchmarks.soak [MINUTES]`: many clients at once on `termchat serve`, for a while.

Each request shows its model a number of its own to copy, so a reply that holds any other has been
mixed up, in the server or in the model's context. Fails on that, on an error, or if memory grows.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

import httpx
import psutil

from tests.support.real_models import EMBEDDING, LARGER_TEXT, MODELS_FOLDER, TEXT, real_model
from tests.support.serving import client, termchat_server

_CLIENTS = 16
_ROUTES = ("/v1/chat/completions", "/v1/completions", "/api/chat", "/api/generate")
_DIGITS = 6
_FLAT = 1.03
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
                print(f"failed: {error!r}")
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
        print(f"mixed up: {route} gave {answer.text!r} for {body}")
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


def main(minutes: float) -> None:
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
            process, until = psutil.Process(server.pid), time.monotonic() + 60 * minutes
            clients = (SoakClient(http, seed, chat, embedder) for seed in range(_CLIENTS))
            running = [pool.submit(each.run, until) for each in clients]
            sizes, unhealthy = [], 0
            while time.monotonic() < until:
                time.sleep(1)
                sizes.append(process.memory_info().rss / 10**6)
                unhealthy += "stalled" in http.get("/health").text
            outcomes = sum((each.result() for each in running), Counter(failed=unhealthy))
    fifth = len(sizes) // 5
    medians = [statistics.median(sizes[at * fifth : (at + 1) * fifth]) for at in range(5)]
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    print("Memory in each fifth of the run:", ", ".join(f"{size:,.0f} MB" for size in medians))
    # In the first fifth, models load and caches fill.
    if any(outcomes[fault] for fault in _FAULTS) or medians[-1] > _FLAT * medians[1]:
        sys.exit("The soak failed.")


def _text(piece: dict) -> str:
    if "choices" not in piece:
        return piece.get("message", {}).get("content") or piece.get("response", "")
    [choice] = piece["choices"]
    said = choice.get("delta") or choice.get("message") or {}
    return said.get("content") or choice.get("text", "")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
