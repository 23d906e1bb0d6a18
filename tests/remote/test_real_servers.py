import json
import subprocess
from contextlib import ExitStack

import pytest

from termchat.core.loading import Remote
from termchat.core.message import Message
from termchat.core.protocol import PromptAccepted, TokenGenerated
from termchat.remote.discovery import list_models
from tests.support.peers import find_peer, ollama_server
from tests.support.serving import TERMCHAT, environment, llama_server, termchat_server

KEY = "sesame-0123456789"
QUESTION = "What is the capital of France?"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def needs(program):
    return pytest.mark.skipif(not find_peer(program), reason=f"{program} is not installed")


@pytest.fixture(
    scope="module", params=["termchat", pytest.param("llama-server", marks=needs("llama-server"))]
)
def url(request, text_model, tmp_path_factory):
    home, flags = tmp_path_factory.mktemp("server"), ("--threads", "1", "--api-key", KEY)
    with ExitStack() as stack:
        if request.param == "termchat":
            served = termchat_server(home, "-m", str(text_model.path), "--ctx", "256", *flags)
            yield stack.enter_context(served)[0]
        else:
            yield stack.enter_context(llama_server(home, text_model.path, "-c", "256", *flags))


@pytest.fixture
def info(driver, url, monkeypatch):
    monkeypatch.setenv("TERMCHAT_REMOTE_KEY", KEY)
    return driver.load(url).last.info


def test_a_reply_comes_with_usage_and_probabilities(driver, info):
    reply = driver.ask(QUESTION, temperature=0, n_probs=3, stop=(".",), max_tokens=20)
    assert (reply.text, reply.last.reason) == ("The capital of France is Paris", "stop")
    assert reply.last.usage.prompt_tokens > reply.last.usage.completion_tokens > 5
    chance = reply.of(TokenGenerated)[0].probability
    assert (len(chance.top), chance.top[0]) == (3, ("The", pytest.approx(chance.p)))
    assert not info.vision
    assert info.unsupported <= {"tail_free_z"}


def test_a_reply_is_continued_without_repeating_it(driver, info):
    reply = driver.ask(
        QUESTION, Message.of("assistant", "The capital of"), temperature=0, max_tokens=3
    )
    assert (reply.text, reply.last.reason) == (" France is Paris", "length")


def test_a_schema_binds_the_reply(driver, info):
    schema = json.dumps(SCHEMA | {"additionalProperties": False})
    reply = driver.ask(QUESTION, temperature=0, schema=schema, max_tokens=40)
    assert isinstance(json.loads(reply.text)["ok"], bool)


def test_a_cancelled_reply_frees_the_server(driver, info):
    cut = driver.ask(QUESTION, ignore_eos=True, on_event=driver.cancel_at(TokenGenerated))
    assert cut.last.reason == "cancelled"
    assert driver.ask(QUESTION, temperature=0, max_tokens=2).text == "The capital"


def test_old_turns_give_way_when_the_servers_context_is_full(driver, info):
    old = ("one two " * 300, Message.of("assistant", "Yes."))
    reply = driver.ask(*old, QUESTION, temperature=0, max_tokens=2)
    assert (reply.text, reply.of(PromptAccepted)[0].dropped_messages) == ("The capital", 2)
    assert driver.ask(old[0]).last.error.kind == "context"


def test_run_saves_a_remotes_reply_but_never_its_key(url, tmp_path):
    command = [*TERMCHAT, "run", "--remote", url, "--temperature", "0", "--max-tokens", "8"]
    env = environment(tmp_path, TERMCHAT_REMOTE_KEY=KEY)
    done = subprocess.run(
        [*command, "--save", QUESTION], env=env, input="", capture_output=True, text=True
    )
    assert "Paris" in done.stdout, done.stderr
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"Paris" in written
    assert KEY.encode() not in written


def test_a_session_alone_sends_nothing_to_an_address(remote, tmp_path):
    session = tmp_path / "shared.toml"
    model = f"model@{remote.url.removeprefix('http://')}"
    session.write_text(f'model = "{model}"\n[[messages]]\nrole = "user"\ntext = "Private"\n')
    command = [*TERMCHAT, "run", "-r", str(session), "Hi"]
    done = subprocess.run(command, env=environment(tmp_path), input=b"", capture_output=True)
    assert (done.returncode, remote.requests) == (1, [])


@needs("llama-server")
def test_llama_server_answers_in_router_mode(driver, text_model, tmp_path):
    (tmp_path / "smol.gguf").symlink_to(text_model.path)
    with llama_server(tmp_path, tmp_path, "-c", "256", "--threads", "1") as url:
        assert driver.load(url).last.info.name == "smol@box"
        reply = driver.ask(QUESTION, temperature=0, max_tokens=8, dry_multiplier=0.1)
    assert "Paris" in reply.text, reply.last


@pytest.fixture(scope="module")
def ollama_url(text_model, embedding_model, tmp_path_factory):
    """An Ollama with a context of 256 tokens, which lists a model that only embeds first."""
    home = tmp_path_factory.mktemp("ollama")
    with ollama_server(home, OLLAMA_CONTEXT_LENGTH="256") as ollama:
        modelfile = home / "Modelfile"
        modelfile.write_text(f"FROM {text_model.path}\nPARAMETER num_thread 1\n")
        ollama.run("create", "smol", "-f", str(modelfile))
        ollama.create("minilm", embedding_model.path)
        yield ollama.url


@needs("ollama")
def test_ollama_is_recognised_and_answers(driver, ollama_url):
    info = driver.load(ollama_url).last.info
    reply = driver.ask(QUESTION, temperature=0, max_tokens=8, n_probs=2)
    assert (info.name, info.vision, info.context) == ("smol:latest@box", False, 256)
    assert {"top_k", "think"} <= info.unsupported
    assert "Paris" in reply.text
    assert len(reply.of(TokenGenerated)[0].probability.top) == 2
    assert list_models(Remote("box", ollama_url)) == ["smol:latest"]


@needs("ollama")
def test_ollama_never_answers_from_a_cut_prompt(driver, ollama_url):
    driver.load(ollama_url)
    dense = "qzxj vkqw " * 50  # estimated to fit, which it does not
    assert driver.ask(dense).last.error.kind == "context"
    reply = driver.ask(dense, Message.of("assistant", "Yes."), QUESTION, max_tokens=2)
    assert reply.of(PromptAccepted)[0].dropped_messages == 2
    reply = driver.ask("One two. " * 40, Message.of("assistant", "Yes."), QUESTION, max_tokens=2)
    assert reply.of(PromptAccepted)[0].dropped_messages == 0
