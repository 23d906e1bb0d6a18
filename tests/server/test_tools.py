"""Tools and `logit_bias`. The server returns calls to its client, and never runs one."""

import json

import pytest

from termchat.core.message import ToolCallPart
from termchat.core.protocol import (
    Generate,
    PromptAccepted,
    ReplyFinished,
    TokenGenerated,
    ToolCalled,
)
from termchat.core.tools import ToolSpec
from termchat.server.errors import RefusalError
from termchat.server.ollama.requests import parse_chat
from termchat.server.openai.requests import parse_completion

OPENAI, OLLAMA = "/v1/chat/completions", "/api/chat"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
QUESTION = {"role": "user", "content": "Rain?"}
ASK = {"model": "tiny", "messages": [QUESTION], "tools": [WEATHER]}


@pytest.fixture
def answer(http, puppet, later):
    """The objects that a client gets, when the model says a word and makes two calls."""

    def ask(route, **fields):
        answering = later(http.post, route, json=ASK | fields)
        puppet.load()
        command = puppet.expect(Generate)
        assert command.prompt.tools == (ToolSpec("weather", "", json.dumps(SCHEMA)),)
        puppet.post(PromptAccepted(command.id, 5))
        puppet.post(TokenGenerated(command.id, "Wait."))
        for id_, city in (("a", "Oslo"), ("b", "Rome")):
            call = ToolCallPart(id_, "weather", json.dumps({"city": city}))
            puppet.post(ToolCalled(command.id, call))
        puppet.post(ReplyFinished(command.id, "stop"))
        lines = (line.removeprefix("data: ") for line in answering.result().text.splitlines())
        return [json.loads(line) for line in lines if line.startswith("{")]

    return ask


def test_openai_gets_the_calls_whole(answer):
    [choice] = answer(OPENAI)[0]["choices"]
    function = {"name": "weather", "arguments": '{"city": "Rome"}'}
    assert choice["message"]["tool_calls"][1] == {
        "id": "b",
        "type": "function",
        "function": function,
    }
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Wait.", "tool_calls")


@pytest.mark.parametrize(("parallel", "ids"), [(None, ["a", "b"]), (False, ["a"])])
def test_openai_gets_them_numbered_in_a_stream(answer, parallel, ids):
    choices = [c["choices"][0] for c in answer(OPENAI, stream=True, parallel_tool_calls=parallel)]
    calls = [call for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert [(call["index"], call["id"]) for call in calls] == list(enumerate(ids))
    assert choices[-1]["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_gets_the_arguments_as_objects(answer, stream):
    lines = answer(OLLAMA, stream=stream)
    calls = [call["function"] for line in lines for call in line["message"].get("tool_calls", ())]
    assert [call["arguments"] for call in calls] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert lines[-1]["done_reason"] == "stop"


def calling(*names, **details):
    calls = [{"function": {"name": name, "arguments": {}} | details} for name in names]
    return {"role": "assistant", "tool_calls": calls}


def pairs(request):
    messages = request.prompt.messages
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    return [(names[m.tool_result.call], m.text) for m in messages if m.tool_result]


def test_results_find_their_calls_by_id_by_name_or_in_order():
    def result(text, **naming):
        return {"role": "tool", "content": text, **naming}

    numbered = calling("a", "b", arguments='{"x": 1}')
    numbered["tool_calls"][1]["id"] = "second"
    messages = [QUESTION, numbered, result("B", tool_call_id="second"), result("A")]
    assert pairs(parse_completion({"messages": messages})) == [("b", "B"), ("a", "A")]
    messages = [QUESTION, calling("a", "b"), result("B", tool_name="b"), result("A")]
    assert pairs(parse_chat({"messages": messages})) == [("b", "B"), ("a", "A")]
    assert pairs(parse_chat({"messages": [QUESTION, result("C", tool_name="c")]})) == [("c", "C")]


@pytest.mark.parametrize("arguments", ['{"city": "Os', "[1]", [1], "", None])
def test_an_earlier_call_with_malformed_arguments_is_answered(live, arguments):
    complaint = {"role": "tool", "content": "Not valid JSON."}
    messages = [QUESTION, calling("weather", arguments=arguments), complaint]
    body = {"model": "talker", "messages": messages, "max_tokens": 1}
    assert live.post(OPENAI, json=body).json()["usage"]["prompt_tokens"] > len("Not valid JSON.")


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_allowed_tools_are_the_only_ones_on_offer(mode):
    tools = [{"type": "function", "function": {"name": "clock"}}, WEATHER]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [WEATHER]}}
    prompt = parse_completion(ASK | {"tools": tools, "tool_choice": choice}).prompt
    assert ([tool.name for tool in prompt.tools], prompt.tool_choice) == (["weather"], mode)


def test_the_nulls_that_ollamas_clients_write_are_no_keywords():
    schema = {"required": None, "properties": {"a": {"items": None, "default": None}}}
    tool = {"function": {"name": "f", "parameters": schema}}
    [spec] = parse_chat(ASK | {"tools": [tool]}).prompt.tools
    assert json.loads(spec.parameters) == {"properties": {"a": {"default": None}}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [WEATHER, WEATHER]}, "two named weather"),
        ({"tools": [{"type": "web_search"}]}, "type 'web_search'"),
        ({"tools": "weather"}, "tools must be a list"),
        ({"tools": [], "tool_choice": "required"}, "tool_choice must be"),
        ({"tool_choice": {"function": {"name": "other"}}}, "tool_choice must be"),
        ({"messages": [QUESTION, calling("a")]}, "Add a tool message"),
        ({"messages": [QUESTION, {"role": "tool", "tool_call_id": "x"}]}, "names no call"),
        ({"logit_bias": {"word": 1}}, "must map token ids"),
        ({"logit_bias": {"5": 101}}, "from -100 to 100"),
        ({"logit_bias": 7}, "must map token ids"),
    ],
)
def test_a_mistake_is_refused_by_its_field(fields, cause):
    with pytest.raises(RefusalError, match=cause):
        parse_completion(ASK | fields)


def test_logit_bias_favours_and_bans_tokens_and_is_part_of_the_cache_key(live):
    def say(bias):
        body = {"model": "talker", "prompt": "a", "temperature": 0, "logit_bias": bias}
        return live.post("/v1/completions", json=body | {"max_tokens": 6, "ignore_eos": True})

    def text(bias):
        return say(bias).json()["choices"][0]["text"]

    usual = text(None)
    assert [text({str(ord(letter)): 100}) for letter in "cd"] == ["cccccc", "dddddd"]
    assert usual[0] not in text([[ord(usual[0]), False]])
    assert (say({"999999": 1}).status_code, text({})) == (400, usual)
