"""Lets a test wait for the runtime's tasks and threads."""

import asyncio
import threading
import time
from collections.abc import Callable

from termchat.runtime.runtime import Runtime

_WITHIN_S = 20


async def settle(runtime: Runtime) -> None:
    """Return once nothing more will happen by itself. What an engine's thread does is not seen."""
    loop, deadline = asyncio.get_running_loop(), time.monotonic() + _WITHIN_S
    while True:
        # Threads first: one that has ended has already put its result on the loop.
        working = any(thread.name == "job" for thread in threading.enumerate())
        runtime.client.deliver()
        if not (working or runtime.writes.running or loop._ready):
            return
        assert time.monotonic() < deadline, "the runtime did not settle"
        await asyncio.sleep(0.001 if working else 0)


async def until(condition: Callable[[], object], within_s: float = _WITHIN_S) -> None:
    deadline = time.monotonic() + within_s
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        await asyncio.sleep(0.002)
