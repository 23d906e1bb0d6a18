"""SmolLM3-3B, which really thinks and calls tools: `make test-large`."""

import pytest

import termchat

SUM = "What is 12 + 30?"


@pytest.fixture
def model(large_model):
    with termchat.load(str(large_model.path), ctx=2048) as loaded:
        yield loaded


def test_it_answers_rightly_once_its_thinking_is_cut_short(model):
    chat = model.chat(system="Be brief.")
    answer = chat.send(SUM, temperature=0, think_budget=24, max_tokens=200).answer()
    assert "42" in answer.text and "think>" not in answer.text + answer.thinking
    assert 8 < len(answer.thinking.split()) <= 24 and answer.timings.thinking_s > 0


def test_it_does_not_think_when_told_not_to(model):
    answer = model.chat(think=False).send(SUM, temperature=0, max_tokens=60).answer()
    assert "42" in answer.text and not answer.thinking


@pytest.mark.parametrize("think", [False, True])
def test_it_calls_a_tool_and_answers_from_the_result(model, think):
    def temperature(city: str) -> str:
        """Gives the temperature in a city right now."""
        return f"It is 17 degrees in {city}."

    chat = model.chat(system="Use the tools.", think=think, tools=[temperature])
    settings = {"temperature": 0, "think_budget": 60, "max_tokens": 200}
    answer = chat.send("How warm is it in Oslo right now?", **settings).answer()
    assert [call.arguments for call in answer.tool_calls] == [{"city": "Oslo"}]
    assert "17" in answer.text
