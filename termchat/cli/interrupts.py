"""Runs a command's coroutine so that Ctrl+C, SIGTERM and the loss of its terminal cancel it."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from termchat.cli.output import INTERRUPTED
from termchat.runtime.runtime import Runtime

_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # by nohup
    _SIGNALS.append(signal.SIGHUP)


def run_until_interrupted(runtime: Runtime, command: Coroutine[Any, Any, int]) -> int:
    """Close the runtime afterwards, and return the exit status. A second signal is raised."""

    async def run() -> int:
        task = asyncio.create_task(command)

        def interrupt(*_: object) -> None:
            for number in _SIGNALS:
                signal.signal(number, signal.default_int_handler)
            task.get_loop().call_soon_threadsafe(task.cancel)

        earlier = {number: signal.signal(number, interrupt) for number in _SIGNALS}
        try:
            return await task
        except asyncio.CancelledError:
            return INTERRUPTED
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
            await runtime.close()

    return asyncio.run(run())
