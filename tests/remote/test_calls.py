import json

import pytest

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.tools import ToolSpec
from tests.remote.driving import DONE, chunk, saying
from tests.support import samples
from tests.support.serving import Answer

QUESTION = Message.of("user", "What changed?")


@pytest.fixture
def ask(driver, remote):
    def ask(*messages, **details):
        prompt = Prompt((QUESTION, *messages), tools=(ToolSpec("git.log", "Commits."),), **details)
        return driver.do(lambda id_: p.Generate(id_, driver.model, prompt, Sampling()))

    driver.load(remote.url)
    return ask


def piece(arguments, name=None, **place):
    return chunk(tool_calls=[{**place, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece('{"n"', "git_log", index=0, id="a"),
            piece("", "git_log", index=1, id="b"),
            piece(": 1}", index=0),
        ],
        [piece('{"n": 1}', "git_log", index=0, id="a"), piece("{}", "git_log", index=0, id="b")],
        [piece({"n": 1}, "git_log"), piece({}, "git_log")],
    ],
    ids=["interleaved", "all at index 0", "whole, with no index or id"],
)
def test_calls_are_gathered_under_the_tools_own_names(ask, remote, pieces):
    remote.replies(Answer([*pieces, chunk(finish="tool_calls"), DONE]))
    reply = ask()
    calls = [event.call for event in reply.of(p.ToolCalled)]
    assert [(c.name, json.loads(c.arguments)) for c in calls] == [
        ("git.log", {"n": 1}),
        ("git.log", {}),
    ]
    assert len({call.id for call in calls}) == 2 and reply.last.reason == "stop"
    assert remote.requests[-1].body["tools"][0]["function"]["name"] == "git_log"


def test_a_call_that_is_cut_short_is_dropped_and_reported(ask, remote):
    remote.replies(Answer([piece('{"n"', "git_log", index=0), chunk(finish="length"), DONE]))
    reply = ask()
    assert not reply.of(p.ToolCalled) and "dropped" in reply.of(p.NoticeRaised)[0].message


def test_the_next_round_sends_each_call_with_its_result_and_images(ask, remote, tmp_path):
    remote.replies(saying("Done"))
    calls = [ToolCallPart("a", "git.log"), ToolCallPart("b", "git.log", "not JSON")]
    image = ImagePart("red.png", samples.circle(tmp_path / "red.png", "red"))
    first = Message.of_result(ToolResultPart("a", "One"), [image])
    second = Message.of_result(ToolResultPart("b", "Two"))
    ask(Message.of("assistant", tool_calls=calls), first, second, tool_choice="none")
    body = remote.requests[-1].body
    _, asked, one, two, shown = body["messages"]
    assert [c["function"] for c in asked["tool_calls"]] == [
        {"name": "git_log", "arguments": "{}"}
    ] * 2
    assert (one["tool_call_id"], two["tool_call_id"], two["content"]) == ("a", "b", "Two")
    assert (shown["role"], shown["content"][0]["type"]) == ("user", "image_url")
    assert body["tool_choice"] == "none"
