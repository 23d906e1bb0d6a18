"""Measures a coding agent's wait for first tokens, over ten steps with a restart half-way.

Both servers get the same recorded requests on `/v1/responses`. Each request asks for one token,
since a server holds back a call until it is whole.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.material import CODE, CONTEXT
from benchmarks.measure import Result, alternate, column, sized
from benchmarks.servers import MODEL, ollama_with, wait_until_loaded
from tests.support.peers import find_peer
from tests.support.real_models import TOOLS, real_model
from tests.support.serving import client, termchat_server

_Start = Callable[[Path, Path], AbstractContextManager[tuple[str, str]]]
"""Takes a folder that outlasts a restart, and the model. Yields the URL and the model's name."""
_OCCASIONS = (
    *("you edit a file", "you run a command", "a test fails", "you add a dependency"),
    *("you rename something", "the request is unclear", "you write a commit message"),
    *("you delete code", "you read a long file", "you finish a task"),
    *("you review a change", "you write a test", "a command is slow", "you update the docs"),
    *("you fix a warning", "you move a file"),
)
_RULES = (
    "say in one short sentence what you are about to do, and why it is the next step",
    "keep to the style of the code around it, and leave unrelated lines as they are",
    "check what you assume against the files themselves rather than against your memory",
    "prefer the smallest change that solves the whole problem to a larger rewrite",
    "never undo work of the user's that you did not make, even if it looks unfinished",
    "report what you ran and what it printed, including anything that went wrong",
)
_TOOLS = {
    "shell": ("Run a command in the project's folder, and return its output.", "command"),
    "read": ("Return the text of a file, with its lines numbered.", "path"),
    "search": ("Find the lines that match a regular expression, in all files.", "pattern"),
    "edit": ("Replace one passage of a file with another.", "path", "old", "new"),
    "plan": ("Record the steps that are left, for the user to see.", "steps"),
}
_TASK = "Orders of exactly ten items should get the discount too. Fix that, and add a test."
_TEST = """def test_large_orders_get_a_discount():
    orders = [Order(customer="Ada", unit_price=2.0, quantity=20, cancelled=False)]
    assert summarise(orders, 0.25) == [{"customer": "Ada", "net": 36.0, "gross": 45.0}]
"""
_FAILURE = """F.
FAILED tests/test_orders.py::test_ten_items_get_a_discount
>   assert summarise(orders, 0)[0]["net"] == 18.0
E   assert 20.0 == 18.0
1 failed, 1 passed in 0.04s"""
_NEW_TEST = _TEST.replace("large_orders", "ten_items").replace("20", "10")
_STEPS = (
    ("shell", ["git ls-files"], "README.md\nshop/orders.py\nshop/tax.py\ntests/test_orders.py"),
    ("search", ["quantity"], "\n".join(line for line in CODE.split("\n") if "quantity" in line)),
    ("read", ["shop/orders.py"], CODE),
    ("read", ["tests/test_orders.py"], _TEST),
    ("plan", ["Add a failing test. Change the comparison. Run the tests."], "The plan is saved."),
    ("edit", ["tests/test_orders.py", "def test_l", f"{_NEW_TEST}\n\ndef test_l"], "Edited."),
    ("shell", ["pytest -q"], _FAILURE),
    ("edit", ["shop/orders.py", "quantity > 10", "quantity >= 10"], "Edited."),
    ("shell", ["pytest -q"], "..\n2 passed in 0.03s"),
)
# Ollama does not read a GGUF file's template, and its own choice for this model takes no tools.
_OLLAMA_TEMPLATE = """<|start_of_role|>system<|end_of_role|>{{ .System }}

<tools>{{ range .Tools }}
{{ . }}{{ end }}
</tools><|end_of_text|>
{{ range .Messages }}{{ if ne .Role "system" }}<|start_of_role|>
{{- if eq .Role "tool" }}user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response>{{ else }}{{ .Role }}<|end_of_role|>{{ .Content }}{{ end }}
{{- range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""


def agent() -> Iterator[Result]:
    play = partial(_play, real_model(TOOLS).path, list(_requests()))
    peer = partial(play, _ollama) if find_peer("ollama") else None
    results = alternate(1, partial(play, _termchat), peer)
    rows = [
        ("An agent's wait for first tokens over ten steps", "s", "<= 0.4"),
        ("The first step after the restart", "s", ""),
        ("The last step's prompt", "tokens", ""),
    ]
    for index, (work, unit, target) in enumerate(rows):
        ours, theirs = (column(each, index) for each in results)
        yield Result(work, "Granite 350M", ours, "Ollama", theirs, unit, target)


def _requests() -> Iterator[dict[str, Any]]:
    """Each request repeats the instructions, the tools and all the steps before it."""
    sentences = [f"- When {when}, {rule}." for when, rule in product(_OCCASIONS, _RULES)]
    instructions = "\n".join(
        ["You are a coding agent in a terminal.", *sentences[: sized(None, 1)]]
    )
    tools = [_tool(name, *details) for name, details in _TOOLS.items()]
    fixed = {"instructions": instructions, "tools": tools, "max_output_tokens": 1}
    items: list[dict[str, Any]] = [{"type": "message", "role": "user", "content": _TASK}]
    yield fixed | {"input": items}
    for number, (name, values, output) in enumerate(_STEPS[: sized(None, 1)]):
        arguments = json.dumps(dict(zip(_TOOLS[name][1:], values, strict=True)))
        id_ = {"call_id": f"call_{number}"}
        call = id_ | {"type": "function_call", "name": name, "arguments": arguments}
        items = [*items, call, id_ | {"type": "function_call_output", "output": output}]
        yield fixed | {"input": items}


def _tool(name: str, description: str, *keys: str) -> dict[str, Any]:
    properties = {key: {"type": "string"} for key in keys}
    schema = {"type": "object", "properties": properties, "required": list(keys)}
    return {"type": "function", "name": name, "description": description, "parameters": schema}


def _play(model: Path, requests: list[dict[str, Any]], start: _Start) -> tuple[float, float, int]:
    waits, half = [], len(requests) // 2
    with tempfile.TemporaryDirectory() as home:
        for part in (requests[:half], requests[half:]):
            with start(Path(home), model) as (url, name), client(url) as http:
                for request in part:
                    started = time.perf_counter()
                    answer = http.post("/v1/responses", json=request | {"model": name}, timeout=900)
                    waits.append(time.perf_counter() - started)
                    usage = answer.raise_for_status().json()["usage"]
    return sum(waits), waits[half], usage["input_tokens"]


@contextmanager
def _termchat(home: Path, model: Path) -> Iterator[tuple[str, str]]:
    with termchat_server(home, "-m", str(model), "--ctx", str(CONTEXT), "--cache") as (url, _):
        wait_until_loaded(url)
        yield url, model.stem


@contextmanager
def _ollama(home: Path, model: Path) -> Iterator[tuple[str, str]]:
    with ollama_with(home, model, _OLLAMA_TEMPLATE) as server:
        yield server.url, MODEL
