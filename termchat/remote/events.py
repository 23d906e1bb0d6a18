"""Reads server-sent events, with a bound on the size of each."""

from collections.abc import AsyncIterable, AsyncIterator

import httpx
from httpx_sse import EventSource

from termchat.core.errors import TermchatError

MAX_EVENT = 2**24


async def read_events(pieces: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """The data of each event, once it is whole."""
    unread = 0

    async def bounded() -> AsyncIterator[bytes]:
        nonlocal unread
        async for piece in pieces:
            unread += len(piece)
            if unread > MAX_EVENT:
                problem = "The server sent an event without end. Check its log."
                raise TermchatError("remote", problem)
            yield piece
        yield b"\n"  # for a last event that no blank line followed

    headers = {"Content-Type": "text/event-stream"}
    response = httpx.Response(200, headers=headers, content=bounded(), default_encoding="utf-8-sig")
    async for event in EventSource(response).aiter_sse():
        unread = 0
        if event.data:
            yield event.data
