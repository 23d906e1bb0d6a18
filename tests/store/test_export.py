import json
from pathlib import Path

import pytest

from termchat.core.conversation import Conversation
from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.store.export.text import to_json, to_markdown
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import automatic_title


@pytest.fixture
def chat():
    return SessionFile(Path(__file__).with_name("typed.toml")).read()


def test_markdown_holds_the_branch_being_shown(chat):
    chat.model = "smol"
    assert to_markdown(chat).split("\n\n") == [
        "# What is on this sign?",
        "## System",
        "Answer briefly.",
        "## You",
        "![sign.jpg](attachments/sign.jpg)",
        "What is on this sign outside the café?",
        "## Assistant (smol)",
        "<details><summary>Thinking</summary>",
        "Four letters.",
        "</details>",
        'It says "Open".',
        "## You",
        "And below that?\n",
    ]


def test_markdown_closes_code_that_was_cut_short_and_keeps_names_as_text():
    chat = Conversation("*[a]*")
    chat.add(0, Message.of("user", "", attachments=(ImagePart("]x", path="http://host/a b"),)))
    chat.add(1, Message.of("assistant", "````py\n```\nx = 1", finish="length"))
    text = to_markdown(chat)
    assert text.startswith("# \\*\\[a\\]\\*\n") and "![\\]x](http%3A//host/a%20b)" in text
    assert text.endswith("x = 1\n````\n\n*Ended: length*\n")


def test_json_holds_every_branch_and_is_strict(chat):
    chat.extra["score"] = float("inf")
    exported = json.loads(to_json(chat), parse_constant=pytest.fail)
    assert [(m["id"], m["parent"]) for m in exported["messages"]] == [
        (1, 0),
        (2, 1),
        (3, 1),
        (4, 2),
    ]
    assert (exported["head"], exported["created"]) == (4, "2026-01-31T09:30:00Z")


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("  What is\nthis? ", "What is this?"),
        ("Please explain monads to me. I am new to Haskell.", "Please explain monads to me"),
        ("```py\nx = 1\n```\n# Why [img-0] red", "Why red"),
        ("```\nx = 1\n```", "x = 1"),
        ("word " * 10**5, "word " * 11 + "word…"),
        ("字" * 99, "字" * 59 + "…"),
        ("\x1b[31m", "␛[31m"),
        ("[img-0]", "cat.png"),
    ],
    ids=lambda value: value[:12],
)
def test_a_title_comes_from_the_first_message(text, title):
    assert automatic_title(Message.of("user", text, (ImagePart("cat.png", path="x"),))) == title


@pytest.mark.parametrize(
    ("text", "name", "title"),
    [
        ("notes/car.md When is it due?", "notes/car.md", "When is it due?"),
        ("When is it due? ~/my/car.pdf:10-20 ", "car.pdf", "When is it due?"),
        ("my notes/ What is the rent?", "my notes/", "What is the rent?"),
        ("What is in home/notes/car.md ?", "home/notes/car.md", "What is in car.md?"),
        ("Sum up /srv/a/car.md for me", "car.md", "Sum up car.md for me"),
        ("notes on notes/a.md, please", "notes/", "notes on notes/a.md, please"),
        ("notes/car.md ", "notes/car.md", "notes/car.md"),
    ],
)
def test_the_path_that_a_mention_leaves_stays_out_of_the_title(text, name, title):
    assert automatic_title(Message.of("user", text, (DocumentPart(name, path="x"),))) == title
