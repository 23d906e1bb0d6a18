from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.remote.chunks import ChunkReader
from termchat.remote.events import MAX_EVENT, EventReader
from termchat.remote.untrusted import Json

LINES = st.text(st.sampled_from("a :é🙂\u2028\x85\x0c{"), min_size=1, max_size=6)
KEYS = st.sampled_from(
    ["choices", "delta", "content", "logprobs", "logprob", "top_logprobs", "usage", "timings"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(
    st.lists(st.lists(LINES, min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.lists(st.integers(0, 200)),
)
def test_events_are_the_same_wherever_the_bytes_are_split(events, newline, mark, cuts):
    written = [
        line for lines in events for line in (*(f"data: {x}" for x in lines), ": ping", "id: 1", "")
    ]
    stream = (mark + "".join(line + newline for line in written)).encode()
    reader = EventReader()
    pieces = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    read = [data for piece in pieces for data in reader.feed(piece)] + reader.flush()
    assert read == ["\n".join(lines) for lines in events]


def test_a_last_event_needs_no_blank_line_but_must_be_whole():
    whole, cut = EventReader(), EventReader()
    assert whole.feed(b"data:1\n") + whole.flush() == ["1"]
    assert cut.feed(b'data: {"cho') + cut.flush() == []


def test_an_endless_line_is_refused():
    with pytest.raises(TermchatError, match="without end"):
        EventReader().feed(b"x" * (MAX_EVENT + 1))


@given(JSON, JSON)
def test_a_chunk_of_any_shape_gives_sound_figures(junk, logprob):
    token = {"token": junk, "logprob": logprob, "top_logprobs": junk}
    choices = [{"delta": junk, "logprobs": {"content": [token]}}]
    usage = {"prompt_tokens": logprob, "completion_tokens": junk}
    reader = ChunkReader(1, Message.of("assistant", ""))
    list(reader.read(Json(junk)))
    (read,) = reader.read(Json({"choices": choices, "usage": usage}))
    assert 0 <= read.probability.p <= 1
    assert reader.finished(None).usage.prompt_tokens >= 0
