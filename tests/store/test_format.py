import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, ImagePart, Message, Timings, Usage
from termchat.media.attachments import load_attachment
from termchat.store.dates import parse_date
from termchat.store.sessions.attachments import store_attachment
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from termchat.store.sessions.file import SessionFile

TYPED = Path(__file__).with_name("typed.toml")
TEXT = TYPED.read_text("utf-8")
AWKWARD = [
    '"',
    '"""',
    "'",
    "'''",
    "\\",
    "\r",
    "\n",
    "\r\n",
    "\0",
    "\ufeff",
    " ",
    "\n[[messages]]\n",
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=8).map("".join)
values = st.recursive(
    texts
    | st.booleans()
    | st.integers(-9, 9)
    | st.floats(allow_nan=False)
    | st.dates()
    | st.times(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat.toml"


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return SessionFile(path).read()


def saved_and_loaded(path, conversation):
    path.unlink(missing_ok=True)
    SessionFile(path).write(conversation)
    return SessionFile(path).read()


def tree(conversation):
    return [(message.id, message.parent) for message in conversation.messages.values()]


def test_every_key_of_format_1_is_read():
    chat = SessionFile(TYPED).read()
    assert (chat.title, chat.system, chat.think) == (
        "What is on this sign?",
        "Answer briefly.",
        False,
    )
    assert chat.created == datetime(2026, 1, 31, 9, 30, tzinfo=UTC)
    assert chat.sampling == {"temperature": 0.3, "top_p": 1.0}
    question, answer, failure, _ = chat.messages.values()
    assert question.attachments == (ImagePart("sign.jpg", path="attachments/sign.jpg"),)
    assert (answer.text, answer.thinking, answer.seed) == ('It says "Open".\n', "Four letters.", 7)
    assert (answer.usage, answer.timings) == (Usage(148, 0, 6), Timings(0.4, 0.12, 81.0))
    assert (answer.finish, answer.system, answer.sampling) == ("stop", None, None)
    assert (failure.finish, failure.error) == ("error", "The model stopped.")
    assert (failure.system, failure.sampling) == ("", {"temperature": 1.5})


def test_a_message_appended_without_an_id_extends_the_head():
    chat = SessionFile(TYPED).read()
    assert (tree(chat), chat.head) == ([(1, 0), (2, 1), (3, 1), (4, 2)], 4)


def test_role_and_text_alone_make_a_linear_conversation(path):
    chat = read(path, '[[messages]]\nrole = "user"\ntext = "a"\nattachments = "Cat.JPG"\n' * 3)
    assert (tree(chat), chat.head) == ([(1, 0), (2, 1), (3, 2)], 3)
    assert chat.messages[1].attachments == (ImagePart("Cat.JPG", path="Cat.JPG"),)


def test_a_message_inserted_without_an_id_takes_a_free_one(path):
    block = '[[messages]]\n{}\nrole = "user"\ntext = "a"\n'
    chat = read(path, "".join(map(block.format, ["id = 1", "", "id = 2"])))
    assert tree(chat) == [(1, 0), (3, 1), (2, 3)]


def test_unknown_keys_survive_a_save_at_every_level(path):
    chat = read(path, TEXT.replace("top_p = 1.0", "later_sampler = 3"))
    assert saved_and_loaded(path, chat) == chat
    saved = tomllib.loads(path.read_text("utf-8"))
    assert (saved["tags"], saved["sampling"]["later_sampler"]) == (["travel", "signs"], 3)
    question, answer = saved["messages"][:2]
    assert (question["attachments"][0]["lens"], answer["usage"]["drafted"]) == (35, 2)
    assert answer["starred"] is True


def test_a_saved_file_is_pleasant_to_read(path):
    chat = Conversation("Signs", sampling={"temperature": 0.3})
    for role, text in (("user", 'Is it "C:\\x"?'), ("assistant", 'It says "Open".\n')):
        chat.update(chat.add(chat.head, Message.of(role, text)).id, created=None, uid="")
    SessionFile(path).write(chat)
    assert path.read_text().split("\n\n") == [
        'format = 2\ntitle = "Signs"\nhead = 2',
        "[sampling]\ntemperature = 0.3",
        '[[messages]]\nid = 1\nrole = "user"\ntext = "Is it \\"C:\\\\x\\"?"',
        '[[messages]]\nid = 2\nparent = 1\nrole = "assistant"\n'
        'text = """\nIt says \\"Open\\".\n"""\n',
    ]


@settings(max_examples=300)
@given(texts, values)
def test_any_text_and_any_unknown_value_survive_exactly(path, text, value):
    chat = Conversation(text, system=text, extra={f"custom key {text}": value})
    attachment = DocumentPart(text, path=text)
    chat.add(
        0,
        Message.of("user", text, thinking=text, attachments=(attachment,), extra={"custom": value}),
    )
    assert saved_and_loaded(path, chat) == chat
    assert tomllib.loads(path.read_bytes().decode())["messages"][0]["text"] == text


def test_a_documents_guessed_encoding_is_kept_in_a_session_and_a_draft(path):
    (document,) = load_attachment("Привет, как дела?".encode("cp1251"), "note.txt")
    message = Message.of("user", "Read it", [store_attachment(path.parent, document)])
    chat, drafts, owner = Conversation(), DraftFile(path.parent), DraftOwner(path.parent)
    chat.add(0, message)
    drafts.write(owner, message, release=True)
    for loaded in (saved_and_loaded(path, chat).messages[1], drafts.claim(owner)[0]):
        assert loaded.attachments[0].encoding == "cp1251"


def test_bytes_that_are_not_unicode_cannot_fail_a_save(path):
    chat = Conversation("caf\udce9")
    chat.add(0, Message.of("user", "a\n\ud83d"))
    loaded = saved_and_loaded(path, chat)
    assert (loaded.title, loaded.messages[1].text) == ("caf\ufffd", "a\n\ufffd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_editors_encoding_changes_nothing(path, encoding, line_end):
    assert read(path, TEXT.replace("\n", line_end).encode(encoding)) == SessionFile(TYPED).read()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('role = "user"', 'Role = "USER"'),
        ("[[messages]]", "[[Messages]]"),
        ("top_p = 1.0", "Top-P = 1"),
        ("temperature = 0.3", 'temperature = "0.3"'),
        ("parent = 1", 'parent = " 1"'),
        ("id = 2", "id = 2.0"),
        ("format = 1", 'format = "1"'),
        ("think = false", 'think = "No"'),
        ("prompt_tokens = 148", 'Prompt-Tokens = "148"'),
        ("2026-01-31T09:30:00Z", '"2026-01-31 09:30"'),
        ("2026-01-31T09:30:00Z", "2026-01-31T10:30:00+01:00"),
    ],
)
def test_a_spelling_with_one_meaning_changes_nothing(path, old, new):
    assert old in TEXT
    assert read(path, TEXT.replace(old, new)) == SessionFile(TYPED).read()


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T21:30:00Z",
        "2026/1/31 21:30",
        "31.01.2026 22:30 +01:00",
        "1/31/2026 9:30 PM",
        "31/01/2026 21:30",
        "January 31st, 2026 at 9:30pm",
        "Sat, 31 Jan 2026 21:30:00 GMT",
        "20260131T213000Z",
        "Satur 31 Jan 2026 21:30",
        "31 jan 2026 23:30 gmt+02:00",
    ],
)
def test_a_date_is_read_in_any_clear_form(text):
    assert parse_date(text) == datetime(2026, 1, 31, 21, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["2026-02-01", "2026/2/1", "1.2.2026", "1 Feb 2026", "Feb 1, 2026", "1. Februar 2026"]
)
def test_a_day_below_13_is_clear_after_the_year_with_dots_or_beside_a_months_name(text):
    assert parse_date(text) == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("01/02/2026", "1-2-2026", "31/01/26", "31 Jan", "Jan 2026", "2026", "21:30", "Monday"),
        *("2026-01-31 21:30 CST", "2026-02-30", "2026-13-01", "soon", "", "9" * 50),
    ],
)
def test_a_date_that_is_ambiguous_or_incomplete_is_refused(text):
    assert parse_date(text) is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("title =", "titel =", ": titel looks misspelt. Did you mean title?"),
        ("[[messages]]", "[[message]]", ": message looks misspelt. Did you mean messages?"),
        ("parent = 1", "parnet = 1", ", message 2: parnet looks misspelt. Did you mean parent?"),
        ("temperature = 0.3", "temprature = 0.3", ", sampling: temprature looks misspelt"),
        ("temperature = 0.3", "temp = 0.3", ", sampling: there is no setting named temp. Did"),
        ("think = false", "top_k = 3", ": top_k belongs under [sampling]"),
        ("top_p = 1.0", "top_p = 7", ", sampling: top_p must be a number from 0 to 1, not 7"),
        ("seed = 7", "seed = 7\nSEED = 8", ", message 2: seed is set twice"),
        ("parent = 1", "parent = 9", ", message 2: parent 9 does not exist"),
        ("id = 1", "id = 1\nparent = 2", ", message 2: parent 1 is circular"),
        ("id = 3", "id = 2", ", message 3: id 2 is a duplicate of message 2's"),
        ("id = 1", "id = 0", ", message 1: id must be a whole number of at least 1"),
        ("head = 2", "head = 9", ": head is 9, but no message has that id"),
        ('"user"', '"usr"', ", message 1: role must be one of assistant, tool, user, not"),
        ('"user"', '"System"', ", message 1: role cannot be system"),
        ('text = "It is"', "", ", message 3: text is missing"),
        ('"It is"', "1.10", ", message 3: text must be text in quotes"),
        ("2026-01-31T09:30:05Z", '"01/02/2026"', ", message 2: created must be a date with its"),
        ('kind = "image"', 'kind = "film"', ", message 1, attachment 1: kind must be one of"),
        ("format = 1", "format = 3", ": this is format 3, and this termchat reads up to format 2"),
        ('"Answer briefly."', "“Hi”", ", line 6 (system = “Hi”): this is not valid TOML"),
        ("seed = 7", "seed = " + "9" * 5000, " holds a number that is too long"),
        (TEXT, '[project]\nname = "x"', ": this is not a conversation"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unclear_file_is_refused_with_file_entry_and_cause(path, old, new, message):
    with pytest.raises(TermchatError) as raised:
        read(path, TEXT.replace(old, new))
    assert raised.value.kind == "session"
    assert raised.value.message.startswith(f"{path}{message}")


ODD = [
    "[]",
    "[1]",
    "{}",
    "{a = 1}",
    "nan",
    "-1",
    "true",
    '""',
    "09:30:00",
    "0001-01-01T00:00:00+09:00",
]


@pytest.mark.parametrize("value", [*ODD, "1e400", "0x" + "f" * 5000], ids=lambda value: value[:9])
def test_any_value_under_any_key_is_refused_or_can_be_saved(path, value):
    lines = TEXT.splitlines()
    for index, line in enumerate(lines):
        if " = " in line:
            edited = [*lines[:index], f"{line.split(' = ')[0]} = {value}", *lines[index + 1 :]]
            try:
                chat = read(path, "\n".join(edited))
            except TermchatError as error:
                assert error.message.startswith(str(path))
            else:
                assert tree(saved_and_loaded(path, chat)) == tree(chat)
