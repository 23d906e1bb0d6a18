"""The Responses and Messages protocols, as their own packages read them."""

import json

import anthropic
import openai
import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import ToolCallPart, Usage
from termchat.core.protocol import (
    Generate,
    PromptAccepted,
    ReplyFinished,
    RequestFailed,
    TokenGenerated,
    ToolCalled,
)
from termchat.server.anthropic.requests import parse_message_request
from termchat.server.errors import RefusalError
from termchat.server.openai.responses.requests import parse_response_request
from tests.support.serving import client, server_over

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
QUESTION = {"role": "user", "content": "Rain?"}
WEATHER = {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}
GROUP = {"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]}
RESPONSE = {"model": "tiny", "input": [QUESTION], "tools": [GROUP, {"type": "web_search"}]}
MESSAGE = {"model": "tiny", "messages": [QUESTION], "max_tokens": 50}
MESSAGE |= {"tools": [{"name": "weather", "input_schema": SCHEMA}]}


@pytest.fixture
def gpt(http):
    with openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="unused", max_retries=0) as made:
        yield made


@pytest.fixture
def claude(http):
    with anthropic.Anthropic(base_url=str(http.base_url), api_key="unused", max_retries=0) as made:
        yield made


def accept(puppet):
    puppet.load()
    command = puppet.expect(Generate)
    puppet.post(PromptAccepted(command.id, 5))
    return command


def think_speak_and_call(puppet):
    command = accept(puppet)
    for text, thinking in [("", "Hm"), ("Wa", "m"), ("it.", ""), ("", "")]:
        puppet.post(TokenGenerated(command.id, text, thinking))
    for id_, city in (("a", "Oslo"), ("b", "Rome")):
        call = ToolCallPart(id_, command.prompt.tools[0].name, json.dumps({"city": city}))
        puppet.post(ToolCalled(command.id, call))
    puppet.post(ReplyFinished(command.id, "stop", Usage(5, 3, 9)))


def events_of(answer):
    """Fails unless each event is named after its type."""
    pairs = [event.split("\n") for event in answer.text.split("\n\n")[:-1]]
    events = [json.loads(data.removeprefix("data: ")) for _, data in pairs]
    assert [name for name, _ in pairs] == [f"event: {event['type']}" for event in events]
    return events


def turns(prompt):
    return [
        (m.role, m.thinking, m.text, [call.id for call in m.tool_calls]) for m in prompt.messages
    ]


ROUND = [
    ("user", "", "Rain?", []),
    ("assistant", "Hmm", "Wait.", ["a", "b"]),
    ("tool", "", "Wet", []),
    ("tool", "", "Error: Offline", []),
    ("user", "", "Be brief.", []),
]


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_has_its_items_and_can_be_sent_back(gpt, puppet, later, stream):
    def streamed():
        with gpt.responses.stream(**RESPONSE) as events:
            return events.get_final_response()

    asked = later(streamed) if stream else later(gpt.responses.create, **RESPONSE)
    think_speak_and_call(puppet)
    response = asked.result()
    thought, _, oslo, _ = response.output
    assert (thought.content[0].text, response.output_text) == ("Hmm", "Wait.")
    assert (oslo.namespace, oslo.name, oslo.arguments) == ("sky", "weather", '{"city": "Oslo"}')
    usage = response.usage
    assert (usage.total_tokens, usage.input_tokens_details.cached_tokens) == (14, 3)
    assert usage.output_tokens_details.reasoning_tokens == 2

    outputs = {"a": "Wet", "b": [{"type": "input_text", "text": "Error: Offline"}]}
    history = [{"role": "developer", "content": "Two"}, QUESTION]
    history += [item.model_dump(warnings=False) for item in response.output]
    history += [
        {"type": "function_call_output", "call_id": id_, "output": outputs[id_]} for id_ in outputs
    ]
    history += [{"role": "developer", "content": "Be brief."}]
    prompt = parse_response_request(RESPONSE | {"instructions": "One", "input": history}).prompt
    assert (prompt.system, turns(prompt)) == ("One\n\nTwo", ROUND)
    assert prompt.messages[1].tool_calls[0].name == prompt.tools[0].name


