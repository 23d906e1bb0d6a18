import base64
import io
import math
import threading

import pytest
from PIL import Image

from termchat.core.message import DocumentPart, ImagePart, Message, Usage
from termchat.core.prompt import Prompt
from termchat.core.protocol import (
    NoticeRaised,
    Prepare,
    PromptAccepted,
    Render,
    Retune,
    Score,
    ThinkingEnded,
)
from termchat.core.sampling import SAMPLING, Sampling
from termchat.media.images import load_image
from tests.remote.driving import DONE, Outcome, chunk, event, saying
from tests.support import samples
from tests.support.serving import Answer

BEGUN = Message.of("assistant", "The capital")


@pytest.fixture
def loaded(driver, remote):
    def load(owner="someone", **details):
        remote.lists("model", owned_by=owner, **details)
        remote.replies(saying("Hi"))
        return driver.load(remote.url).last.info

    return load


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [("", "qwen:4b"), ("GEM", "gemma:latest"), ("qwen:4b", "qwen:4b"), ("gemma", "gemma:latest")],
)
def test_a_model_is_named_by_any_unambiguous_part(driver, remote, asked, chosen):
    remote.lists("qwen:4b", "qwen:4b-q8", "gemma:latest")
    info = driver.load(remote.url, asked).last.info
    assert (info.name, info.device) == (f"{chosen}@box", "remote")


@pytest.mark.parametrize(
    ("asked", "said"), [("qwen", "several models"), ("qwem:4b", "Did you mean qwen:4b?")]
)
def test_an_unclear_model_name_is_refused(driver, remote, asked, said):
    remote.lists("qwen:4b", "qwen:30b")
    assert said in driver.load(remote.url, asked).error


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_address_may_be_given_in_any_usual_form(driver, remote, ending):
    assert driver.load(remote.url + ending).last.info.name == "model@box"


def test_a_reply_streams_with_its_usage_and_probabilities(driver, remote, loaded):
    loaded()
    top = [{"token": "Hel", "logprob": math.log(0.5)}, {"token": "Hi", "logprob": math.log(0.25)}]
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 4}
    first = chunk("Hel", logprobs={"content": [top[0] | {"top_logprobs": top}]})
    remote.replies(Answer([first, chunk("lo", "length"), event({"usage": usage}), DONE]))
    reply = driver.ask("Hi", n_probs=50)
    assert isinstance(reply.events[0], PromptAccepted)
    assert (reply.text, reply.last.reason, reply.last.usage) == ("Hello", "length", Usage(9, 4, 2))
    assert reply.events[1].probability.top == (("Hel", 0.5), ("Hi", 0.25))
    assert remote.requests[-1].body["top_logprobs"] == 20


def test_a_stream_may_come_a_byte_at_a_time_with_crlf_and_comments(driver, remote, loaded):
    loaded()
    stream = b": ping\n\n".join(saying("né\u2028", "🙂").pieces).replace(b"\n", b"\r\n")
    remote.replies(Answer([bytes([byte]) for byte in stream]))
    assert driver.ask("Hi").text == "né\u2028🙂"


def test_a_server_that_cannot_stream_is_understood(driver, remote, loaded):
    loaded()
    choice = {"message": {"content": "Whole"}, "finish_reason": "stop"}
    remote.replies(Answer.whole({"choices": [choice]}))
    assert driver.ask("Hi").text == "Whole"


@pytest.mark.parametrize(
    "pieces",
    [
        [chunk(reasoning_content="Hmm"), chunk("Yes")],
        [chunk(reasoning="Hmm"), chunk("Yes")],
        [chunk("<thi"), chunk("nk>\nHmm</th"), chunk("ink>\n\nYes")],
    ],
)
def test_thinking_is_kept_apart_however_it_is_sent(driver, remote, loaded, pieces):
    loaded()
    remote.replies(Answer([*pieces, DONE]))
    reply = driver.ask("Hi")
    assert (reply.thinking, reply.text) == ("Hmm", "Yes")


def test_an_unknown_server_is_sent_only_what_openai_defines(driver, remote, loaded):
    assert {"top_k", "mirostat", "grammar", "think"} <= loaded().unsupported
    driver.ask("Hi", think=True, top_k=3, temperature=0.3, stop=("x",), max_tokens=5)
    body = remote.requests[-1].body
    assert (body["temperature"], body["stop"], body["max_tokens"]) == (0.3, ["x"], 5)
    assert not {"top_k", "min_p", "chat_template_kwargs", "seed"} & set(body)
    assert "no grammar" in driver.ask("Hi", grammar='root ::= "a"').error


def test_llama_server_is_sent_its_own_names_and_a_recorded_seed(driver, remote, loaded):
    info = loaded("llamacpp", meta={"n_ctx": 2048})
    assert (info.context, info.unsupported) == (2048, {"tail_free_z"})
    reply = driver.ask("Hi", think=False, dynamic_temperature_range=0.5, repeat_last_n=-1)
    body = remote.requests[-1].body
    assert (body["dynatemp_range"], body["repeat_last_n"]) == (0.5, 2048)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert reply.last.seed == body["seed"]


def test_vllm_is_told_to_continue_and_how_to_penalise(driver, remote, loaded):
    info = loaded("vllm", max_model_len=4096)
    assert (info.context, "top_k" in info.unsupported) == (4096, False)
    driver.ask("Hi", BEGUN, repeat_penalty=1.2)
    body = remote.requests[-1].body
    assert (body["continue_final_message"], body["repetition_penalty"]) == (True, 1.2)


