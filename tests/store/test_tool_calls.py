"""Tool calls in session files, merges and exports."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.calls import NOT_RUN, first_round, paired, with_every_result
from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message, ToolCallPart, ToolResultPart
from termchat.store.export.page import to_html
from termchat.store.export.text import to_json, to_markdown
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.parser import parse_session
from termchat.store.sessions.writer import header_toml, message_toml

FIXTURE = Path(__file__).parents[1] / "releases" / "format_2_tools.toml"
CALL = ToolCallPart("c1", "git.git_log", '{"max_count": 1}')


def parsed(text=None):
    return parse_session(FIXTURE.read_bytes() if text is None else text.encode(), FIXTURE)


def written(conversation):
    messages = (message_toml(m, first=m.id == 1) for m in conversation.messages.values())
    return (header_toml(conversation) + b"".join(messages)).decode()


def holding(*messages):
    conversation = Conversation()
    for message in messages:
        conversation.add(conversation.head, message)
    return conversation


def test_calls_and_results_are_read_and_written_back():
    _, reply, log, denied, _ = parsed().branch()
    assert reply.tool_calls[0] == CALL
    assert log.tool_result == ToolResultPart("c1", "3f2a Fix the pier", False, 0.125, 40)
    assert (denied.error, denied.tool_result.error) == ("denied", True)
    assert written(parsed()) == FIXTURE.read_text()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(*[st.text(st.sampled_from("a \n\r\"'\\{}楼\x1b"), max_size=120)] * 2)
def test_arguments_and_results_come_back_exactly(arguments, text):
    reply = Message.of("assistant", tool_calls=[ToolCallPart("1", "f", arguments, signature=text)])
    conversation = holding(reply, Message.of_result(ToolResultPart("1", text)))
    assert parsed(written(conversation)).messages == conversation.messages


def test_a_typed_call_may_give_its_arguments_as_a_table():
    typed = """[[messages]]
        role = "Assistant"
        text = ""
        Tool-Calls = { id = "c1", name = "git.git_log", arguments = { max_count = 1 } }"""
    assert parsed(typed).messages[1].tool_calls == (CALL,)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('call = "c1"', "", "message 3: call is missing"),
        ('name = "shell.run", ', "", "message 2, tool call 2: name is missing"),
        ("seconds = 0.125", "seconds = -1", "message 3: seconds must be"),
    ],
)
def test_a_mistyped_call_is_refused_with_its_place(old, new, problem):
    with pytest.raises(TermchatError, match=problem):
        parsed(FIXTURE.read_text().replace(old, new))


def test_other_values_that_format_1_allowed_under_these_names_are_kept():
    typed = '[[messages]]\nrole = "assistant"\ntext = "Hi"\ntool_calls = 3\ncall = "me"'
    again = parsed(written(parsed(typed)))
    assert again.messages[1].extra == {"tool_calls": 3, "call": "me"}


def test_an_editors_copy_from_while_a_call_ran_does_not_undo_its_result(tmp_path):
    file = SessionFile(tmp_path / "chat.toml")
    ours = holding(Message.of("user", "Hi"), Message.of("assistant", finish="interrupted"))
    copies = []
    for step in (
        lambda: None,
        lambda: ours.update(2, tool_calls=[CALL]),
        lambda: ours.add(
            2, Message.of_result(ToolResultPart("c1", "?", True), error="interrupted")
        ),
        lambda: ours.update(3, tool_result=ToolResultPart("c1", "3f2a"), error=""),
    ):
        step()
        file.write(ours)
        copies.append(file.path.read_text())
    for copy in copies[:-1]:
        file.path.write_text(copy + "\n")
        file.merge(ours)
        assert [m.tool_calls or m.text for m in ours.branch()] == ["Hi", (CALL,), "3f2a"]
        file.write(ours)


def test_exports_show_each_call_with_its_result(tmp_path):
    conversation = parsed()
    conversation.update(3, text="```\n<b>3f2a</b>")
    markdown, page = to_markdown(conversation), to_html(conversation, tmp_path)
    assert '```json\n{"max_count": 1}\n```\n\n**Result:**\n\n````text\n```\n<b>' in markdown
    assert "**Result (denied):**" in markdown
    assert "<summary>shell.run (denied)</summary>" in page
    assert "&lt;b&gt;3f2a" in page
    assert json.loads(to_json(conversation))["messages"][2]["call"] == "c1"


MESSAGES = st.one_of(
    st.just(Message.of("user", "Hi")),
    st.lists(st.sampled_from("ab"), max_size=3).map(
        lambda ids: Message.of("assistant", tool_calls=[ToolCallPart(n, "f") for n in ids])
    ),
    st.sampled_from("abc").map(lambda n: Message.of_result(ToolResultPart(n, "done"))),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(MESSAGES, max_size=8))
def test_in_a_prompt_every_call_is_followed_by_its_one_result(branch):
    expected = [step for m in branch if m.role != "tool" for step in (m, *m.tool_calls)]
    for message, step in zip(with_every_result(branch), expected, strict=True):
        assert message is step or message.tool_result.call == step.id


def test_a_call_without_a_result_is_reported_as_not_run():
    branch = parsed().branch(3)
    assert [m.text for m in with_every_result(branch)[2:]] == ["3f2a Fix the pier", NOT_RUN]
    assert [each.error for each in list(paired(branch))[1][1]] == ["", "not run"]


def test_a_reply_begins_at_its_first_round():
    conversation = parsed()
    assert [first_round(conversation.branch(n)).id for n in range(1, 6)] == [1, 2, 2, 2, 2]