def test_each_event_of_a_response_fits_openais_own_types(http, puppet, later):
    asked = later(http.post, "/v1/responses", json=RESPONSE | {"stream": True})
    think_speak_and_call(puppet)
    events = TypeAdapter(list[ResponseStreamEvent]).validate_python(events_of(asked.result()))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    deltas = "".join(event.delta for event in events if event.type.endswith(".delta"))
    assert deltas == 'HmmWait.{"city": "Oslo"}{"city": "Rome"}'


def test_a_response_that_is_cut_short_is_incomplete(gpt, puppet, later):
    asked = later(gpt.responses.create, **RESPONSE, max_output_tokens=7, stream=True)
    command = accept(puppet)
    puppet.post(ReplyFinished(command.id, "length"))
    *_, last = asked.result()
    assert (command.sampling.max_tokens, last.type) == (7, "response.incomplete")
    assert last.response.incomplete_details.reason == "max_output_tokens"


def test_an_overflow_fails_a_streamed_response_with_the_code_that_codex_knows(http, puppet, later):
    asked = later(http.post, "/v1/responses", json=RESPONSE | {"stream": True})
    puppet.load()
    puppet.post(RequestFailed(puppet.expect(Generate).id, ContextOverflowError(900, 512)))
    created, _, failed = events_of(asked.result())
    assert (created["type"], failed["type"]) == ("response.created", "response.failed")
    assert failed["response"]["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize("protocol", ["responses", "messages"])
def test_a_failure_in_mid_reply_is_raised_and_gives_no_call(gpt, claude, puppet, later, protocol):
    if protocol == "responses":
        asked = later(gpt.responses.create, **RESPONSE, stream=True)
    else:
        asked = later(claude.messages.create, **MESSAGE, stream=True)
    command, seen = accept(puppet), []
    puppet.post(ToolCalled(command.id, ToolCallPart("a", "weather", '{"city": "Oslo"}')))
    puppet.post(RequestFailed(command.id, TermchatError("engine", "Out of memory.")))
    with pytest.raises((openai.APIError, anthropic.APIError), match="Out of memory"):
        seen += asked.result()
    assert seen and "Oslo" not in str(seen)


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_has_its_blocks_and_can_be_sent_back(claude, puppet, later, stream):
    def streamed():
        with claude.messages.stream(**MESSAGE) as events:
            assert next(events).message.usage.input_tokens == 5
            return events.get_final_message()

    asked = later(streamed) if stream else later(claude.messages.create, **MESSAGE)
    think_speak_and_call(puppet)
    message = asked.result()
    thought, said, oslo, _ = message.content
    assert (thought.thinking, said.text, message.stop_reason) == ("Hmm", "Wait.", "tool_use")
    assert (oslo.name, oslo.input) == ("weather", {"city": "Oslo"})
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (2, 3, 9)

    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Wet"}]},
        {"type": "tool_result", "tool_use_id": "b", "content": "Offline", "is_error": True},
        {"type": "text", "text": "Be brief."},
    ]
    reply = {"role": "assistant", "content": [block.model_dump() for block in message.content]}
    history = [QUESTION, reply, {"role": "user", "content": results}]
    assert turns(parse_message_request(MESSAGE | {"messages": history}).prompt) == ROUND


@pytest.mark.parametrize(
    ("ending", "stop", "reason"),
    [
        ("stop", None, "end_turn"),
        ("stop", "END", "stop_sequence"),
        ("length", None, "max_tokens"),
        ("context", None, "model_context_window_exceeded"),
    ],
)
def test_a_message_says_why_it_stopped(claude, puppet, later, ending, stop, reason):
    asked = later(claude.messages.create, **MESSAGE, stop_sequences=["END"])
    command = accept(puppet)
    puppet.post(ReplyFinished(command.id, ending, stop_sequence=stop or ""))
    assert (asked.result().stop_reason, asked.result().stop_sequence) == (reason, stop)
    assert (command.sampling.stop, command.sampling.max_tokens) == (("END",), 50)


def test_the_engine_names_the_stop_sequence_even_from_the_reply_cache(live):
    body = {"model": "talker", "messages": [QUESTION], "temperature": 0, "max_tokens": 9}
    said = live.post("/v1/messages", json=body).json()["content"][0]["text"]
    for _ in range(2):
        message = live.post("/v1/messages", json=body | {"stop_sequences": ["?", said[-2:]]}).json()
        assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", said[-2:])


