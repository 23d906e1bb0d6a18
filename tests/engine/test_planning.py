"""The engine's pure parts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import ContextOverflowError
from termchat.core.message import Message
from termchat.core.text import common_prefix
from termchat.engine.native.logits import largest
from termchat.engine.prompt.window import first_message
from termchat.engine.sampling.output_parser import StopFilter
from termchat.engine.scheduling.speculation import Speculator
from termchat.engine.units import Tile, realign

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


def speculator_after(context, reply):
    speculator = Speculator(context)
    for token in reply:
        speculator.add(token)
    return speculator


def test_a_draft_is_what_followed_last_time_and_misses_lower_its_chances():
    assert speculator_after(range(40), range(12)).draft(5).tokens == [12, 13, 14, 15, 16]
    assert speculator_after(range(40), [50]).draft(5).tokens == []
    misses = [
        [token for n in range(count) for token in (10 * n, 10 * n + 1, 200 + n)]
        for count in (0, 3, 9)
    ]
    drafts = [speculator_after(range(150), [*missed, 140, 141]).draft(1) for missed in misses]
    chances = [draft.chances[0] for draft in drafts]
    assert chances == sorted(set(chances), reverse=True)


def test_a_copy_is_taken_up_again_right_after_a_correction():
    assert speculator_after(range(40), [*range(12), 99, 13]).draft(3).tokens == [14, 15, 16]


@given(st.integers(1, 2000), st.integers(1, 100), st.integers(0, 99))
def test_the_largest_logits_are_those_of_a_full_sort(size, count, seed):
    logits = np.random.default_rng(seed).normal(size=size).astype(np.float32).round(1)
    assert largest(logits, count).tolist() == np.argsort(-logits, kind="stable")[:count].tolist()