def test_ollama_says_whether_a_model_sees_and_thinks(driver, remote, loaded):
    remote.answers["/api/version"] = [Answer.whole({"version": "0.24.0"})]
    remote.answers["/api/show"] = [Answer.whole({"capabilities": ["completion", "thinking"]})]
    info = loaded("library")
    assert not info.vision
    assert info.unsupported <= set(SAMPLING)
    driver.ask("Hi", think=False)
    assert remote.requests[-1].body["reasoning_effort"] == "none"


@pytest.mark.parametrize("first", [" is", "The capital is"])
def test_a_continuation_never_repeats_the_begun_text(driver, remote, loaded, first):
    loaded("llamacpp")
    remote.replies(saying(first, " Paris"))
    assert driver.ask("Hi", BEGUN).text == " is Paris"


def test_a_server_that_cannot_continue_is_not_asked_to(driver, remote, loaded):
    loaded()
    assert "cannot carry on" in driver.ask("Hi", BEGUN).error
    assert driver.ask("Hi", Message.of("assistant", "")).text == "Hi"
    assert remote.requests[-1].body["messages"] == [{"role": "user", "content": "Hi"}]


def test_an_image_is_sent_upright_in_its_place_without_its_metadata(driver, remote, loaded):
    loaded()
    photo = ImagePart("a.jpg", samples.oriented(samples.quadrants((64, 32)), 6))
    driver.ask(Message.of("user", "See [img-0] here", (photo, DocumentPart("n.txt", b"notes"))))
    before, image, after = remote.requests[-1].body["messages"][0]["content"]
    assert "notes" in before["text"]
    assert after["text"] == " here"
    sent = Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].partition(",")[2])))
    assert not sent.getexif()
    assert sent.size == load_image(photo, 10**6).size


def test_a_text_model_gets_an_earlier_image_by_name(driver, remote, loaded):
    loaded("termchat", meta={"vision": False})
    shown = Message.of("user", "See", (ImagePart("a.png", samples.encoded(samples.quadrants())),))
    driver.ask(shown, Message.of("assistant", "Yes"), "And?")
    assert remote.requests[-1].body["messages"][0]["content"] == "[image: a.png]\nSee"


def test_old_turns_are_left_out_until_the_server_accepts(driver, remote, loaded):
    loaded()
    full = Answer.whole({"error": {"code": "context_length_exceeded", "message": "Too long"}}, 400)
    remote.replies(full, saying("Fits"), full)
    turns = ("One", Message.of("assistant", "1"), "Two", Message.of("assistant", "2"), "Three")
    reply = driver.ask(*turns)
    assert (reply.text, reply.events[0].dropped_messages) == ("Fits", 2)
    assert remote.requests[-1].body["messages"][0]["content"] == "Two"
    assert driver.ask(*turns).last.error.kind == "context"


def test_a_change_in_mid_reply_is_said_to_wait(driver, remote, loaded):
    loaded()
    retuned = threading.Event()
    remote.replies(Answer([chunk("a"), retuned, chunk("b"), DONE]))

    def retune(event):
        if isinstance(event, PromptAccepted):
            driver.engine.submit(Retune(event.id, Sampling(temperature=0)))
            retuned.set()

    reply = driver.ask("Hi", on_event=retune)
    assert "next reply" in reply.of(NoticeRaised)[0].message
    assert reply.text == "ab"


def test_a_draft_is_never_sent_and_local_only_commands_fail(driver, remote, loaded):
    loaded()
    sent, prompt = len(remote.requests), Prompt((Message.of("user", "unsent"),))
    driver.engine.submit(Prepare(99, driver.model, prompt))
    assert "--n-probs" in driver.do(lambda id_: Score(id_, driver.model, prompt, 5)).error
    assert "template" in driver.do(lambda id_: Render(id_, driver.model, prompt)).error
    assert len(remote.requests) == sent


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize("said", ["Hmm, `x`\n</think>\n\nYes", "Hmm, `x`</think>Yes"])
def test_a_lone_closing_tag_ends_thinking(driver, remote, loaded, said, size):
    loaded()
    remote.replies(saying(*(said[at : at + size] for at in range(0, len(said), size))))
    events = driver.ask("Hi").events
    [at] = [n for n, event in enumerate(events) if isinstance(event, ThinkingEnded)]
    assert (events[at].thinking, Outcome(events[at:]).text) == ("Hmm, `x`", "Yes")


@pytest.mark.parametrize(
    ("asked", "pieces"),
    [
        ("Hi", [chunk("Write `</think>` or </think>")]),
        ("Hi", [chunk('Write "'), chunk('</think>"')]),
        ("Hi", [chunk("From <think> to </think>")]),
        ("Hi", [chunk(reasoning_content="Hmm"), chunk("Write </think>")]),
        ("What is </think>?", [chunk("The tag </think> closes.")]),
    ],
)
def test_a_reply_may_talk_about_the_closing_tag(driver, remote, loaded, asked, pieces):
    loaded()
    remote.replies(Answer([*pieces, DONE]))
    reply = driver.ask(asked)
    assert "</think>" in reply.text
    assert not reply.of(ThinkingEnded)


def test_a_router_that_knows_no_context_yet_is_sent_no_negative_window(driver, remote, loaded):
    info = loaded("llamacpp", architecture={"input_modalities": ["text"]})
    assert (info.context, info.vision) == (0, False)
    driver.ask("Hi", repeat_last_n=-1)
    body = remote.requests[-1].body
    assert body["dry_penalty_last_n"] == body["repeat_last_n"] > 10**5
