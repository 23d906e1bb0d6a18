"""Advances all the work on one embedding model, a batch at a time."""

from array import array
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from termchat.core.errors import DeviceError, TermchatError
from termchat.core.jobs import Job
from termchat.core.protocol import Embed, Embedded, PromptProgressed
from termchat.engine.embedding.model import EmbeddingModel


@dataclass(eq=False)
class _Request:
    job: Job
    command: Embed
    vectors: "list[array[float]]" = field(default_factory=list)
    tokens: int = 0
    next_tokens: list[int] | None = None
    """The next input's tokens, which the last batch had no room for."""


class EmbeddingRunner:
    """Runs embedding requests a batch at a time, in turns, so that a long one holds up no other."""

    def __init__(self, model: EmbeddingModel) -> None:
        self.model = model
        self._requests: deque[_Request] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    @property
    def only_background(self) -> bool:
        return all(request.job.background for request in self._requests)

    def add(self, job: Job, command: Embed) -> None:
        width = self.model.context.width
        if not 0 <= command.dimensions <= width:
            problem = f"{self.model.info.name} has {width:,} dimensions."
            raise TermchatError("setting", f"{problem} Ask for 1 to {width:,}.")
        self._requests.append(_Request(job, command))

    def step(self) -> None:
        request = min(self._requests, key=lambda each: each.job.background)
        self._requests.remove(request)
        try:
            self._advance(request)
        except Exception as error:
            request.job.fail(error)
            if isinstance(error, DeviceError):
                raise  # the worker then ends all the work on this model

    def fail_all(self, error: Exception) -> None:
        while self._requests:
            self._requests.popleft().job.fail(error)

    def _advance(self, request: _Request) -> None:
        job = request.job
        job.check()
        if batch := self._next_batch(request):
            request.tokens += sum(map(len, batch))
            rows = _postprocess(self.model.context.embed(batch), request.command)
            request.vectors += (array("f", row.tobytes()) for row in rows)
        if (done := len(request.vectors)) < (count := len(request.command.inputs)):
            job.post(PromptProgressed(job.id, "text", done / count))
            self._requests.append(request)
        else:
            job.finish(Embedded(job.id, tuple(request.vectors), request.tokens))

    def _next_batch(self, request: _Request) -> list[list[int]]:
        """Tokenize as many inputs as a batch has room for, and at least one."""
        model, command, done = self.model, request.command, len(request.vectors)
        batch: list[list[int]] = []
        room = model.batch
        for index in range(done, min(done + model.context.sequences, len(command.inputs))):
            tokens = request.next_tokens or model.tokens(
                command.inputs[index], f"input[{index}]", truncate=command.truncate
            )
            room -= len(tokens)
            request.next_tokens = tokens if batch and room < 0 else None
            if request.next_tokens:
                break
            batch.append(tokens)
        return batch


def _postprocess(rows: NDArray[np.float32], command: Embed) -> NDArray[np.float32]:
    if not np.isfinite(rows).all():
        problem = "The model gave values that are not numbers."
        raise TermchatError("engine", f"{problem} Try another quantisation of it.")
    rows = rows[:, : command.dimensions or None]
    if command.normalise:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    return rows
