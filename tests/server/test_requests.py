import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.sampling import MAX_SEED, SAMPLING, Sampling
from termchat.media.layout import lay_out
from termchat.server.anthropic.requests import parse_message_request
from termchat.server.errors import refusal_for
from termchat.server.ollama.requests import parse_chat, parse_generate
from termchat.server.openai.requests import parse_completion
from termchat.server.openai.responses.requests import parse_response_request
from tests.support import samples

HELLO = [{"role": "user", "content": "Hello"}]
PNG = base64.b64encode(samples.encoded(samples.quadrants())).decode()
WORDS = """model messages role content type text image_url url images prompt options format think
    response_format json_schema schema stream seed stop mirostat top_logprobs logprobs n raw system
    user assistant json_object tool_choice chat_template_kwargs max_tokens input instructions tools
    name namespace function function_call function_call_output output reasoning effort summary
    thinking source image data tool_use tool_result output_config allowed_tools mode"""
PARSERS = [
    parse_completion,
    parse_chat,
    parse_generate,
    parse_response_request,
    parse_message_request,
]
WORD = st.sampled_from(WORDS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORD | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORD, inner, max_size=3),
)


def completion(**fields):
    return parse_completion({"messages": HELLO} | fields)


@pytest.mark.parametrize("row", SAMPLING.values(), ids=list(SAMPLING))
def test_every_parameter_is_taken_under_llama_servers_name(row):
    value = (
        row.limits[1] if row.numeric else {bool: True, tuple: ["x"], str: "x"}[type(row.default)]
    )
    value = row.choices[-1] if row.choices else value
    given_ = {row.http or row.name: value}
    assert completion(**given_).sampling[row.name] == row.parse(value)
    if row.name != "n_probs":
        assert parse_generate({"options": given_}).sampling[row.name] == row.parse(value)


@pytest.mark.parametrize(
    "key", ["think_budget", "reasoning_budget_tokens", "thinking_budget_tokens"]
)
def test_a_budget_for_thinking_is_taken_under_each_name(key):
    assert completion(**{key: 64}).sampling["think_budget"] == 64


@pytest.mark.parametrize(
    ("word", "think", "effort"),
    [
        ("none", False, "auto"),
        ("minimal", True, "low"),
        ("high", True, "high"),
        ("xhigh", True, "max"),
    ],
)
def test_an_effort_reaches_the_template(word, think, effort):
    for ask in (
        completion(reasoning_effort=word),
        completion(chat_template_kwargs={"reasoning_effort": word}),
        parse_generate({"prompt": "Hi", "think": word}),
        parse_response_request({"input": "Hi", "reasoning": {"effort": word}}),
    ):
        assert (ask.prompt.think, ask.sampling["reasoning_effort"]) == (think, effort)


def test_what_older_clients_send_is_accepted():
    ask = completion(
        mirostat=False, slot_id=-1, stop=None, seed=-1, n_predict=-1, repeat_last_n=-1, tools=[]
    )
    assert Sampling(**ask.sampling) == Sampling(repeat_last_n=-1)
    assert completion(mirostat=True, stop="x").sampling.items() >= {
        ("mirostat", 1),
        ("stop", ("x",)),
    }


@given(st.integers(-(2**63), 2**63))
def test_a_seed_of_any_size_is_brought_into_range(seed):
    assert -1 <= completion(seed=seed).sampling["seed"] <= MAX_SEED


def test_a_wrong_value_is_named_as_the_client_wrote_it():
    with pytest.raises(TermchatError, match=r"^tfs_z must be a number from 0 to 1"):
        completion(tfs_z=7)


@pytest.mark.parametrize(
    ("fields", "alternatives", "n_probs"),
    [
        ({}, None, 0),
        ({"logprobs": True}, 0, 1),
        ({"logprobs": True, "top_logprobs": 3}, 3, 3),
        ({"n_probs": 2}, 2, 2),
    ],
)
def test_probabilities_are_measured_only_on_request(fields, alternatives, n_probs):
    ask = completion(**fields)
    assert (ask.alternatives, ask.sampling["n_probs"]) == (alternatives, n_probs)


