"""What particular servers do, scripted from their own source and documents."""

import json
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from termchat.core import protocol as p
from termchat.core.loading import Remote
from termchat.core.message import Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.tools import ToolSpec
from termchat.remote import client
from termchat.remote.discovery import list_models
from tests.remote.driving import DONE, chunk, event, saying
from tests.support.serving import Answer

QUESTION = Message.of("user", "What changed?")
CALL = {"index": 0, "id": "a", "function": {"name": "log", "arguments": "{}"}}
RESULT = Message.of_result(ToolResultPart("a", "Nothing"))
LONG = "The pier is closed. " * 2000


def counting(read, **usage):
    figures = event({"usage": {"prompt_tokens": read, **usage}})
    return Answer([chunk("Yes", "stop"), figures, DONE])


def busy(status, retry_after):
    answer = Answer.whole({"error": {"message": "Slow down"}}, status)
    answer.headers["Retry-After"] = retry_after
    return answer


def completions(remote):
    return [each.body for each in remote.requests if each.target == "/v1/chat/completions"]


@pytest.fixture
def ollama(remote):
    remote.lists("model", owned_by="library")
    remote.answers["/api/version"] = [Answer.whole({"version": "0.24.0"})]
    remote.answers["/api/show"] = [Answer.whole({"capabilities": ["completion", "thinking"]})]
    loaded = [{"name": "other", "context_length": 512}, {"name": "model", "context_length": 4096}]
    remote.answers["/api/ps"] = [Answer.whole({"models": loaded})]
    return remote


@pytest.fixture
def ask(driver):
    def ask(*messages):
        prompt = Prompt((QUESTION, *messages), tools=(ToolSpec("log"),))
        return driver.do(lambda id_: p.Generate(id_, driver.model, prompt, Sampling()))

    return ask


def test_ollama_is_asked_for_the_context_once_it_has_loaded_the_model(driver, ollama):
    assert driver.load(ollama.url).last.info.context == 4096
    assert [each.target for each in ollama.requests[-2:]] == ["/api/generate", "/api/ps"]


@pytest.mark.parametrize(
    ("shown", "context"),
    [({}, 4096), ({"parameters": "top_k  9\nnum_ctx   8192"}, 8192), ({"remote_host": "x"}, 0)],
)
def test_an_ollama_that_lists_no_context_has_its_default(driver, ollama, shown, context):
    ollama.answers |= {"/api/show": [Answer.whole(shown)], "/api/ps": [Answer.whole({})]}
    assert driver.load(ollama.url).last.info.context == context


@pytest.mark.parametrize(("text", "read"), [(LONG, 2050), ("1," * 1500, 2050), ("1," * 1500, 4096)])
def test_a_prompt_that_ollama_would_cut_is_refused_before_any_reply(driver, ollama, text, read):
    ollama.replies(counting(read))
    driver.load(ollama.url)
    [refused] = driver.ask(text).events
    assert refused.error.kind == "context"
    assert "context of 4,096 tokens" in refused.error.message


def test_old_turns_give_way_before_ollama_drops_them_in_silence(driver, ollama):
    ollama.replies(counting(20))
    driver.load(ollama.url)
    reply = driver.ask(LONG, Message.of("assistant", "Noted."), "And?")
    assert (reply.text, reply.events[0].dropped_messages) == ("Yes", 2)
    assert [body["messages"] for body in completions(ollama)] == [
        [{"role": "user", "content": "And?"}]
    ]


@pytest.mark.parametrize(("without_first", "dropped"), [("whole", 2), ("shorter", 0)])
def test_ollamas_own_rendering_shows_whether_an_old_turn_fits(
    driver, ollama, without_first, dropped
):
    rendered = ({"_debug_info": {"rendered_template": t}} for t in ("whole", without_first))
    ollama.replies(*map(Answer.whole, rendered), saying("Yes"))
    driver.load(ollama.url)
    reply = driver.ask("1," * 1500, Message.of("assistant", "Noted."), "And?")
    assert (reply.text, reply.events[0].dropped_messages) == ("Yes", dropped)


