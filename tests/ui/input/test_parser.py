from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from termchat.ui.input import parser
from termchat.ui.input.parser import InputParser
from termchat.ui.input.queue import typed_text


def parsed(*reads):
    """Typed characters as themselves, other keys as <name>, and pastes as {text}."""
    reader = InputParser()
    found = [event for data in reads for event in reader.feed(data)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser.constants, "ESCAPE_DELAY", 0)
        patch.setattr(parser, "_LONGEST_WAIT_S", 0)
        found += reader.tick()
    return "".join(map(spelt, found))


def spelt(event):
    if isinstance(event, events.Paste):
        return f"{{{event.text}}}"
    if not isinstance(event, events.Key):
        return f"<{type(event).__name__}>"
    return f"<{event.key}>" if "+" in event.key else typed_text(event) or f"<{event.key}>"


def commit(text, key=32):
    return f"\x1b[{key};;{':'.join(str(ord(character)) for character in text)}u"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("\x1b[32;;20170:22825:22825:27668:22909u", "今天天气好"),
        (commit("今", key=13), "今"),
        (commit("👩\u200d🚀\u3000é"), "👩\u200d🚀\u3000é"),
        (commit("长" * 5000), "长" * 5000),
        ("\x1b[0;;97:1114112:55296u", "a\ufffd\ufffd"),
        ("\x1b[97;2;65u\x1b[97;5u\x1b[13;2u\x1b[27u", "A<ctrl+a><shift+enter><escape>"),
        ("\x1b", "<escape>"),
        ("\x1bhello", "<escape>hello"),
        ("\x1bOh no", "<escape>Oh no"),
        ("\x1b\x1b[A\x1b\x15", "<escape><up><escape><ctrl+u>"),
        ("\x1bx", "<alt+x>"),
        ("a\x1b\rb", "a<alt+enter>b"),
        ("\x1b\x7f\x1bb", "<ctrl+w><ctrl+left>"),
        ("\x1b[?62;4ca\x1b[99999999999ub", "ab"),
        ("\x1b[O\x1b[I\x1b[<0;3;4M", "<AppBlur><AppFocus><MouseDown>"),
        ("\x1b[200~a \x1b[31mred\x1b[0m log\x1b[201~b", "{a \x1b[31mred\x1b[0m log}b"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_input_means_what_was_typed(data, expected):
    assert parsed(data) == expected


def test_an_escape_that_came_by_itself_is_no_modifier():
    assert parsed("\x1b", "x") == "<escape>x"


TEXT = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=12)
KEYS = {"\x1b[D": "<left>", "\x1bOP": "<f1>", "\x1b[3~": "<delete>", "\x7f": "<backspace>"}
PIECES = st.one_of(
    TEXT.map(lambda text: (text, text)),
    TEXT.map(lambda text: (commit(text), text)),
    TEXT.map(lambda text: (f"\x1b[200~{text}\x1b[2\x1b[201~", f"{{{text}\x1b[2}}")),
    st.sampled_from(list(KEYS.items())),
)


@given(st.lists(PIECES, max_size=8), st.sets(st.integers(0, 150)))
def test_it_makes_no_difference_where_the_network_cuts_the_input(pieces, cuts):
    data = "".join(sent for sent, _ in pieces)
    edges = [0, *sorted(cuts), None]
    reads = (data[start:end] for start, end in pairwise(edges))
    assert parsed(*filter(None, reads)) == "".join(meant for _, meant in pieces)


@given(st.text("\x1b[O0123;:u~M<$?a", max_size=40))
def test_no_garbage_spoils_the_keys_after_it(garbage):
    assert parsed(garbage + "\x1b[201~    \x1b[Dz").endswith("<left>z")
