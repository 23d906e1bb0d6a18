"""Runs the reading of a turn's documents, and runs it again if a remote proves it wrong."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.events import WorkProgress
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_task import ModelTask

if TYPE_CHECKING:
    from termchat.runtime.reading.planner import ReadingPlan

_SMALLEST_CONTEXT = 200
_AFTER_A_REFUSAL = 0.6


def has_documents(prompt: Prompt) -> bool:
    """Whether the prompt ends in a question for which documents have to be read."""
    last = prompt.messages[-1] if prompt.messages else None
    return bool(last and last.role == "user" and (last.documents or prompt.documents))


class DocumentReader:
    """Only a server knows its own tokens, so what it says of a plan may call for another."""

    def __init__(
        self, model: ModelHandle, prompt: Prompt, on_progress: Callable[[WorkProgress], object]
    ) -> None:
        self._model, self._prompt, self._on_progress = model, prompt, on_progress
        self._task: ModelTask | None = None
        self._plan: ReadingPlan | None = None
        self._context = self._start = 0

    def start(
        self, sampling: Sampling, done: "Callable[[ReadingPlan | TermchatError], object]"
    ) -> None:
        """The model has to be loaded."""
        self._task = task = ModelTask(self._model, self._on_progress)

        def plan() -> "ReadingPlan":
            from termchat.runtime.reading.planner import ReadingPlanner

            planner = ReadingPlanner(task, self._prompt, sampling, self._context)
            self._plan = planner.plan(self._start)
            return self._plan

        task.start(plan, done)

    def stop(self) -> None:
        if self._task:
            self._task.stop()

    def take_plan(self) -> "ReadingPlan | None":
        """The plan that the engine has accepted. Later requests of the turn build on it."""
        plan, self._plan = self._plan, None
        return plan

    def learns_from(self, event: p.Event) -> bool:
        """Whether the engine's first word on a plan calls for another."""
        if isinstance(event, p.RequestFailed):
            return self._learns_from_refusal(event.error)
        if isinstance(event, p.PromptAccepted):
            return self._learns_from_dropping(event.dropped_messages)
        return False

    def _learns_from_refusal(self, error: TermchatError) -> bool:
        """Whether another plan, for a smaller context, may be accepted."""
        plan, remote = self._plan, self._task and self._task.info.device == "remote"
        if not (plan and remote and error.kind == "context"):
            return False
        free = self._prompt.documents or any(d.read != "whole" for d in plan.question.documents)
        self._context = int(min(self._context or plan.tokens, plan.tokens) * _AFTER_A_REFUSAL)
        return bool(free) and self._context >= _SMALLEST_CONTEXT

    def _learns_from_dropping(self, dropped: int) -> bool:
        """Whether the plan relied on a document or passages in messages that had no room."""
        if not self._plan or dropped <= self._plan.start:
            return False
        lost, self._start = self._prompt.messages[self._plan.start : dropped], dropped
        repeats = any(reading.in_view for reading in self._plan.readings)
        return repeats or any(each.read != "whole" for m in lost for each in m.documents)


def plan_reading(
    model: ModelHandle,
    prompt: Prompt,
    sampling: Sampling,
    on_progress: Callable[[WorkProgress], object] = lambda _: None,
) -> "ReadingPlan":
    """Read the documents as a turn would, and wait for that. The model has to be loaded."""
    from termchat.runtime.reading.planner import ReadingPlanner

    task = ModelTask(model, on_progress)
    return task.run(lambda: ReadingPlanner(task, prompt, sampling, 0).plan())
