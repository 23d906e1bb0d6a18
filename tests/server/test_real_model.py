import base64
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx
import ollama
import openai
import pytest
from click.testing import CliRunner

from termchat.cli import serve as serve_module
from termchat.server.running import listen
from tests.support import samples
from tests.support.real_models import MODELS_FOLDER
from tests.support.serving import TERMCHAT, environment, scripted_remote, termchat_server

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
GREEDY = {"temperature": 0, "num_predict": 10}


@pytest.fixture(scope="module")
def url(text_model, vision_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    (home / "termchat").mkdir()
    (home / "termchat/models").symlink_to(MODELS_FOLDER)
    flags = ("-m", text_model.name, "--threads", "1", "--ctx", "512", "--image-detail", "fast")
    with termchat_server(home, *flags) as (address, _):
        yield address


@pytest.fixture
def gpt(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as made:
        yield made


@pytest.fixture
def complete(gpt, text_model):
    def create(messages=QUESTION, **options):
        usual = {"model": text_model.name, "temperature": 0, "max_tokens": 10}
        return gpt.chat.completions.create(messages=messages, **usual | options)

    return create


@pytest.fixture
def llama(url):
    return ollama.Client(url)


def streamed(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_both_clients_list_the_models(gpt, llama, text_model, vision_model):
    ids = [model.id for model in gpt.models.list()]
    assert ids == [model.model for model in llama.list().models]
    assert ids[0] == text_model.name
    assert vision_model.name in ids


def test_every_route_gives_the_same_reply(complete, llama, text_model):
    whole = complete()
    text = whole.choices[0].message.content
    assert text.startswith("The capital of France is Paris.")
    assert streamed(complete(stream=True)) == text
    lines = llama.chat(text_model.name, QUESTION, options=GREEDY, stream=True)
    assert "".join(line.message.content for line in lines) == text
    generated = llama.generate(text_model.name, QUESTION[0]["content"], options=GREEDY)
    assert (generated.response, generated.eval_count) == (text, whole.usage.completion_tokens)


def test_stop_limit_and_logprobs_are_honoured(complete):
    stopped = complete(stop=" of").choices[0]
    assert (stopped.message.content, stopped.finish_reason) == ("The capital", "stop")
    choice = complete(max_tokens=2, logprobs=True, top_logprobs=3).choices[0]
    assert choice.finish_reason == "length"
    assert [token.token for token in choice.logprobs.content] == ["The", " capital"]
    first = choice.logprobs.content[0]
    assert (len(first.top_logprobs), first.top_logprobs[0].logprob) == (
        3,
        pytest.approx(first.logprob),
    )


def test_a_seed_repeats_a_reply_that_is_computed_afresh(complete):
    def reply(seed):
        # Hot and unfiltered, each draw is among thousands of tokens: no two seeds agree by luck.
        story = [{"role": "user", "content": "Invent a story."}]
        extra = {"cache_prompt": False, "top_k": 0, "min_p": 0, "ignore_eos": True}
        whole = complete(story, seed=seed, temperature=2, top_p=1, max_tokens=16, extra_body=extra)
        assert whole.usage.prompt_tokens_details.cached_tokens == 0
        return whole.choices[0].message.content

    assert reply(1) == reply(1) != reply(2)


def test_requests_share_the_prefix_and_replay_caches(complete):
    complete(temperature=1, max_tokens=1)
    reused = complete(temperature=1, max_tokens=4, seed=99).usage
    replayed = complete(temperature=1, max_tokens=4, seed=99).usage
    assert reused.prompt_tokens_details.cached_tokens >= reused.prompt_tokens - 1
    assert replayed.prompt_tokens_details.cached_tokens == replayed.prompt_tokens


def test_a_response_format_binds_the_reply(complete):
    schema = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    whole = complete(response_format=wanted, max_tokens=30)
    assert json.loads(whole.choices[0].message.content) == {"city": "Oslo"}


def test_a_schemas_reference_is_never_fetched(complete):
    with scripted_remote() as listener:
        with pytest.raises(openai.BadRequestError):
            complete(extra_body={"json_schema": {"$ref": f"{listener.url}/schema.json"}})
        assert not listener.requests


def test_a_raw_prompt_gets_no_template(llama, text_model):
    reply = llama.generate(text_model.name, "1, 2, 3, 4,", raw=True, options=GREEDY)
    assert reply.response.startswith(" 5, 6")
    assert reply.prompt_eval_count < 15


def test_a_prompt_beyond_the_context_is_refused_and_the_next_works(complete, llama, text_model):
    long = [{"role": "user", "content": "one two " * 600}]
    for messages in (long, [*long, {"role": "assistant", "content": "Yes."}, *QUESTION]):
        with pytest.raises(openai.BadRequestError) as refusal:
            complete(messages, stream=True)
        assert refusal.value.code == "context_length_exceeded"
        with pytest.raises(ollama.ResponseError, match=r"context.*400"):
            list(llama.chat(text_model.name, messages, stream=True))
    assert "Paris" in complete().choices[0].message.content


def test_a_client_that_asks_for_truncation_loses_old_turns_or_else_the_middle(url, text_model):
    def ask(*texts):
        roles = cycle(["user", "assistant"])
        messages = [{"role": next(roles), "content": text} for text in texts]
        body = {"model": text_model.name, "messages": messages, "options": GREEDY}
        return httpx.post(
            f"{url}/api/chat", json=body | {"truncate": True, "stream": False}, timeout=120
        ).json()

    long, question = "one two " * 600, QUESTION[0]["content"]
    alone, after_old_turns, cut = ask(question), ask(long, "Yes.", question), ask(long + question)
    assert after_old_turns["prompt_eval_count"] == alone["prompt_eval_count"]
    assert "Paris" in after_old_turns["message"]["content"]
    assert cut["done"] and 300 < cut["prompt_eval_count"] < 512


def test_sixteen_clients_get_their_own_replies_though_some_leave(complete, llama, text_model):
    def word(n):
        return f"client {n} of sixteen"

    def ask(n):
        # The grammar makes each reply unmistakably its client's, and a leaver's endless.
        leaves = n % 3 == 0
        grammar = f'root ::= "{word(n)}"' + " root" * leaves
        if n % 2:
            chunks = complete(stream=True, max_tokens=-1, extra_body={"grammar": grammar})
            pieces = (chunk.choices[0].delta.content or "" for chunk in chunks)
        else:
            chunks = llama.chat(
                text_model.name, QUESTION, options={"grammar": grammar}, stream=True
            )
            pieces = (line.message.content for line in chunks)
        text = ""
        for piece in pieces:
            text += piece
            if leaves and len(text) >= len(word(n)):
                chunks.close()
                return text[: len(word(n))]
        return text

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(16))) == list(map(word, range(16)))


def test_a_vision_model_is_loaded_by_name_and_sees_the_image(complete, llama, vision_model):
    image, question = samples.encoded(samples.disc("red")), "What color is the circle?"
    url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    messages = [{"role": "user", "content": parts}]
    with pytest.raises(openai.BadRequestError, match="text only"):
        complete(messages)
    assert "red" in complete(messages, model=vision_model.name).choices[0].message.content.lower()
    reply = llama.generate(vision_model.name, f"[img-0]{question}", images=[image], options=GREEDY)
    assert "red" in reply.response.lower()


def test_ctrl_c_ends_a_reply_and_the_server(text_model, tmp_path):
    flags = ("-m", str(text_model.path), "--threads", "1")
    with termchat_server(tmp_path, *flags) as (url, process):
        name = text_model.path.stem
        lines = ollama.Client(url).chat(name, QUESTION, options={"ignore_eos": True}, stream=True)
        next(lines)
        process.send_signal(signal.SIGINT)
        with pytest.raises(ollama.ResponseError, match="shutting down"):
            list(lines)
        assert process.wait(30) == 130


def test_a_server_that_cannot_start_says_why(text_model, tmp_path):
    with listen("127.0.0.1", 0) as taken:
        for flags, said in [
            (["--port", str(taken.getsockname()[1])], "another --port"),
            (["--port", "0", "-m", str(text_model.path), "--template", "absent"], "neither a file"),
        ]:
            command = [*TERMCHAT, "serve", *flags]
            done = subprocess.run(
                command, env=environment(tmp_path), capture_output=True, text=True
            )
            assert (done.returncode, said in done.stderr) == (1, True), done.stderr


def test_serve_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(serve_module, "find_spec", lambda _: None)
    result = CliRunner().invoke(serve_module.serve, ["--port", "0"])
    assert ".[serve]" in result.exception.message
