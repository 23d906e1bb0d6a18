import json
import math
import re
from collections import Counter
from statistics import mean

import pytest

from termchat.core import protocol as p
from termchat.core.distribution import reshape
from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING, Sampling
from termchat.engine.scheduling import speculation
from tests.support.tiny import LONG_TOKEN

OPEN = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "seed": 1, "max_tokens": 300}
GREEDY = {**OPEN, "temperature": 0}


def surprise(outcome):
    """How much less likely the drawn tokens were than the likeliest, in nats."""
    return mean(math.log(each.top[0][1] / each.p) for each in outcome.probabilities)


def repeats(outcome, length=1):
    text = outcome.text
    return sum(text[i : i + length] in text[max(0, i - 8) : i] for i in range(len(text) - length))


def phrases(outcome):
    return -len({outcome.text[i : i + 4] for i in range(len(outcome.text) - 4)})


MIROSTAT = {**OPEN, "mirostat": 2, "mirostat_tau": 0.5}
PENALISED = {**GREEDY, "repeat_penalty": 3.0}
DRY = {**GREEDY, "dry_multiplier": 3.0}
XTC = {**OPEN, "xtc_probability": 1.0, "xtc_threshold": 0.05}
DYNAMIC = {**OPEN, "dynamic_temperature_range": 1.0}
# Each parameter: the settings it starts from, a value, and the measure that the value lowers.
LOWERS = {
    "temperature": (OPEN, 0.3, surprise),
    "top_k": (OPEN, 2, surprise),
    "top_p": (OPEN, 0.4, surprise),
    "min_p": (OPEN, 0.5, surprise),
    "typical_p": ({**OPEN, "temperature": 4.0}, 0.2, surprise),
    "tail_free_z": (OPEN, 0.5, surprise),
    "top_n_sigma": (OPEN, 0.5, surprise),
    "xtc_probability": (XTC, 0.0, surprise),
    "xtc_threshold": (XTC, 0.5, surprise),
    "dynamic_temperature_range": (DYNAMIC, 0.0, surprise),
    "dynamic_temperature_exponent": (DYNAMIC, 8.0, surprise),
    "mirostat": ({**MIROSTAT, "mirostat": 0}, 1, surprise),
    "mirostat_tau": ({**MIROSTAT, "mirostat_tau": 6.0}, 0.5, surprise),
    "mirostat_eta": ({**MIROSTAT, "mirostat_tau": 2.0, "mirostat_eta": 0.5}, 0.0, surprise),
    "repeat_penalty": (GREEDY, 3.0, repeats),
    "repeat_last_n": ({**PENALISED, "repeat_last_n": 0}, 8, repeats),
    "presence_penalty": ({**GREEDY, "repeat_last_n": 8}, 20.0, repeats),
    "frequency_penalty": (GREEDY, 2.0, repeats),
    "dry_multiplier": (GREEDY, 3.0, phrases),
    "dry_base": ({**DRY, "dry_multiplier": 0.05, "dry_base": 1.0}, 4.0, phrases),
    "dry_allowed_length": ({**DRY, "dry_allowed_length": 100}, 1, phrases),
    "dry_penalty_last_n": ({**DRY, "dry_penalty_last_n": 0}, -1, phrases),
}
TESTED_BELOW = {"max_tokens", "seed", "ignore_eos", "n_probs", "stop", "grammar", "schema"}
TESTED_WITH_THINKING = {"think_budget", "reasoning_effort"}


def test_every_parameter_has_a_test():
    assert set(LOWERS) | TESTED_BELOW | TESTED_WITH_THINKING == set(SAMPLING)


@pytest.mark.parametrize("name", LOWERS)
def test_a_parameter_has_its_effect(tiny, name):
    base, value, measure = LOWERS[name]
    driver = tiny(says=None) if measure is surprise else tiny()
    base = {**base, "ignore_eos": True}
    before = driver.generate("go", **base, n_probs=1)
    after = driver.generate("go", **{**base, name: value}, n_probs=1)
    assert measure(after) < measure(before) - 0.05 * abs(measure(before))


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 3, "temperature": 0.6},
        {"top_p": 0.6, "min_p": 0.2, "temperature": 1.7},
        {"tail_free_z": 0.7},
        {"typical_p": 0.5},
        {"xtc_probability": 0.5, "xtc_threshold": 0.1},
        {"dynamic_temperature_range": 0.8, "dynamic_temperature_exponent": 3.0},
    ],
)
def test_the_chart_predicts_what_the_engine_draws(tiny, settings):
    driver, draws = tiny(says=None, seed=1), 500
    settings = {**OPEN, "top_k": 20, "max_tokens": 1, "n_probs": 20, "ignore_eos": True, **settings}
    driver.generate("go", **settings)  # from here on, each pass is the same to the last bit
    replies = [driver.generate("go", **{**settings, "seed": 7919 * n}) for n in range(draws)]
    drawn = Counter(reply.probabilities[0].p for reply in replies)
    assert not {"<|stop|>", "<|im_end|>"} & dict(replies[0].probabilities[0].top).keys()
    top = [chance for _, chance in replies[0].probabilities[0].top]
    predicted = reshape(top, Sampling(**settings))
    assert [drawn[chance] / draws for chance in top] == pytest.approx(predicted, abs=0.06)


def test_the_seed_is_random_and_recorded_and_repeats_the_reply(tiny):
    driver = tiny()
    first, second = (driver.generate("go", max_tokens=40) for _ in range(2))
    assert first.end.seed != second.end.seed and first.text != second.text
    assert driver.generate("go", max_tokens=40, seed=first.end.seed).text == first.text


