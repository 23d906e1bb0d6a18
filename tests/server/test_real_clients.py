"""Other people's clients, against a real model."""

import json
import subprocess

import numpy as np
import ollama
import openai
import pytest

from tests.support.peers import find_peer
from tests.support.real_models import MODELS_FOLDER
from tests.support.serving import environment, termchat_server

QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


@pytest.fixture(scope="module")
def url(text_model, embedding_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    (home / "termchat").mkdir()
    (home / "termchat/models").symlink_to(MODELS_FOLDER)
    (home / "termchat/config.toml").write_text("[sampling]\ntemperature = 0\nmax_tokens = 40\n")
    with termchat_server(home, "--threads", "1", "--ctx", "512") as (address, _):
        yield address


@pytest.mark.skipif(not find_peer("ollama"), reason="Ollama is not installed")
def test_ollamas_own_command_lists_shows_runs_and_stops(url, text_model, tmp_path):
    def run(*arguments):
        command, env = [find_peer("ollama"), *arguments], environment(tmp_path, OLLAMA_HOST=url)
        options = {"input": "", "capture_output": True, "text": True, "check": True}
        return subprocess.run(command, env=env, **options).stdout

    name = text_model.name
    assert name in run("list")
    assert {"8192", "completion", "tools", "Q8_0"} <= set(run("show", name).split())
    assert "Paris" in run("run", f"hf.co/{name}", "What is the capital of France?")
    assert name in run("ps")
    run("stop", name)
    assert name not in run("ps")


def test_the_openai_package_gets_a_call_and_sends_its_result(url, text_model):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as gpt:
        asked = {"model": text_model.name, "tools": TOOLS}
        forced = {"tool_choice": "required", "parallel_tool_calls": False}
        with gpt.chat.completions.stream(messages=[QUESTION], **asked, **forced) as stream:
            reply = stream.get_final_completion().choices[0].message
        [call] = reply.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == (
            "weather",
            {"city": "Oslo"},
        )
        result = {"role": "tool", "tool_call_id": call.id, "content": "Snow, -4 degrees."}
        answer = gpt.chat.completions.create(
            messages=[QUESTION, reply, result], tool_choice="none", **asked
        )
    assert answer.choices[0].message.content and not answer.choices[0].message.tool_calls
    assert answer.usage.prompt_tokens_details.cached_tokens > 50


def test_both_packages_get_the_same_embeddings(url, embedding_model):
    texts = ["A cat sleeps.", "The kitten is asleep.", "Interest rates rose."]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as gpt:
        data = gpt.embeddings.create(model=embedding_model.name, input=texts).data
    cat, kitten, rates = vectors = np.array([each.embedding for each in data])
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates
    assert np.allclose(ollama.Client(url).embed(embedding_model.name, texts).embeddings, vectors)
