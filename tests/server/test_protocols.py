import json
import re
from concurrent.futures import as_completed
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice

import httpx
import pytest

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import Usage
from termchat.core.protocol import (
    Cancel,
    Generate,
    Load,
    PromptAccepted,
    ReplyFinished,
    RequestFailed,
    TokenGenerated,
    TokenProbability,
)
from termchat.server import service, transport
from tests.models import builders
from tests.support.serving import Puppet, client, server_over, wait_for

OPENAI, CHAT, GENERATE = "/v1/chat/completions", "/api/chat", "/api/generate"
HELLO = {"model": "tiny", "messages": [{"role": "user", "content": "Hello"}], "prompt": "Hello"}


def hello(route):
    return {"input": "Hello"} if route == "/v1/responses" else HELLO


def accept(puppet):
    request = puppet.expect(Generate).id
    puppet.post(PromptAccepted(request, 5))
    return request


def think_and_answer(puppet):
    request = accept(puppet)
    puppet.post(TokenGenerated(request, "", "Hmm"))
    puppet.post(TokenGenerated(request, "Hi\u2028", "", TokenProbability("Hi", 0.0, ())))
    puppet.post(ReplyFinished(request, "context", Usage(5, 3, 2)))


def message_of(route, body):
    """Fails unless the error has the shape of the route's protocol."""
    error = json.loads(body.removeprefix("data: "))["error"]
    if route.startswith("/api/"):
        assert isinstance(error, str)
        return error
    assert set(error) == {"message", "type", "param", "code"}
    return error["message"]


def test_an_openai_stream_carries_thinking_usage_and_done(http, puppet, later):
    options = {"stream": True, "logprobs": True, "stream_options": {"include_usage": True}}
    asked = later(http.post, OPENAI, json=HELLO | options)
    puppet.load()
    think_and_answer(puppet)
    *events, done, rest = asked.result().text.split("\n\n")
    role, thought, said, end, figures = (json.loads(e.removeprefix("data: ")) for e in events)
    assert asked.result().headers["content-type"] == "text/event-stream"
    assert (done, rest) == ("data: [DONE]", "")
    assert role["choices"][0]["delta"]["role"] == "assistant"
    assert thought["choices"][0]["delta"]["reasoning_content"] == "Hmm"
    assert said["choices"][0]["logprobs"]["content"][0]["logprob"] == -9999
    assert end["choices"][0]["finish_reason"] == "length"
    assert (figures["choices"], figures["usage"]["total_tokens"]) == ([], 7)


def test_ollama_streams_one_object_a_line_unless_told_not_to(http, puppet, later):
    asked = later(http.post, CHAT, json=HELLO)
    puppet.load()
    think_and_answer(puppet)
    thought, said, end = map(json.loads, asked.result().text.splitlines())
    assert (thought["message"]["thinking"], said["message"]["content"]) == ("Hmm", "Hi\u2028")
    assert (end["done"], end["eval_count"], end["message"]["content"]) == (True, 2, "")
    asked = later(http.post, GENERATE, json=HELLO | {"stream": False})
    think_and_answer(puppet)
    assert asked.result().json().items() >= {("response", "Hi\u2028"), ("thinking", "Hmm")}


def test_an_empty_ollama_request_only_loads_the_model(http, puppet, later):
    asked = later(http.post, GENERATE, json={"model": "Tiny:latest"})
    puppet.load()
    assert asked.result().json()["done_reason"] == "load"
    assert puppet.commands.empty()


def test_health_is_503_until_the_model_has_loaded(puppet):
    with server_over(puppet, model="tiny") as url, client(url) as http:
        assert http.get("/health").status_code == 503
        puppet.load()
        wait_for(lambda: http.get("/health").json() == {"status": "ok"})
        assert http.get("/v1/models").json()["data"][0]["meta"]["n_ctx"] == 512


def test_health_says_when_the_engine_is_stuck_even_after_its_client_left(http, puppet, monkeypatch):
    monkeypatch.setattr(service, "STALLED_AFTER_S", 0)
    assert http.get("/health").is_success
    connection = HTTPConnection(http.base_url.host, http.base_url.port)
    connection.request("POST", OPENAI, json.dumps(HELLO))
    puppet.load()
    request = accept(puppet)
    connection.close()
    puppet.expect(Cancel)
    stuck = http.get("/health")
    assert (stuck.status_code, stuck.json()["error"]["code"]) == (503, "stalled")
    monkeypatch.setattr(service, "STALLED_AFTER_S", 60)
    assert http.get("/health").is_success
    monkeypatch.setattr(service, "STALLED_AFTER_S", 0)
    puppet.post(ReplyFinished(request, "cancelled"))
    assert http.get("/health").is_success


