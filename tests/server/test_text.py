"""`/v1/completions`, `/tokenize` and `/detokenize`, on a tiny model whose tokens are bytes."""

import json

import pytest

from termchat.server.openai.token_routes import MAX_LENGTH

ROUTE, START, STOP = "/v1/completions", 258, 260


def complete(http, **body):
    return http.post(ROUTE, json={"temperature": 0} | body).json()


def test_text_and_tokens_go_both_ways(live):
    def tokens(**body):
        return live.post("/tokenize", json={"content": "é<|stop|>"} | body).json()["tokens"]

    assert tokens() == [*"é".encode(), STOP]
    assert tokens(add_special=True) == [START, *tokens()]
    assert tokens(parse_special=False) == list("é<|stop|>".encode())
    assert [each["piece"] for each in tokens(with_pieces=True)] == [[195], [169], "<|stop|>"]
    assert tokens(content=None) == []
    assert live.post("/detokenize", json={"tokens": tokens()}).json() == {"content": "é<|stop|>"}
    for body in ({"tokens": [-1]}, {"tokens": ["a"]}, {"content": "a" * (MAX_LENGTH + 1)}):
        assert live.post("/detokenize", json=body).status_code == 400


def test_a_text_is_carried_on_with_no_template_for_16_tokens(live):
    answer = complete(live, prompt="abc")
    [choice] = answer["choices"]
    raw = {"prompt": "abc", "raw": True, "options": {"temperature": 0, "num_predict": 16}}
    assert (
        choice["text"]
        == live.post("/api/generate", json=raw | {"stream": False}).json()["response"]
    )
    assert (answer["object"], choice["finish_reason"]) == ("text_completion", "length")
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (4, 16)
    assert complete(live, prompt=list(b"abc"))["choices"] == [choice]
    assert complete(live, prompt="abc", echo=True)["choices"][0]["text"] == "abc" + choice["text"]


def test_each_prompt_gets_its_choices_in_order_whole_or_streamed(live):
    body = {"prompt": ["a", "bcd"], "n": 2, "max_tokens": 5, "echo": True, "temperature": 0}
    whole = complete(live, **body)
    texts = [choice["text"] for choice in whole["choices"]]
    assert [text[:-5] for text in texts] == ["a", "a", "bcd", "bcd"]
    assert whole["usage"]["prompt_tokens"] == 6
    streaming = body | {"stream": True, "stream_options": {"include_usage": True}}
    *lines, done = filter(None, live.post(ROUTE, json=streaming).text.splitlines())
    *chunks, figures = (json.loads(line.removeprefix("data: ")) for line in lines)
    said = [""] * 4
    for choice in (chunk["choices"][0] for chunk in chunks):
        said[choice["index"]] += choice["text"] + (choice["finish_reason"] or "")
    assert said == [f"{text}length" for text in texts]
    assert (done, figures["usage"]["completion_tokens"]) == ("data: [DONE]", 20)


def test_probabilities_come_in_the_older_form(live):
    [choice] = complete(live, prompt="abc", max_tokens=3, logprobs=2)["choices"]
    logprobs = choice["logprobs"]
    assert ("".join(logprobs["tokens"]), logprobs["text_offset"]) == (choice["text"], [3, 4, 5])
    first = logprobs["top_logprobs"][0]
    assert len(first) in (2, 3)
    assert first[logprobs["tokens"][0]] == logprobs["token_logprobs"][0] < 0


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"prompt": ""}, "prompt is empty"),
        ({"prompt": {"a": 1}}, "prompt must be"),
        ({"prompt": ["a"] * 100, "n": 2}, "128 choices in all"),
        ({"suffix": "end"}, "support suffix"),
        ({"best_of": 3}, "support best_of"),
        ({"echo": True, "logprobs": 0}, "echo together with logprobs"),
        ({"logprobs": "all"}, "logprobs"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(http, body, said):
    assert said in complete(http, **{"prompt": "a"} | body)["error"]["message"]
