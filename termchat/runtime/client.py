"""Submits commands to an engine, and turns each one's events into an async iterator."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self, TypeVar
from weakref import WeakValueDictionary

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.runtime.tasks import in_thread, until_next

StartEngine = Callable[[p.Listener], p.Engine]
Delivery = p.Event | list[p.TokenGenerated]
"""Tokens that follow one another within a frame come as one list."""
_Details = ParamSpec("_Details")
_Result = TypeVar("_Result")
_LAST_EVENTS = (
    p.ModelUnloaded
    | p.ReplyFinished
    | p.ReplyScored
    | p.PromptRendered
    | p.PromptsMeasured
    | p.Embedded
    | p.Tokenized
    | p.RequestFailed
)


def closed_error() -> TermchatError:
    return TermchatError("model", "The model has been closed. Load it again.")


class EngineRequest:
    """One command's events, up to its last. A failure is raised.

    Leaving its `with` block before the last event cancels the command.
    """

    def __init__(self, id_: int, engine: p.Engine) -> None:
        self.id, self._engine = id_, engine
        self.deliveries: asyncio.Queue[Delivery] = asyncio.Queue()
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delivery:
        if self._ended:
            raise StopAsyncIteration
        delivery = await self.deliveries.get()
        self._ended = isinstance(delivery, _LAST_EVENTS)
        if isinstance(delivery, p.RequestFailed):
            raise delivery.error
        return delivery

    async def wait_for(self, kind: type[_Result]) -> _Result:
        """Skip to the event that the command ends in."""
        async for event in self:
            if isinstance(event, kind):
                return event
        raise AssertionError(f"The command did not end in {kind.__name__}.")

    async def result(self, kind: type[_Result]) -> _Result:
        """Like `wait_for`, but cancelling the caller cancels the command."""
        with self:
            return await self.wait_for(kind)

    def cancel(self) -> None:
        if not self._ended:
            self._engine.submit(p.Cancel(self.id))


class EngineClient:
    """Carries events from the engine's thread to the event loop, which it wakes once a frame."""

    def __init__(self, start_engine: StartEngine) -> None:
        self.frame_s = 1 / 20
        """How long a token may wait for others. A reply's first token never waits."""
        self.closed = False
        self._ids = itertools.count(1)
        self._requests: WeakValueDictionary[int, EngineRequest] = WeakValueDictionary()
        self._inbox: deque[p.Event] = deque()
        self._next_frame: asyncio.TimerHandle | None = None
        self._streaming: set[int] = set()
        self._unanswered: set[int] = set()
        self._heard_at = 0.0
        self._engine = start_engine(self._receive)

    @property
    def silent_s(self) -> float:
        """For how long the engine has had work, even abandoned work, and reported nothing."""
        return time.monotonic() - self._heard_at if self._unanswered else 0.0

    def request(
        self,
        kind: Callable[Concatenate[int, _Details], p.Command],
        *details: _Details.args,
        **options: _Details.kwargs,
    ) -> EngineRequest:
        """Submit a command, which gets the next id."""
        if self.closed:
            raise closed_error()
        self._loop = asyncio.get_running_loop()
        command = kind(next(self._ids), *details, **options)
        self._requests[command.id] = request = EngineRequest(command.id, self._engine)
        if not isinstance(command, p.Prepare):  # which has no last event
            self._heard_at = time.monotonic() - self.silent_s
            self._unanswered.add(command.id)
        self._engine.submit(command)
        return request

    def submit(self, command: p.Retune | p.Unload) -> None:
        """Submit a command that needs no answer."""
        self._engine.submit(command)

    def deliver(self) -> None:
        """Hand all that has arrived to its requests, without waiting for the frame to end."""
        if self._next_frame:
            self._next_frame.cancel()
        self._next_frame = None
        tokens: dict[int, list[p.TokenGenerated]] = {}
        while self._inbox:
            event = self._inbox.popleft()
            if (request := self._requests.get(event.id)) is None:
                continue
            if not isinstance(event, p.TokenGenerated):
                tokens.pop(event.id, None)
                request.deliveries.put_nowait(event)
            elif event.id in tokens:
                tokens[event.id].append(event)
            else:
                tokens[event.id] = [event]
                request.deliveries.put_nowait(tokens[event.id])
        if tokens:
            self._next_frame = self._loop.call_later(until_next(self.frame_s), self.deliver)

    async def close(self) -> None:
        """Release the engine, and end every request with its last events or else an error."""
        self.closed = True
        await in_thread(self._engine.close)
        self._inbox += [p.RequestFailed(id_, closed_error()) for id_ in self._requests]
        self.deliver()

    def _receive(self, event: p.Event) -> None:
        """Runs on the engine's thread."""
        self._heard_at = time.monotonic()
        if isinstance(event, _LAST_EVENTS | p.ModelLoaded):
            self._unanswered.discard(event.id)
        self._inbox.append(event)
        token = isinstance(event, p.TokenGenerated)
        can_wait = token and event.id in self._streaming and self._next_frame
        (self._streaming.add if token else self._streaming.discard)(event.id)
        if not (can_wait or self.closed):
            self._loop.call_soon_threadsafe(self.deliver)