def test_each_request_gets_a_line_in_the_log_without_its_text(http, puppet, later, caplog):
    asked = later(http.post, f"{CHAT}?key=Hello", json=HELLO)
    puppet.load()
    think_and_answer(puppet)
    asked.result()
    http.post(OPENAI, json={"messages": [{"role": "Hello"}]})
    http.get("/a%0Ab", headers={"Origin": "tauri://localhost"})
    wait_for(lambda: len(caplog.messages) == 3)
    served, refused, foreign = (re.sub(r" in [\d.]+ s", "", line) for line in caplog.messages)
    assert served == "127.0.0.1 POST /api/chat 200, tiny, 5 tokens in, 2 out"
    assert refused == f"127.0.0.1 POST {OPENAI} 400, invalid_value"
    assert "--allow-origin tauri://localhost" in foreign and "\n" not in foreign


@pytest.mark.parametrize("route", [OPENAI, CHAT])
def test_each_bad_request_gets_its_status_and_the_next_one_works(
    http, puppet, later, monkeypatch, route
):
    def showing(image):
        parts = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}]
        content = {"content": parts} if route == OPENAI else {"images": [image]}
        return json.dumps({"messages": [{"role": "user", **content}]})

    monkeypatch.setattr(transport, "MAX_BODY", 10**5)
    for body, status, said in [
        ("{broken", 400, "not valid JSON"),
        (b"\xff\xff\xff", 400, "not valid JSON"),
        ("[" * 50_000, 400, "not valid JSON"),
        ("[]", 400, "JSON object"),
        (showing("%%%"), 400, "not valid base64"),
        (showing("aGVsbG8="), 400, "not an image"),
        (showing("iVBORw0KGgoAAAAN"), 400, "damaged"),
        (json.dumps(HELLO | {"model": "tinny"}), 404, "Did you mean tiny?"),
        (json.dumps(HELLO | {"tools": [{"type": "function"}]}), 400, "tools[0].function.name"),
        (json.dumps({"messages": [{"role": "function", "content": "4"}]}), 400, "or tool"),
        (json.dumps({"messages": "Hello"}), 400, "must be a list"),
        (" " * 10**7, 413, "limit"),
        (iter([b" " * 10**5] * 3), 413, "limit"),
    ]:
        refused = http.post(route, content=body)
        assert refused.status_code == status
        assert said in message_of(route, refused.text)
    asked = later(http.post, route, json=HELLO)
    puppet.load()
    think_and_answer(puppet)
    assert asked.result().status_code == 200


def test_an_unknown_route_or_method_is_refused_in_the_protocols_shape(http):
    for route, status in [("/v1/audio/speech", 404), ("/api/me", 404), (CHAT, 405)]:
        refused = http.get(route)
        assert refused.status_code == status
        assert route in message_of(route, refused.text)


@pytest.mark.parametrize("route", [OPENAI, GENERATE])
def test_a_failure_in_mid_reply_ends_the_stream_with_its_cause(http, puppet, later, route):
    asked = later(http.post, route, json=HELLO | {"stream": True})
    puppet.load()
    request = accept(puppet)
    puppet.post(TokenGenerated(request, "Half"))
    puppet.post(RequestFailed(request, TermchatError("engine", "Out of memory.")))
    *_, said, failure = filter(None, asked.result().text.splitlines())
    assert "Half" in said
    assert message_of(route, failure) == "Out of memory."


@pytest.mark.parametrize(
    ("route", "ping"),
    [
        (OPENAI, '"delta": {"content": ""}'),
        ("/v1/completions", '"text": ""'),
        (CHAT, '"content": ""'),
        (GENERATE, '"response": ""'),
        ("/v1/responses", '"type": "response.in_progress"'),
        ("/v1/messages", '"type": "ping"'),
    ],
)
def test_a_stream_stays_alive_while_its_prompt_is_read(
    http, puppet, later, monkeypatch, route, ping
):
    def three_pings():
        with http.stream("POST", route, json=hello(route) | {"stream": True}) as stream:
            return list(islice((line for line in stream.iter_lines() if ping in line), 3))

    monkeypatch.setattr(service, "KEEP_ALIVE_S", 0.01)
    asked = later(three_pings)
    puppet.load()
    accept(puppet)
    assert len(asked.result()) == 3


def test_a_stuck_engine_lets_its_clients_time_out(http, puppet, later, monkeypatch):
    monkeypatch.setattr(service, "KEEP_ALIVE_S", 0.01)
    monkeypatch.setattr(service, "STALLED_AFTER_S", 0)
    asked = later(http.post, OPENAI, json=HELLO | {"stream": True}, timeout=0.5)
    puppet.load()
    accept(puppet)
    assert isinstance(asked.exception(timeout=30), httpx.ReadTimeout)


