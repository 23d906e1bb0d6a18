"""The packages that agents are written with, each through a tool round on a real model."""

import json

import agents
import anthropic
import openai
import pytest
from pydantic import BaseModel

from tests.support.serving import termchat_server

QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "get_weather", "description": "Get the current weather in a city."}
FORECAST = "Snow, 17 degrees below zero."


def serving(home, model, *flags):
    (home / "termchat").mkdir(exist_ok=True)
    (home / "termchat/config.toml").write_text("[sampling]\ntemperature = 0\nmax_tokens = 40\n")
    return termchat_server(home, "-m", str(model.path), "--threads", "1", "--ctx", "512", *flags)


def openai_at(url, kind=openai.OpenAI):
    return kind(base_url=f"{url}/v1", api_key="unused", max_retries=0)


@pytest.fixture(scope="module")
def url(tool_model, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), tool_model) as (address, _):
        yield address


def test_openai_has_a_tool_round_and_its_conversation_outlasts_a_restart(tool_model, tmp_path):
    asked = {"model": "", "tools": [TOOL | {"type": "function", "parameters": CITY}]}
    with serving(tmp_path, tool_model, "--cache") as (url, _), openai_at(url) as gpt:
        with gpt.responses.stream(input=[QUESTION], **asked) as stream:
            [call] = stream.get_final_response().output
        assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
        result = {"type": "function_call_output", "call_id": call.call_id, "output": FORECAST}
        answer = gpt.responses.create(input=[QUESTION, call, result], **asked)
        assert "17" in answer.output_text
    history = [QUESTION, call, result, *answer.output, {"role": "user", "content": "Thanks."}]
    with serving(tmp_path, tool_model, "--cache") as (url, _), openai_at(url) as gpt:
        usage = gpt.responses.create(input=history, max_output_tokens=1, **asked).usage
    assert usage.input_tokens_details.cached_tokens >= answer.usage.input_tokens


def test_without_the_cache_flag_an_agents_conversation_leaves_nothing(tool_model, tmp_path):
    earlier = [QUESTION, {"role": "assistant", "content": FORECAST}, QUESTION]
    tools = [TOOL | {"type": "function", "parameters": CITY}]
    with serving(tmp_path, tool_model) as (url, _), openai_at(url) as gpt:
        gpt.responses.create(model="", input=earlier, tools=tools, max_output_tokens=1)
    assert {path.suffix for path in tmp_path.rglob("entries/*")} <= {".models"}


async def test_the_agents_package_runs_its_tool_and_answers_from_it(url):
    cities = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return FORECAST

    agents.set_tracing_disabled(True)
    async with openai_at(url, openai.AsyncOpenAI) as gpt:
        agent = agents.Agent("a", model=agents.OpenAIResponsesModel("", gpt), tools=[get_weather])
        run = agents.Runner.run_streamed(agent, QUESTION["content"])
        async for _ in run.stream_events():
            pass
    assert (cities, "17" in run.final_output) == (["Oslo"], True)


def test_anthropic_has_a_tool_round_and_counts_its_prompt(url):
    asked = {"model": "", "tools": [TOOL | {"input_schema": CITY}]}
    with anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0) as claude:
        with claude.messages.stream(messages=[QUESTION], max_tokens=40, **asked) as stream:
            [call] = stream.get_final_message().content
        assert (call.name, call.input) == ("get_weather", {"city": "Oslo"})
        result = {"type": "tool_result", "tool_use_id": call.id, "content": FORECAST}
        history = [QUESTION, {"role": "assistant", "content": [call]}]
        history.append({"role": "user", "content": [result]})
        answer = claude.messages.create(messages=history, max_tokens=40, **asked)
        count = claude.messages.count_tokens(messages=history, **asked).input_tokens
    assert "17" in answer.content[0].text
    assert answer.usage.cache_read_input_tokens == count - answer.usage.input_tokens > 100


def test_both_packages_parse_a_reply_into_a_class(url):
    class Place(BaseModel):
        city: str

    question = [{"role": "user", "content": "Name the capital of France, as JSON."}]
    with openai_at(url) as gpt, anthropic.Anthropic(base_url=url, api_key="unused") as claude:
        response = gpt.responses.parse(model="", input=question, text_format=Place)
        message = claude.messages.parse(
            model="", messages=question, max_tokens=40, output_format=Place
        )
    assert response.output_parsed == message.parsed_output == Place(city="Paris")
