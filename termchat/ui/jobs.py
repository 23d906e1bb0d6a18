"""Runs a widget's work so that a failure is shown, and the app goes on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from textual.dom import DOMNode
from textual.screen import Screen
from textual.worker import Worker

from termchat.core.errors import as_termchat_error

_Arguments = ParamSpec("_Arguments")
_Node = TypeVar("_Node", bound=DOMNode)
_T = TypeVar("_T")


@contextmanager
def reporting(node: DOMNode) -> Iterator[None]:
    app = node.app
    try:
        yield
    except Exception as error:
        app.notify(as_termchat_error(error).message, severity="error")


def spawn(node: DOMNode, work: Awaitable[object]) -> None:
    """Run a coroutine to its end, even if the dialog that began it has closed by then."""

    async def run() -> None:
        with reporting(node):
            await work

    node.app.run_worker(run())


def job(
    method: Callable[Concatenate[_Node, _Arguments], Awaitable[None]],
) -> Callable[Concatenate[_Node, _Arguments], Worker[None]]:
    """Have a method run in the background, until it is called again or its widget is removed."""

    @wraps(method)
    def start(node: _Node, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Worker[None]:
        async def work() -> None:
            await asyncio.sleep(0)  # or, as an eager task, it could end in the midst of its caller
            with reporting(node):
                await method(node, *args, **kwargs)

        return node.run_worker(work, group=method.__name__, exclusive=True)

    return start


async def ask(node: DOMNode, dialog: Screen[_T | None]) -> _T:
    """Open a dialog and wait for its result. Dismissing it cancels the caller."""
    result = await node.app.push_screen(dialog, wait_for_dismiss=True)
    if result is None:
        raise asyncio.CancelledError
    return result
