"""Delivers keys, pastes and clicks one at a time.

In Textual a letter is typed by the widget at once, while Backspace first travels up to the app,
and a dialog takes the focus some time after its key. So keys that arrive together, as they do over
SSH, would overtake each other.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.widgets import Input, TextArea

_USER_ACTIONS = (events.Key, events.Paste, events.MouseDown, events.MouseUp)
_FOCUS_CHANGES = (events.AppFocus, events.AppBlur)
_LONGEST_HOLD_S = 4.0
_POLL_S = 0.01


def typed_text(event: events.Key) -> str:
    """Return what a key types, with the joiners, wide spaces and new emoji that Textual omits."""
    character = event.character or ""
    return character if event.is_printable or character >= "\xa0" else ""


class InputQueue:
    """Holds each input event back until all that the one before it set off has happened."""

    def __init__(self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._events: asyncio.Queue[events.Event] = asyncio.Queue()
        self._hold_deadlines: list[float] = []

    def offer(self, event: events.Event) -> bool:
        """Queue an event if it is fresh from the terminal, and return whether it was."""
        kinds = (events.InputEvent, *_USER_ACTIONS, *_FOCUS_CHANGES)
        fresh = isinstance(event, kinds) and not event.is_forwarded
        if fresh:
            self._events.put_nowait(event)
        return fresh

    @contextmanager
    def held(self, longest_s: float = _LONGEST_HOLD_S) -> Iterator[None]:
        """Deliver nothing during the block, so that no key overtakes the one being handled."""
        self._hold_deadlines.append(deadline := time.monotonic() + longest_s)
        try:
            yield
        finally:
            self._hold_deadlines.remove(deadline)

    async def drained(self) -> None:
        await self._events.join()

    async def run(self) -> None:
        while True:
            event = await self._events.get()
            await self._wait_while_busy(event)
            before = self._focus
            await self._deliver(event)
            if isinstance(event, _USER_ACTIONS + _FOCUS_CHANGES) and not self._is_typing(event):
                await self._settle(before if isinstance(event, events.Key) else None)
            self._events.task_done()

    @property
    def _focus(self) -> tuple[DOMNode, DOMNode | None]:
        return self._app.screen, self._app.screen.focused

    def _is_typing(self, event: events.Event) -> bool:
        """Tell whether an event types into a field, whose own queue keeps its letters in order."""
        in_field = isinstance(self._app.focused, Input | TextArea)
        return (
            in_field
            and isinstance(event, events.Key)
            and event.is_printable
            and "+" not in event.key
        )

    async def _wait_while_busy(self, event: events.Event) -> None:
        """Wait out any holds, and for a list to fill: Enter is meant for what is about to show."""
        chooses = isinstance(event, events.Key) and event.key in ("enter", "tab", "up", "down")
        if chooses:
            await self._settle(self._focus)
        given_up_at = time.monotonic() + _LONGEST_HOLD_S
        while True:
            filling = chooses and getattr(self._app.screen, "filling", False)
            if time.monotonic() >= max([given_up_at if filling else 0, *self._hold_deadlines]):
                return
            await asyncio.sleep(_POLL_S)

    async def _settle(self, before: tuple[DOMNode, DOMNode | None] | None) -> None:
        """Follow a key from its widget up to the app; once the focus moves, ask every widget."""
        if before:
            await _flush((before[1] or before[0]).ancestors_with_self)
        while before != self._focus:
            before = self._focus
            await _flush([*reversed(before[0].walk_children(with_self=True)), self._app])


async def _flush(nodes: list[DOMNode]) -> None:
    """Wait for each node in turn to handle the messages that it has now, or to be removed."""
    for node in nodes:
        handled = asyncio.get_running_loop().create_future()
        if node.is_attached and node.call_later(handled.set_result, None):
            ends = [handled] if isinstance(node, App) else [handled, node.task]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
