from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.passages import Passage, ReadingPart
from termchat.store.sessions.parser import parse_session
from termchat.store.sessions.writer import header_toml, message_toml

FIXTURE = Path(__file__).parents[1] / "releases" / "format_2.toml"


def written(conversation):
    messages = (message_toml(m, first=m.id == 1) for m in conversation.messages.values())
    return header_toml(conversation) + b"".join(messages)


def holding(message):
    conversation = Conversation()
    conversation.add(0, message)
    return conversation


def test_every_key_of_format_2_is_read_and_written_back():
    conversation = parse_session(FIXTURE.read_bytes(), FIXTURE)
    question, reply, _, last = conversation.branch()
    passage = Passage("minutes.pdf", "p. 12", "The pier was mended in May.")
    assert reply.readings == (ReadingPart("passages", ("minutes.pdf",), (passage,), (), 1, 214),)
    assert (question.documents[0].read, question.pinned) == ("auto", True)
    assert (reply.summary, last.dropped) == (passage.text, 1)
    assert written(conversation) == FIXTURE.read_bytes()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.sampled_from('a \n\r"\\[]楼'), max_size=150))
def test_a_passage_comes_back_exactly(text):
    passages = (Passage("a", "", text),)
    reading = ReadingPart("passages", ("a",), passages, passages, 2, 9)
    conversation = holding(Message.of("assistant", "Yes.", readings=[reading, reading]))
    assert parse_session(written(conversation), FIXTURE).messages == conversation.messages


def test_a_mistyped_record_is_refused_with_its_place():
    damaged = FIXTURE.read_bytes().replace(b'mode = "passages"', b'mode = "some"')
    with pytest.raises(TermchatError, match="message 2, documents_read 1: mode must be"):
        parse_session(damaged, FIXTURE)
