import asyncio
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.tools import ToolNames
from termchat.remote.chunks import CallCollector, ChunkReader
from termchat.remote.client import MAX_EVENT, read_events
from termchat.remote.untrusted import Json

LINES = st.text(st.sampled_from("a :é🙂\u2028\x85\x0c{"), min_size=1, max_size=6)
KEYS = st.sampled_from(
    ["choices", "delta", "content", "logprobs", "logprob", "top_logprobs", "usage", "timings"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


def events_in(*pieces):
    async def arriving():
        for piece in pieces:
            yield piece

    async def read():
        return [data async for data in read_events(arriving())]

    return asyncio.run(read())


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
    pieces = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert events_in(*pieces) == ["\n".join(lines) for lines in events]


def test_a_last_event_needs_no_blank_line_but_must_be_whole():
    assert events_in(b"data:1\n") == ["1"]
    assert events_in(b'data: {"cho') == []


def test_an_endless_line_is_refused():
    with pytest.raises(TermchatError, match="without end"):
        events_in(b"x" * MAX_EVENT, b"x")


def test_the_bound_is_on_each_event_and_not_on_the_stream():
    event = b"data: " + b"x" * (MAX_EVENT // 2) + b"\n\n"
    assert len(events_in(event, event, event)) == 3


@given(JSON, JSON)
def test_a_chunk_of_any_shape_gives_sound_figures(junk, logprob):
    token = {"token": junk, "logprob": logprob, "top_logprobs": junk}
    choices = [{"delta": junk, "logprobs": {"content": [token]}}]
    usage = {"prompt_tokens": logprob, "completion_tokens": junk}
    reader = ChunkReader(
        1, Message.of("assistant", ""), CallCollector(ToolNames(()), ""), may_think=True
    )
    list(reader.read(Json(junk)))
    call = {"index": junk, "id": junk, "function": {"arguments": junk}, "extra_content": junk}
    details = [junk, {"type": "reasoning.text", "text": junk}, {"type": junk}]
    reader.collector.add(Json({"tool_calls": [call], "reasoning_details": details}))
    assert reader.collector.calls[0].id
    (read,) = reader.read(Json({"choices": choices, "usage": usage}))
    assert 0 <= read.probability.p <= 1
    assert reader.finished(None).usage.prompt_tokens >= 0
