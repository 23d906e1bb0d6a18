"""Takes each of a reply's tool calls from its approval to its recorded result."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from termchat.core.calls import arguments_of
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message, ToolCallPart, ToolResultPart
from termchat.core.text import did_you_mean, one_line, valid_unicode
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.recorder import TurnRecorder
from termchat.runtime.session_tools import SessionTools
from termchat.store.sessions.attachments import store_attachment
from termchat.tools.cutting import ResultBudget
from termchat.tools.tool import Arguments, StopSignal, Tool, ToolError, ToolOutput

_T = TypeVar("_T")
_INTERRUPTED = "This call was interrupted. It may or may not have taken effect."
_STOPPED = "The user stopped this call. It may or may not have taken effect."
_DENIED = "The user denied this call"
_NOT_ALLOWED = "This call was denied: the user has not allowed this tool. Do not call it again."
_OUTDATED = "The file changed while the call waited for approval, so nothing was written."


class CallRunner:
    """Runs calls one at a time, in order. Whatever goes wrong with one becomes its result."""

    def __init__(
        self,
        tools: SessionTools,
        model: ModelHandle,
        recorder: TurnRecorder,
        emit: Callable[[events.CallEvent | events.Noticed], object],
    ) -> None:
        self._tools, self._model, self._recorder, self._emit = tools, model, recorder, emit
        self._pump, self._budget = model.client.pump, ResultBudget(tools.limits.max_result_bytes)
        self.approval: events.ApprovalWanted | None = None
        """The question that waits for its `answer`."""
        self.running: ToolCallPart | None = None
        self._waiting: deque[ToolCallPart] = deque()
        self._done: Callable[[], object] = lambda: None
        self._stop = StopSignal()
        self._began = 0.0

    def run(self, calls: Sequence[ToolCallPart], done: Callable[[], object]) -> None:
        self._waiting, self._done = deque(calls), done
        self._pump.post(self._next)

    def answer(self, question: events.ApprovalWanted, answer: events.ApprovalAnswer) -> None:
        """Does nothing unless that very question is still open."""
        if question is not self.approval:
            return
        self.approval, call, tool = None, question.call, question.tool
        if answer.choice == "deny":
            reason = answer.reason.strip()
            self._finish(call, "denied", f"{_DENIED}: {reason}" if reason else f"{_DENIED}.")
            return
        if answer.choice == "always":
            self._tools.allow_always(tool)
        self._start(call, tool, question.diff)

    def stop(self, *, interrupted: bool) -> None:
        """The calls that have not begun stay without a result, and are never run."""
        self._stop.stop()
        self.approval = None
        if self.running and not interrupted:
            self._finish(self.running, "stopped", _STOPPED)
        self.running = None

    def _next(self) -> None:
        if self._stop.stopped:
            return
        if not self._waiting:
            self._done()
            return
        call = self._waiting.popleft()
        on = {tool.name: tool for tool in self._tools.on}  # now: one may have been switched off
        tool, arguments = on.get(call.name), arguments_of(call)
        if tool is None:
            problem = f"There is no tool named {one_line(call.name)}.{did_you_mean(call.name, on)}"
            self._finish(call, "failed", problem)
        elif arguments is None:
            self._finish(call, "failed", "The arguments must be a JSON object.")
        else:
            self._decide(call, tool, arguments)

    def _decide(self, call: ToolCallPart, tool: Tool, arguments: Arguments) -> None:
        def ask(diff: str | ToolError) -> None:
            if isinstance(diff, ToolError):  # it could not succeed, so nobody is asked
                self._finish(call, "failed", str(diff))
            else:
                self.approval = events.ApprovalWanted(call, tool, diff)
                self._emit(self.approval)

        match self._tools.rules.verdict(tool):
            case "run":
                self._start(call, tool)
            case "deny":
                notice = f"{tool.name} was denied. --allow {tool.name} would let it run."
                self._emit(events.Noticed(notice, "warning"))
                self._finish(call, "denied", _NOT_ALLOWED)
            case "ask" if tool.preview:
                self._attempt(tool, partial(tool.preview, arguments), ask)
            case "ask":
                ask("")

    def _start(self, call: ToolCallPart, tool: Tool, approved_diff: str = "") -> None:
        arguments = arguments_of(call) or {}

        def work() -> ToolOutput:
            if approved_diff and tool.preview and tool.preview(arguments) != approved_diff:
                raise ToolError(_OUTDATED)
            return tool.run(arguments, self._stop)

        def begin() -> None:
            if self.running is call:
                self._began = time.monotonic()
                self._emit(events.CallStarted(call))
                self._attempt(tool, work, finish)

        def finish(output: ToolOutput | ToolError) -> None:
            if isinstance(output, ToolError):
                self._finish(call, "failed", str(output))
            else:
                ended = partial(self._finish, call, "failed" if output.failed else "", output.text)
                self._store(output.images, ended)

        # On disk before the tool starts, so that a crash leaves the truth behind.
        placeholder = ToolResultPart(call.id, _INTERRUPTED, error=True)
        self.running, self._began = call, time.monotonic()
        self._recorder.add_result(Message.of_result(placeholder, error="interrupted"), begin)

    def _attempt(
        self, tool: Tool, work: Callable[[], _T], done: Callable[[_T | ToolError], object]
    ) -> None:
        def guarded() -> _T | ToolError:
            try:
                return ToolError(_STOPPED) if self._stop.stopped else work()
            except (ToolError, TermchatError, OSError) as error:
                return ToolError(str(error))

        def deliver(outcome: _T | ToolError | TermchatError) -> None:
            if not self._stop.stopped:
                done(ToolError(outcome.message) if isinstance(outcome, TermchatError) else outcome)

        if tool.on_front_thread:
            self._pump.post(lambda: deliver(guarded()))
        else:
            self._pump.background(guarded, deliver)

    def _finish(
        self, call: ToolCallPart, error: str, text: str, images: Sequence[Attachment] = ()
    ) -> None:
        ran, self.running = self.running is not None, None
        seconds = round(time.monotonic() - self._began, 3) if ran else 0.0
        if ran and not (text.strip() or images):
            text = "It failed, and did not say why." if error else "Done, with no output."
        context = self._model.info.context if self._model.info else 0
        text, cut = self._budget.fit(valid_unicode(text), context)
        part = ToolResultPart(call.id, text, bool(error), seconds, cut)
        result = Message.of_result(part, images, error=error)
        record = self._recorder.replace_result if ran else self._recorder.add_result
        self._emit(events.CallEnded(call, record(result)))
        self._pump.post(self._next)

    def _store(
        self, images: Sequence[Attachment], then: Callable[[Sequence[Attachment]], object]
    ) -> None:
        def stored(result: list[Attachment] | TermchatError) -> None:
            if isinstance(result, TermchatError):
                self._emit(events.Noticed(result.message, "warning"))
            if not self._stop.stopped:
                then(result if isinstance(result, list) else [])

        if images and (folder := self._recorder.saver.folder):
            self._pump.background(lambda: [store_attachment(folder, i) for i in images], stored)
        else:
            then(images)