@pytest.mark.parametrize("route", [OPENAI, CHAT, "/v1/responses", "/v1/messages"])
def test_an_overflow_has_the_phrases_that_clients_search_for(http, puppet, later, route):
    asked = later(http.post, route, json=hello(route))
    puppet.load()
    puppet.post(RequestFailed(puppet.expect(Generate).id, ContextOverflowError(8429, 8192)))
    refused = asked.result()
    assert refused.status_code == 400
    assert "this model's maximum context length is 8192 tokens" in refused.text.lower()
    assert "prompt is too long: 8429 tokens > 8192 maximum" in refused.text


@pytest.mark.parametrize("route", [OPENAI, CHAT])
def test_a_full_queue_says_when_to_try_again(http, puppet, later, route):
    running = later(http.post, route, json=HELLO)
    puppet.load()
    request = accept(puppet)
    others = [later(http.post, route, json=HELLO) for _ in range(2)]
    refused = next(as_completed(others)).result()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "queue is full" in message_of(route, refused.text)
    puppet.post(ReplyFinished(request, "stop"))
    think_and_answer(puppet)
    assert sorted(asked.result().status_code for asked in (running, *others)) == [200, 200, 503]


@pytest.mark.parametrize("stream", [True, False])
def test_n_writes_its_choices_together_and_counts_the_prompt_once(http, puppet, later, stream):
    asked = later(http.post, OPENAI, json=HELLO | {"n": 2, "seed": 7, "stream": stream})
    puppet.load(parallel=4)
    commands = []
    for _ in range(2):
        commands.append(puppet.expect(Generate))
        puppet.post(PromptAccepted(commands[-1].id, 5))
    assert [command.sampling.seed for command in commands] == [7, 8]
    for command, word, reason in zip(
        commands[::-1], ["Two", "One"], ["length", "stop"], strict=True
    ):
        puppet.post(TokenGenerated(command.id, word))
        puppet.post(ReplyFinished(command.id, reason, Usage(5, 0, 1)))
    lines = [line.removeprefix("data: ") for line in asked.result().text.splitlines()]
    objects = [json.loads(line) for line in lines if line.startswith("{")]
    said = {0: "", 1: ""}
    for choice in (choice for each in objects for choice in each["choices"]):
        text = choice["delta" if stream else "message"].get("content", "")
        said[choice["index"]] += text + (choice["finish_reason"] or "")
    assert said == {0: "Onestop", 1: "Twolength"}
    assert (objects[-1]["usage"]["prompt_tokens"], objects[-1]["usage"]["total_tokens"]) == (5, 7)


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_cancels_its_reply(http, puppet, stream):
    connection = HTTPConnection(http.base_url.host, http.base_url.port)
    connection.request("POST", OPENAI, json.dumps(HELLO | {"stream": stream}))
    puppet.load()
    request = accept(puppet)
    connection.close()
    assert puppet.expect(Cancel).id == request


def test_stopping_the_server_tells_an_open_request_why(puppet, later):
    with server_over(puppet) as url:
        http = client(url)
        asked = later(http.post, OPENAI, json=HELLO)
        puppet.load()
        accept(puppet)
    with closing(http):
        assert "shutting down" in message_of(OPENAI, asked.result().text)
    assert puppet.closed


def test_a_request_outranks_the_config_which_outranks_the_model(folders, later):
    recommended = {f"general.sampling.{key}": 0.125 for key in ("temp", "top_p", "min_p")}
    builders.model(folders.models / "tiny.gguf", recommended)
    folders.config_file.write_text("sampling = { temperature = 0.2, top_p = 0.2 }")
    with server_over(puppet := Puppet()) as url, client(url) as http:
        asked = later(http.post, OPENAI, json=HELLO | {"temperature": 0.3, "cache_prompt": False})
        puppet.load()
        command = puppet.expect(Generate)
        puppet.post(ReplyFinished(command.id, "stop"))
        asked.result()
    sampling = command.sampling
    assert (sampling.temperature, sampling.top_p, sampling.min_p) == (0.3, 0.2, 0.125)
    assert command.prompt.whole and not (command.replay or command.reuse)


def test_a_failed_load_hides_the_models_folder(http, puppet, later):
    asked = later(http.post, CHAT, json=HELLO)
    load = puppet.expect(Load)
    puppet.post(RequestFailed(load.id, TermchatError("model", f"{load.model.path} is cut short.")))
    assert message_of(CHAT, asked.result().text) == "tiny.gguf is cut short."