@pytest.mark.parametrize(
    ("route", "key"),
    [("/v1/messages/count_tokens", "messages"), ("/v1/responses/input_tokens", "input")],
)
def test_tokens_are_counted_as_a_reply_counts_them_and_beyond_the_context(live, route, key):
    def count(text):
        body = {"model": "talker", key: [{"role": "user", "content": text}]}
        return live.post(route, json=body).json()["input_tokens"]

    body = {"model": "talker", "input": "Rain?", "max_output_tokens": 1}
    assert count("Rain?") == live.post("/v1/responses", json=body).json()["usage"]["input_tokens"]
    assert count("x" * 200_000) == pytest.approx(200_000, rel=0.01)


def test_anthropics_package_gets_its_own_errors_and_sends_its_key(puppet):
    def refusal(key, **fields):
        with (
            anthropic.Anthropic(base_url=url, api_key=key) as claude,
            pytest.raises(anthropic.APIStatusError) as raised,
        ):
            claude.messages.create(**MESSAGE | fields)
        assert raised.value.body["type"] == "error"
        return raised.value.status_code, raised.value.body["error"]["type"]

    with server_over(puppet, key="right") as url, client(url) as http:
        assert refusal("wrong") == (401, "authentication_error")
        assert refusal("right", model="other") == (404, "not_found_error")
        assert refusal("right", messages=[]) == (400, "invalid_request_error")
        assert http.get("/v1/models", headers={"x-api-key": ""}).status_code == 401


def test_a_changing_stamp_in_the_system_prompt_does_not_change_the_prefix():
    stamp = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1fdf3;"}
    system = [stamp, {"type": "text", "text": "Be brief."}]
    assert parse_message_request(MESSAGE | {"system": system}).prompt.system == "Be brief."


@pytest.mark.parametrize(
    ("thinking", "think", "budget"),
    [
        (None, False, None),
        ({"type": "disabled"}, False, None),
        ({"type": "adaptive"}, True, None),
        ({"type": "enabled", "budget_tokens": 64}, True, 64),
    ],
)
def test_a_message_thinks_only_on_request(thinking, think, budget):
    request = parse_message_request(MESSAGE | {"thinking": thinking})
    assert (request.prompt.think, request.sampling.get("think_budget")) == (think, budget)


def test_each_form_of_tool_choice_is_understood():
    def response(choice):
        tools = [GROUP, WEATHER]
        return parse_response_request(RESPONSE | {"tools": tools, "tool_choice": choice}).prompt

    def message(**choice):
        return parse_message_request(MESSAGE | {"tool_choice": choice})

    named = {"type": "function", "name": "weather"}
    assert response(named).tool_choice.name == "weather"
    subset = response({"type": "allowed_tools", "mode": "required", "tools": [named]})
    assert ([tool.name for tool in subset.tools], subset.tool_choice) == (["weather"], "required")
    assert response("none").tool_choice == message(type="none").prompt.tool_choice == "none"
    assert message(type="any").prompt.tool_choice == "required"
    assert message(type="tool", name="weather").prompt.tool_choice.name == "weather"
    assert message(type="auto", disable_parallel_tool_use=True).most_calls == 1


def saying(part):
    return [{"role": "user", "content": [part]}]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id. Send the whole conversation"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, r"item_reference in input\[0\]"),
        ({"input": [{"type": "function_call_output", "call_id": "x"}]}, "names no call"),
        ({"input": saying({"type": "input_file"})}, "type 'input_file'"),
        ({"input": saying({"type": "input_image", "image_url": "a.png"})}, "no URL or path"),
        ({"tools": [{"type": "code_interpreter"}]}, "type 'code_interpreter'"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice must be"),
        ({"max_output_tokens": "many"}, "^max_output_tokens must be"),
    ],
)
def test_a_mistake_in_a_response_request_is_named(fields, cause):
    with pytest.raises(TermchatError, match=cause):
        parse_response_request(RESPONSE | fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": saying({"type": "document", "source": {}})}, "type 'document'"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "type 'bash_20250124'"),
        ({"tools": [{"input_schema": SCHEMA}]}, r"tools\[0\].name is missing"),
        ({"tool_choice": {"type": "required"}}, "auto, none, any or tool"),
        ({"thinking": {"budget_tokens": "many"}}, "^thinking.budget_tokens must be"),
    ],
)
def test_a_mistake_in_a_message_request_is_named(fields, cause):
    with pytest.raises(RefusalError, match=cause):
        parse_message_request(MESSAGE | fields)
