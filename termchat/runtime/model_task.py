"""Runs work that asks a model many things in a row, on a thread of its own."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from termchat.core import protocol as p
from termchat.core.errors import StoppedError, TermchatError
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.events import WorkProgress
from termchat.runtime.model_handle import ModelHandle

_T = TypeVar("_T")
_Answer = tuple[int, p.Event]


class Written(NamedTuple):
    """The reply to one of several prompts."""

    number: int
    text: str
    overflow: TermchatError | None = None
    """Set where the context had no room for the prompt, or for all of the reply."""


class ModelTask:
    """The work calls `measure` and `write`, and waits in them. The front calls `start` and `stop`.

    Requests still go out, and their events still arrive, on the front's thread.
    """

    def __init__(
        self, model: ModelHandle, on_progress: Callable[[WorkProgress], object] = lambda _: None
    ) -> None:
        assert model.info, "the model is loaded first"
        self.model, self.info, self._on_progress = model, model.info, on_progress
        self._answers: queue.SimpleQueue[_Answer | None] = queue.SimpleQueue()
        self._requests: list[int] = []
        self._stopped = False

    def start(self, work: Callable[[], _T], done: Callable[[_T | TermchatError], object]) -> None:
        """`done` is not called once the task has been stopped."""

        def run() -> list[_T]:
            with suppress(StoppedError):
                return [work()]
            return []

        def finish(results: list[_T] | TermchatError) -> None:
            if not self._stopped:
                self.stop()  # after a failure, other requests may still be under way
                done(results if isinstance(results, TermchatError) else results[0])

        self.model.client.pump.background(run, finish)

    def run(self, work: Callable[[], _T]) -> _T:
        """Like `start`, for a front that can wait for the result."""
        outcome: list[_T | TermchatError] = []
        self.start(work, outcome.append)
        try:
            self.model.client.pump.run_until(lambda: outcome)
        finally:
            self.stop()
        if isinstance(outcome[0], TermchatError):
            raise outcome[0]
        return outcome[0]

    def stop(self) -> None:
        self._stopped = True
        self._answers.put(None)
        while self._requests:
            self.model.client.abandon(self._requests.pop())

    def check(self) -> None:
        if self._stopped:
            raise StoppedError

    def report(self, progress: WorkProgress) -> None:
        self.check()
        self._on_front(lambda: self._on_progress(progress))

    def measure(self, prompts: Sequence[Prompt], sampling: Sampling) -> Sequence[p.PromptSize]:
        spec = self.model.spec
        self._request(0, lambda id_: p.Measure(id_, spec, tuple(prompts), sampling))
        match self._next()[1]:
            case p.PromptsMeasured(sizes=sizes) if len(sizes) == len(prompts):
                return sizes
            case p.RequestFailed(error=error):
                raise error
        raise self._unloaded()

    def write(
        self, prompts: Sequence[Prompt], sampling: Sampling, at_once: int
    ) -> Iterator[Written]:
        """The replies in the order that they end, with `at_once` of them under way."""
        waiting = iter(enumerate(prompts))
        tokens: dict[int, list[p.TokenGenerated]] = {}
        while True:
            while len(tokens) < at_once and (item := next(waiting, None)):
                tokens[item[0]] = []
                make = partial(p.Generate, model=self.model.spec, prompt=item[1], sampling=sampling)
                self._request(item[0], make)
            if not tokens:
                return
            number, event = self._next()
            if isinstance(event, p.TokenGenerated):
                tokens[number].append(event)
            elif isinstance(event, p.ReplyFinished | p.RequestFailed):
                yield self._written(number, tokens.pop(number), event)

    def _written(
        self, number: int, tokens: list[p.TokenGenerated], end: p.ReplyFinished | p.RequestFailed
    ) -> Written:
        if isinstance(end, p.RequestFailed):
            if end.error.kind != "context":
                raise end.error
            return Written(number, "", end.error)
        if end.reason == "context":
            return Written(number, "", TermchatError("context", "The context is too small."))
        if end.reason == "cancelled":
            raise self._unloaded()
        # A model that thinks though told not to may use up its tokens on that.
        text, thinking = "".join(t.text for t in tokens), "".join(t.thinking for t in tokens)
        return Written(number, text.strip() or thinking.strip())

    def _request(self, number: int, make: Callable[[int], p.Command]) -> None:
        def submit() -> None:
            request = self.model.client.request(make, lambda e: self._answers.put((number, e)))
            self._requests.append(request)

        self._on_front(submit)

    def _on_front(self, call: Callable[[], object]) -> None:
        self.model.client.pump.post(lambda: self._stopped or call())

    def _next(self) -> _Answer:
        if (answer := self._answers.get()) is None or self._stopped:
            raise StoppedError
        return answer

    def _unloaded(self) -> TermchatError:
        return TermchatError("model", f"{self.info.name} was unloaded. Try again.")