def test_a_cut_by_any_server_is_an_error_and_is_foreseen_from_then_on(driver, remote):
    remote.replies(counting(2050))
    driver.load(remote.url)
    cut = driver.ask(LONG)
    assert cut.text == "Yes" and "cut the prompt: it read 2,050 of about" in cut.error
    again = driver.ask(LONG)
    assert (again.text, again.last.error.kind) == ("", "context")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (LONG, counting(10_000)),
        (LONG, counting(0)),
        (LONG, counting(9, prompt_tokens_details={"cached_tokens": 9991})),
        (("-" * 79 + "\n" + " " * 40 + "pass\n") * 500, counting(2000)),
    ],
    ids=["whole", "uncounted", "cached apart", "ruled and indented"],
)
def test_a_prompt_that_was_read_whole_is_no_cut(driver, remote, text, answer):
    remote.replies(answer)
    driver.load(remote.url)
    assert driver.ask(text).last.reason == "stop"


@pytest.mark.parametrize(
    ("finish", "cause"),
    [
        ("content_filter", "content filter"),
        ("abort", "aborted"),
        ("error", "failed"),
        ("insufficient_system_resource", "too busy"),
    ],
)
def test_a_reply_that_the_server_broke_off_fails_and_runs_no_call(
    driver, remote, ask, finish, cause
):
    remote.replies(Answer([chunk("Half", tool_calls=[CALL]), chunk(finish=finish), DONE]))
    driver.load(remote.url)
    reply = ask()
    assert reply.text == "Half" and cause in reply.error and not reply.of(p.ToolCalled)


@pytest.mark.parametrize(("finish", "reason"), [("eos", "stop"), ("model_length", "length")])
def test_other_words_for_an_end_are_understood(driver, remote, finish, reason):
    remote.replies(Answer([chunk(refusal="No.", finish=finish), DONE]))
    driver.load(remote.url)
    reply = driver.ask("Hi")
    assert (reply.text, reply.last.reason) == ("No.", reason)


def test_retry_after_is_waited_out_in_seconds_or_as_a_date(driver, remote):
    past = format_datetime(datetime.now(UTC) - timedelta(seconds=5), usegmt=True)
    remote.replies(busy(429, "1"), busy(503, past), saying("Now"))
    driver.load(remote.url)
    reply = driver.ask("Hi")
    assert reply.text == "Now"
    assert [notice.message for notice in reply.of(p.NoticeRaised)] == [
        "box answered HTTP 429: Slow down. Asking again in 1 s.",
        "box answered HTTP 503: Slow down. Asking again in 0 s.",
    ]


@pytest.mark.parametrize(
    ("retry_after", "requests", "ending"),
    [("3600", 1, "in 3,600 s."), ("0", 11, "in 0 s."), ("soon", 1, "down."), ("inf", 1, "down.")],
)
def test_a_wait_without_end_is_not_begun(driver, remote, retry_after, requests, ending):
    remote.replies(busy(429, retry_after))
    driver.load(remote.url)
    assert driver.ask("Hi").error.endswith(ending)
    assert len(completions(remote)) == requests


def test_the_wait_for_a_busy_server_can_be_cancelled(driver, remote):
    remote.replies(busy(429, "100"))
    driver.load(remote.url)
    assert driver.ask("Hi", on_event=driver.cancel_at(p.NoticeRaised)).last.reason == "cancelled"


@pytest.mark.parametrize(
    "metadata",
    [
        {"raw": "No credit", "provider_name": "Acme"},
        {"raw": json.dumps({"error": {"message": "No credit"}})},
        {"raw": {"message": "No credit"}},
        {"reasons": ["No credit"], "flagged_input": "Hi"},
    ],
)
def test_the_providers_reason_is_given(driver, remote, metadata):
    error = {"error": {"message": "Provider returned error", "metadata": metadata}}
    streamed = (Answer([event(error)]), Answer([event({"choices": [error]})]))
    remote.replies(Answer.whole(error, 400), *streamed)
    driver.load(remote.url)
    for _ in range(3):
        assert driver.ask("Hi").error.endswith(": Provider returned error: No credit.")


def sent_back(ask, remote, *pieces, between=lambda: None):
    """Run a round that ends in a call, and return that reply as the next request has it."""
    remote.replies(Answer([*pieces, DONE]), saying("Done"))
    reply = ask()
    calls = [each.call for each in reply.of(p.ToolCalled)]
    between()
    ask(Message.of("assistant", thinking=reply.thinking, tool_calls=calls), RESULT)
    return completions(remote)[-1]["messages"][1]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("thinking", ["Hmm", ""])
