from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Attachment, Conversation, Message, Timings, Usage
from termchat.core.errors import TermchatError
from termchat.store import session_reader
from termchat.store.session_scanner import scan
from termchat.store.session_writer import header_toml, message_toml

PATH = Path("chat.toml")
PIECES = [*"\"'\\\n\r\0 a0é#", '"""', "'''", "\n[[messages]]\n", "\n[sampling]\n", "\nid = 1\n"]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


def written(text, **details):
    chat = Conversation(text)
    chat.add(0, "user", "First")
    chat.add(1, "user", text, **details)
    figures = {"seed": 0, "usage": Usage(3, 0, 1), "timings": Timings(0.0, 0.25, 81.5)}
    chat.add(2, "assistant", text, thinking=text, finish="stop", model=text, **figures)
    blocks = [message_toml(message, first=message.id == 1) for message in chat.messages.values()]
    return b"".join([header_toml(chat), *blocks]).decode()


def outcome(text):
    try:
        return session_reader.parse_session(text.encode(), PATH)
    except TermchatError as error:
        return error.message


def test_what_termchat_writes_takes_the_short_cut():
    picture = (Attachment("a.png", "image", "a.png"),)
    for text in ("plain", 'a "b"', 'it\'s "b"', "a\nb", "a\n\\b"):
        messages = scan(written(text, attachments=picture).encode(), PATH)["messages"]
        assert [type(message) for message in messages] == [dict, dict, Message]


@settings(max_examples=600)
@given(texts, st.randoms(), st.lists(st.tuples(texts, st.integers(0, 2)), max_size=2))
def test_the_short_cut_changes_no_result_and_no_error(text, random, edits):
    content = written(text)
    for inserted, removed in edits:
        position = random.randrange(len(content))
        content = content[:position] + inserted + content[position + removed :]
    with patch.object(session_reader, "scan", return_value=None):
        expected = outcome(content)
    assert outcome(content) == expected
