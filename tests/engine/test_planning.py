"""The engine's pure parts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import ContextOverflowError
from termchat.core.message import Message
from termchat.engine.logits import largest
from termchat.engine.speculation import Speculator
from termchat.engine.stops import StopFilter
from termchat.engine.units import Tile, common_prefix, realign
from termchat.engine.window import first_message

PIECES = [b"a", b"b", b"ab", b"ba", b"aba", None]
units = st.lists(st.integers(0, len(PIECES) - 1) | st.just(Tile("image", 0, 4, 2)), max_size=12)


def spell(unit):
    return None if isinstance(unit, Tile) else PIECES[unit]


def spelt(sequence):
    return b"".join(spell(unit) or repr(unit).encode() for unit in sequence)


@given(units, units)
def test_realigning_keeps_the_text_and_never_shares_less(wanted, held):
    aligned = realign(wanted, held, spell)
    assert spelt(aligned) == spelt(wanted)
    assert common_prefix(aligned, held) >= common_prefix(wanted, held)


def test_realigning_follows_the_held_split():
    assert realign([5, 4, 5, 0], [5, 0, 3, 5, 1], spell) == [5, 0, 3, 5, 0]


@given(
    st.lists(st.text("abc", max_size=4)),
    st.lists(st.text("abc", min_size=1, max_size=4), max_size=3),
)
def test_stops_do_not_depend_on_how_the_text_is_split(chunks, stops):
    def shown(pieces):
        stream, text = StopFilter(), ""
        for piece in pieces:
            text += "" if stream.stopped else stream.feed(piece, stops)
        return text + stream.flush()

    whole = "".join(chunks)
    assert shown(chunks) == shown(whole) == shown([whole])
    assert whole.startswith(shown(chunks)) and not any(stop in shown(chunks) for stop in stops)
    assert (shown(chunks) == whole) == all(stop not in whole for stop in stops)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=40), st.sampled_from([-1, 8, 500]))
def test_the_window_fits_starts_at_a_question_and_only_moves_on(sizes, max_tokens):
    turns = [
        Message.of(("user", "assistant")[i % 2], "four" * size) for i, size in enumerate(sizes)
    ]
    previous = 0
    for count in range(1, len(turns) + 1, 2):
        start = first_message(turns[:count], 1024, max_tokens, lambda i, n=count: sum(sizes[i:n]))
        assert previous <= start < count and turns[start].role == "user"
        assert sum(sizes[start:count]) < 1024
        assert start == 0 or sum(sizes[:count]) > 1024 * 3 // 4
        previous = start


def test_a_lone_message_may_use_the_room_for_the_reply_but_not_more():
    turns = [Message.of("user", "x")]
    assert first_message(turns, 1000, -1, lambda _: 980) == 0
    with pytest.raises(ContextOverflowError):
        first_message(turns, 1000, -1, lambda _: 990)


def test_a_draft_is_what_followed_last_time_and_misses_earn_longer_pauses():
    speculator = Speculator([*range(40), *range(12)])
    assert speculator.draft(5) == [12, 13, 14, 15, 16]
    assert Speculator(range(40)).draft(5) == []
    pauses = []
    for _ in range(3):
        speculator.judge(5, 0)
        pauses.append(next(count for count in range(99) if speculator.draft(5)))
    assert pauses == sorted(set(pauses)) and pauses[0] > 0


@given(st.integers(1, 2000), st.integers(1, 100), st.integers(0, 99))
def test_the_largest_logits_are_those_of_a_full_sort(size, count, seed):
    logits = np.random.default_rng(seed).normal(size=size).astype(np.float32).round(1)
    assert largest(logits, count).tolist() == np.argsort(-logits, kind="stable")[:count].tolist()