def test_thinking_goes_back_in_the_field_that_it_came_in(driver, remote, ask, field, thinking):
    driver.load(remote.url)
    sent = sent_back(ask, remote, chunk(**{field: thinking}), chunk(tool_calls=[CALL]))
    assert sent.keys() == {"role", "content", "tool_calls", field} and sent[field] == thinking


def test_a_server_is_sent_no_field_that_only_another_model_used(driver, remote, ask):
    remote.lists("model", "strict")
    driver.load(remote.url)
    thought = chunk(reasoning_content="Hmm", reasoning_details=[{"type": "reasoning.encrypted"}])
    call = chunk(tool_calls=[CALL | {"extra_content": {"a": 1}}])
    sent = sent_back(ask, remote, thought, call, between=lambda: driver.load(remote.url, "strict"))
    assert sent.keys() == {"role", "content", "tool_calls"}
    assert "extra_content" not in sent["tool_calls"][0]


def test_openrouter_gets_its_reasoning_details_back_whole(driver, remote, ask):
    driver.load(remote.url)
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    secret = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    pieces = [text | {"text": "H", "signature": ""}, text | {"text": "m"}]
    pieces += [text | {"signature": "s"}, secret, secret]
    chunks = [chunk(reasoning=each.get("text"), reasoning_details=[each]) for each in pieces]
    sent = sent_back(ask, remote, *chunks, chunk(tool_calls=[CALL]))
    assert sent["reasoning_details"] == [text | {"text": "Hm", "signature": "s"}, secret, secret]


def test_gemini_gets_its_thought_signature_back(driver, remote, ask):
    driver.load(remote.url)
    extra = {"google": {"thought_signature": "s"}}
    sent = sent_back(ask, remote, chunk(tool_calls=[CALL | {"extra_content": extra}]))
    assert sent["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize(
    ("owner", "field"),
    [
        ("library", "reasoning"),
        ("deepseek", "reasoning_content"),
        ("llamacpp", "reasoning_content"),
    ],
)
def test_a_known_server_gets_the_thinking_of_any_model(driver, ollama, ask, owner, field):
    ollama.lists("model", owned_by=owner)
    if owner != "library":
        del ollama.answers["/api/version"]
    ollama.replies(saying("Done"))
    driver.load(ollama.url)
    called = Message.of("assistant", tool_calls=[ToolCallPart("a", "log")])
    ask(called, RESULT, Message.of("assistant", "Nothing.", thinking="So"), QUESTION)
    assert [m.get(field) for m in completions(ollama)[0]["messages"]] == [
        None,
        "",
        None,
        "So",
        None,
    ]


@pytest.mark.parametrize(
    ("owner", "keys"),
    [("someone", {"properties": {}, "additionalProperties": True}), ("llamacpp", {})],
)
def test_only_an_unknown_server_is_sent_empty_properties(driver, remote, owner, keys):
    remote.lists("model", owned_by=owner)
    driver.load(remote.url)
    prompt = Prompt((QUESTION,), tools=(ToolSpec("log", "", '{"type": "object"}'),))
    driver.do(lambda id_: p.Generate(id_, driver.model, prompt, Sampling()))
    assert completions(remote)[0]["tools"][0]["function"]["parameters"] == {"type": "object"} | keys


def test_silence_while_a_call_is_buffered_is_no_stall(driver, ollama, ask, monkeypatch):
    monkeypatch.setattr(client, "STALL_S", 0.05)
    whole = threading.Event()
    ollama.replies(Answer([chunk("Let me look."), whole, chunk(tool_calls=[CALL]), DONE]))
    driver.load(ollama.url)
    threading.Timer(0.4, whole.set).start()
    assert ask().of(p.ToolCalled)


def test_an_ollama_model_that_only_embeds_is_neither_offered_nor_taken(driver, ollama):
    ollama.answers["/api/show"] = [Answer.whole({"capabilities": ["embedding"]})]
    assert list_models(Remote("box", ollama.url)) == []
    assert "No model on box can chat" in driver.load(ollama.url).error
    assert "mod on box cannot chat" in driver.load(ollama.url, "mod").error


def test_another_servers_embedding_model_is_told_by_its_name(driver, remote):
    remote.lists("text-embedding-3", "chat")
    assert driver.load(remote.url).last.info.name == "chat@box"
