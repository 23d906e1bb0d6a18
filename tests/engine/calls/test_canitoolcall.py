"""The public parser fixtures of the canitoolcall package, judged by its own strict checks."""

import json
import random

import pytest
from canitoolcall.checks import case_status, run_checks
from canitoolcall.fixtures import load_families, load_fixtures
from canitoolcall.results import Observation, ParsedToolCall, ParseResult, Status

from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import DIALECTS as THINKING
from termchat.engine.calls.dialects import DIALECTS
from termchat.engine.calls.parser import CallParser

# The first part of a model's name that fits. In the product, the model's template decides.
DIALECT_OF = {
    "DeepSeek-V3-": "deepseek-3",
    "DeepSeek-V3.1": "deepseek-3.1",
    "DeepSeek-V3.2": "deepseek-3.2",
    "DeepSeek-V4-": "deepseek-4",
    "DeepSeek-V4.1": "deepseek-4.1",
    "gemma-4": "gemma",
    "GLM-4.5": "glm-4.5",
    "GLM-": "glm-4.7",
    "gpt-oss": "harmony",
    "Kimi-K2": "kimi-2",
    "Kimi-K3": "kimi-3",
    "Llama-3": "llama-3",
    "Llama-4": "llama-4",
    "Mistral-7B": "mistral-list",
    "mistralai/": "mistral",
    "Qwen3-0.6B": "hermes",
    "Qwen3-4B": "hermes",
    "Qwen": "qwen",
}
FAMILIES = load_families()


def parse(fixture, pieces):
    model = fixture.models[0]
    dialect = next(DIALECTS[name] for part, name in DIALECT_OF.items() if part in model)
    prompt = fixture.generation_prompt
    if prompt is None:
        references = FAMILIES[fixture.family].reference_models
        prompt = next(each.default_generation_prompt for each in references if each.repo == model)
    opened = next(
        (each for each in reversed(THINKING.values()) if each.is_open(prompt or "")), None
    )
    splitter = ThinkingSplitter(opened, thinking=bool(opened))
    tools = {t["function"]["name"]: t["function"].get("parameters") or {} for t in fixture.tools}
    parser = CallParser(splitter, dialect, tools)
    parts = [*map(parser.feed, pieces), parser.flush()]
    calls = [call for part in parts for call in part.calls]
    return ParseResult(
        content="".join(part.text for part in parts),
        reasoning_content="".join(part.thinking for part in parts),
        tool_calls=tuple(ParsedToolCall(name, json.dumps(arguments)) for name, arguments in calls),
    )


def split(text, seed):
    chance = random.Random(seed)
    cuts = [at for at in range(1, len(text)) if chance.random() < 0.3]
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@pytest.fixture(scope="module")
def observed():
    return [
        (
            each,
            Observation(
                nonstream=parse(each, [each.raw_output]),
                streams={f"rand:{n}:8": parse(each, split(each.raw_output, n)) for n in (1, 2, 3)},
            ),
        )
        for each in load_fixtures()
    ]


def test_at_least_95_percent_pass_strictly(observed):
    failed = [
        fixture.id
        for fixture, seen in observed
        if case_status(run_checks(fixture, FAMILIES[fixture.family], seen)) is not Status.PASS
    ]
    print(f"{len(observed) - len(failed)} of {len(observed)} pass. The others:", *failed, sep="\n")
    assert len(observed) >= 469 and len(failed) <= 0.05 * len(observed)


def test_where_the_text_is_split_changes_nothing(observed):
    for fixture, seen in observed:
        assert all(each == seen.nonstream for each in seen.streams.values()), fixture.id