@pytest.mark.parametrize("limit", [0, 1, 17])
def test_max_tokens_ends_the_reply(tiny, limit):
    reply = tiny().generate("go", max_tokens=limit)
    assert (len(reply.text), reply.usage.completion_tokens, reply.end.reason) == (
        limit,
        limit,
        "length",
    )


@pytest.mark.parametrize("ending", ["<|stop|>", "<|im_end|>"])
def test_any_end_of_generation_token_ends_the_reply_unless_ignored(tiny, ending):
    driver, asked = tiny(says=["a", ending]), {**OPEN, "temperature": 9.0, "max_tokens": 50}
    assert driver.generate("go", **asked).end.reason == "stop"
    assert driver.generate("go", **asked, ignore_eos=True).text == "a" * 50


def test_no_part_of_a_stop_sequence_is_shown(tiny):
    driver = tiny()
    text = driver.generate("go", **OPEN).text
    reply = driver.generate("go", **OPEN, stop=(text[20:26], "never"))
    assert (reply.text, reply.end.reason) == (text[:20], "stop")
    unfinished = driver.generate("go", **{**OPEN, "max_tokens": 23}, stop=(text[20:26],))
    assert unfinished.text == text[:23]


def test_probabilities_are_the_models_own_whatever_the_samplers(tiny):
    driver = tiny(says=None)
    plain = driver.generate("go", max_tokens=1, n_probs=5, temperature=0).probabilities[0]
    hot = driver.generate("go", max_tokens=1, n_probs=100, temperature=2, top_k=2).probabilities[0]
    assert [t for t, _ in hot.top[:5]] == [t for t, _ in plain.top]
    assert [c for _, c in hot.top[:5]] == pytest.approx([c for _, c in plain.top], rel=1e-3)
    assert plain.p == plain.top[0][1] and sum(chance for _, chance in hot.top) < 1


def test_a_change_applies_from_the_next_token(tiny):
    driver, greedy = tiny(), Sampling(**GREEDY, n_probs=100)
    retune = driver.after(100, p.TokenGenerated, lambda id_: p.Retune(id_, greedy))
    reply = driver.generate("go", watch=retune, **{**OPEN, "temperature": 5.0}, n_probs=100)
    best = [
        each.token == next(t for t, _ in each.top if re.fullmatch("[a-z]", t))
        for each in reply.probabilities
    ]
    assert all(best[100:]) and sum(best[:100]) < 50


def test_split_characters_and_long_tokens_arrive_whole(tiny):
    driver = tiny(says=None)
    reply = driver.generate("go", grammar='root ::= "é😀漢"')
    assert [event.text for event in reply.of(p.TokenGenerated) if event.text] == ["é", "😀", "漢"]
    assert tiny(says=[LONG_TOKEN], name="long").generate("go", max_tokens=2).text == LONG_TOKEN * 2


def test_a_grammar_and_a_schema_bind_the_reply(smol):
    assert smol.generate("Is ice cold?", grammar='root ::= "oui" | "non"').text in ("oui", "non")
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    reply = smol.generate("Is ice cold?", schema=json.dumps(schema), ignore_eos=True)
    assert isinstance(json.loads(reply.text)["ok"], bool) and reply.end.reason == "stop"


@pytest.mark.parametrize(
    "bad",
    [
        {"grammar": "root ::= ("},
        {"grammar": 'other ::= "a"'},
        {"grammar": 'root ::= root "a"'},
        {"grammar": 'root ::= "Z"'},  # a token that this model never says
        {"schema": "{"},
        {"schema": "[]"},
        {"schema": '{"type": "nonsense"}'},
        {"schema": '{"$ref": "https://127.0.0.1/schema.json"}'},
        {"schema": "{}", "grammar": 'root ::= "a"'},
    ],
)
def test_a_bad_grammar_or_schema_is_refused_and_the_engine_goes_on(tiny, bad):
    driver = tiny()
    with pytest.raises(TermchatError, match=r"grammar|schema"):
        driver.generate("go", **bad)
    assert len(driver.generate("go", max_tokens=3).text) == 3


@pytest.mark.parametrize("mirostat", [0, 1, 2])
def test_the_ends_of_every_range_are_safe(tiny, mirostat):
    driver, on = (
        tiny(says=None),
        {"dry_multiplier": 1.0, "xtc_probability": 1.0, "repeat_penalty": 1.1},
    )
    for row in (row for row in SAMPLING.values() if row.numeric and row.name != "max_tokens"):
        for limit in row.limits:
            asked = {**on, "mirostat": mirostat, row.name: row.parse(limit)}
            assert (
                driver.generate("go", **asked, max_tokens=6, ignore_eos=True).end.reason == "length"
            )


@pytest.mark.parametrize("kind", ["llama", "gemma3", "qwen35"])
def test_speculation_changes_nothing_but_the_number_of_passes(tiny, batches, monkeypatch, kind):
    monkeypatch.setattr(speculation, "_USUAL", [1.0] * 13)  # so that it drafts at every chance
    monkeypatch.setattr(speculation, "_LEARNING_RATE", 0)
    asked = {"seed": 5, "max_tokens": 200, "temperature": 3.0, "min_p": 0.0}
    plain = tiny(kind, says="ab", options={"speculate": False}).generate("abba" * 9, **asked)
    assert {run.outputs for batch in batches for run in batch} <= {0, 1}
    passes = len(batches)
    batches.clear()
    assert tiny(kind, says="ab", name="again").generate("abba" * 9, **asked).text == plain.text
    assert len(batches) < passes
    assert sum(run.outputs for batch in batches for run in batch) > 200  # some were taken back