def test_each_way_to_ask_for_json_gives_a_schema():
    schema = {"type": "array"}
    output = {"format": {"type": "json_schema", "schema": schema}}
    asks = [
        completion(json_schema=schema),
        completion(response_format={"type": "json_schema", "json_schema": {"schema": schema}}),
        completion(response_format={"type": "json_object", "schema": schema}),
        parse_chat({"format": schema}),
        parse_response_request({"input": "Hi", "text": output}),
        parse_message_request({"messages": HELLO, "output_config": output}),
    ]
    assert [json.loads(ask.sampling["schema"]) for ask in asks] == [schema] * 6


def test_images_keep_their_place_among_the_text():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    content = [{"type": "text", "text": "A"}, image, {"type": "text", "text": "B"}]
    first, _, last = content
    block = {"type": "image", "source": {"type": "base64", "data": PNG}}
    part = {"type": "input_image", "image_url": image["image_url"]["url"]}
    asks = [
        completion(messages=[{"role": "user", "content": content}]),
        parse_response_request({"input": [{"role": "user", "content": [first, part, last]}]}),
        parse_message_request({"messages": [{"role": "user", "content": [first, block, last]}]}),
        parse_generate({"prompt": "A[img-0]B", "images": [PNG]}),
    ]
    for ask in asks:
        before, file, after = lay_out(ask.prompt.messages[0])
        assert (before, file.source, after) == ("A", base64.b64decode(PNG), "B")


def test_system_messages_become_the_system_prompt():
    system = [{"role": "system", "content": "One"}, {"role": "developer", "content": "Two"}]
    prompt = completion(messages=system + HELLO, reasoning_effort="none").prompt
    assert (prompt.system, len(prompt.messages), prompt.think) == ("One\n\nTwo", 1, False)


@pytest.mark.parametrize("read", [parse_completion, parse_chat])
def test_system_messages_alone_are_the_question(read):
    prompt = read({"messages": [{"role": "system", "content": "Name a colour."}]}).prompt
    [question] = prompt.messages
    assert (prompt.system, question.role, question.text) == ("", "user", "Name a colour.")


@given(st.dictionaries(WORD, JSON, max_size=3), st.dictionaries(WORD, JSON, max_size=2))
def test_any_json_is_understood_or_refused_as_the_clients_fault(fields, message):
    body = dict.fromkeys(("messages", "input"), (HELLO[0] | message,)) | fields
    for read in PARSERS:
        try:
            ask = read(body)
        except TermchatError as error:
            assert refusal_for(error).status == 400
        else:
            assert SAMPLING.parse(ask.sampling) == ask.sampling


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"stream": "yes"}, "stream must be true or false."),
        ({"messages": [*HELLO, 3]}, "messages[1] must be a JSON object."),
        ({"messages": [{"content": 3}]}, "messages[0].content must be a string or a list."),
        (
            {"messages": [{"content": [{"text": 3}]}]},
            "messages[0].content[0].text must be a string.",
        ),
    ],
)
def test_a_field_of_the_wrong_type_is_named_by_its_path(fields, problem):
    with pytest.raises(TermchatError) as refusal:
        completion(**fields)
    assert refusal.value.message == problem


@pytest.mark.parametrize("read", PARSERS)
def test_null_counts_as_absent(read):
    nulls = dict.fromkeys(WORDS.split())
    body = {"messages": HELLO, "input": HELLO}
    body |= {"prompt": "Hello"} if read is parse_generate else {}
    assert read(nulls | body | {"messages": [nulls | HELLO[0]]}) == read(body)


def test_half_an_emoji_becomes_the_replacement_character():
    asks = [
        completion(messages=[{"role": "user", "content": "a\ud83d"}]),
        parse_generate({"prompt": "a\ud83d"}),
    ]
    assert [ask.prompt.messages[0].text for ask in asks] == ["a\ufffd"] * 2
