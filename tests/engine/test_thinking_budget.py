import json

import pytest

from termchat.core import protocol as p
from termchat.core.sampling import Sampling
from termchat.core.tools import ToolSpec
from tests.support.driver import chat
from tests.support.tiny import KINDS, THINKING_TEMPLATE


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("budget", [0, 1, 40])
@pytest.mark.parametrize("n_probs", [0, 3])
def test_the_answer_follows_exactly_that_much_thinking(tiny, kind, budget, n_probs):
    driver = tiny(kind, template=THINKING_TEMPLATE, says="a")  # so drafts are accepted too
    reply = driver.generate("a" * 50, think_budget=budget, max_tokens=budget + 9, n_probs=n_probs)
    assert (reply.thinking, reply.text) == ("a" * budget, "a" * 7)


def test_a_budget_of_none_left_ends_the_thinking_that_is_under_way(tiny):
    driver = tiny(template=THINKING_TEMPLATE)
    hurry = Sampling(think_budget=0, max_tokens=20)
    watch = driver.after(6, p.TokenGenerated, lambda id_: p.Retune(id_, hurry))
    reply = driver.generate("go", max_tokens=20, watch=watch)
    assert (len(reply.thinking), len(reply.text)) == (6, 12)


def test_a_character_is_not_cut_in_two(tiny, wants):
    driver = tiny(template=THINKING_TEMPLATE, says=None)
    wants("日本語" + "a" * 30)
    assert driver.generate("go", think_budget=4, max_tokens=20).thinking == "日本"


def test_a_schema_holds_the_answer_after_the_budget(tiny):
    driver, schema = tiny(template=THINKING_TEMPLATE, says=None), '{"enum": ["yes", "no"]}'
    reply = driver.generate(chat("go", think=True), think_budget=5, schema=schema, seed=1)
    assert json.loads(reply.text) in ("yes", "no") and reply.usage.completion_tokens < 20


def test_a_call_may_follow_the_budget(tiny, wants):
    driver = tiny(template=THINKING_TEMPLATE, says=None)
    wants('hum\n</think>\n\n<tool_call>[{"name": "now", "arguments": {}}]</tool_call>')
    reply = driver.generate(chat("go", tools=(ToolSpec("now"),)), think_budget=3)
    assert (reply.thinking, [e.call.name for e in reply.of(p.ToolCalled)]) == ("hum", ["now"])


def test_a_model_that_does_not_think_is_left_alone(tiny):
    assert len(tiny().generate("go", think_budget=0, max_tokens=9).text) == 9
