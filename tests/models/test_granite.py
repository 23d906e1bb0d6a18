"""The real Granite 350M, as termchat imports it."""

import termchat
from termchat.engine.calls.dialects import DIALECTS
from termchat.engine.prompt.template import JinjaTemplate
from termchat.engine.prompt.tool_offer import probe_support


def test_granite_answers_and_ends_its_reply(tool_model):
    with termchat.load(tool_model.path, ctx=1024) as model:
        chat = model.chat(temperature=0, max_tokens=60)
        first = chat.send("What is the capital of France?").answer()
        second = chat.send("And of Italy?").answer()
    assert "Paris" in first.text and "Rome" in second.text
    assert first.finish_reason == second.finish_reason == "stop"
    assert second.usage.cached_tokens >= first.usage.prompt_tokens


def test_granite_calls_a_tool_through_its_own_template_and_uses_the_result(tool_model):
    asked = []

    def weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "17 degrees and foggy"

    with termchat.load(tool_model.path, ctx=1024) as model:
        chat = model.chat(tools=[weather], temperature=0, max_tokens=80)
        answer = chat.send("What is the weather in Oslo?").answer()
    assert asked == ["Oslo"]
    assert "17" in answer.text


def test_granites_template_shows_tools_and_calls_so_that_no_instruction_is_added(tool_model):
    support = probe_support(JinjaTemplate(tool_model.header.template, "", ""), lambda _: False)
    assert support.dialect == DIALECTS["hermes"]
    assert support.shows_tools and support.shows_calls
