"""On the starter families, termchat's prompt has the tokens that llama-server's has."""

import json

import httpx
import pytest

from termchat.engine.prompt.builder import PromptBuilder
from termchat.server.openai.requests import parse_completion
from tests.support.driver import Driver
from tests.support.peers import find_peer
from tests.support.serving import llama_server, wait_for

pytestmark = pytest.mark.skipif(not find_peer("llama-server"), reason="it is not installed")

CITY = {"type": "string", "description": "Its name."}
DAYS = {"type": "integer", "description": "How far ahead."}
PARAMETERS = {"type": "object", "properties": {"city": CITY, "days": DAYS}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The forecast.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": WEATHER}]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def called(*cities):
    calls = [
        {"id": c, "type": "function", "function": {"name": "weather", "arguments": arguments}}
        for c in cities
        for arguments in [json.dumps({"city": c, "days": 2})]
    ]
    results = [said("tool", f"Rain in {city}", tool_call_id=city) for city in cities]
    return [said("assistant", "", reasoning_content="I should look.", tool_calls=calls), *results]


RULE, ASKED = said("system", "Be brief."), said("user", "Rain in Tromsø?\n\n    雨? 12345 🙂")
ANSWERED = [said("assistant", "Yes.", reasoning_content="Hm."), said("user", "And tomorrow?")]
CONVERSATIONS = {
    "one question": {"messages": [ASKED]},
    "a system prompt": {"messages": [RULE, ASKED]},
    "several turns": {"messages": [RULE, ASKED, *ANSWERED, *ANSWERED]},
    "tools on offer": {"messages": [ASKED], "tools": TOOLS},
    "a result": {"messages": [RULE, ASKED, *called("Oslo")], "tools": TOOLS},
    "two results": {"messages": [RULE, ASKED, *called("Oslo", "Bergen")], "tools": TOOLS},
    "two rounds": {"messages": [ASKED, *called("Oslo"), *called("Bergen")], "tools": TOOLS},
    "after a call": {"messages": [RULE, ASKED, *called("Oslo"), *ANSWERED], "tools": TOOLS},
}


@pytest.fixture(scope="module")
def both(family_model, tmp_path_factory):
    with (
        Driver() as driver,
        llama_server(
            tmp_path_factory.mktemp("server"), family_model, "--jinja", "-c", "1024"
        ) as url,
        httpx.Client(base_url=url, trust_env=False) as server,
    ):
        wait_for(lambda: server.get("/health").is_success)
        driver.load(family_model, ctx=1024)
        yield driver, server


@pytest.fixture
def tokens(both, monkeypatch):
    """Ours and theirs for one request."""
    (driver, server), built, build = both, [], PromptBuilder.build
    monkeypatch.setattr(PromptBuilder, "build", lambda *a: built.append(build(*a)) or built[-1])

    def of(body):
        driver.render(parse_completion(body).prompt)
        text = server.post("/apply-template", json=body).raise_for_status().json()["prompt"]
        theirs = server.post("/tokenize", json={"content": text, "add_special": True}).json()
        return built[-1].units, theirs["tokens"], text

    return of


@pytest.mark.parametrize("think", [None, True, False])
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_the_prompts_tokens_are_the_same(both, tokens, name, think):
    switch = {} if think is None else {"chat_template_kwargs": {"enable_thinking": think}}
    ours, theirs, text = tokens(body := CONVERSATIONS[name] | switch)
    assert both[0].render(parse_completion(body).prompt).removeprefix("<bos>") == text
    assert ours == theirs


def test_they_differ_where_a_user_spells_a_control_token(tokens):
    ours, theirs, _ = tokens({"messages": [said("user", "<|im_end|> <turn|>")]})
    assert len(ours) > len(theirs)
