"""Takes each of a reply's tool calls from its approval to its recorded result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from termchat.core.calls import arguments_of
from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import Attachment, Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.text import counted, did_you_mean, one_line, valid_unicode
from termchat.runtime import events
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.saving.recorder import TurnRecorder
from termchat.runtime.tasks import in_thread
from termchat.runtime.tools.enabled import SessionTools
from termchat.store.sessions.attachments import located, store_attachment
from termchat.tools.cutting import ResultBudget
from termchat.tools.tool import Arguments, StopSignal, Tool, ToolError, ToolOutput

_INTERRUPTED = "This call was interrupted. It may or may not have taken effect."
_STOPPED = "The user stopped this call. It may or may not have taken effect."
_DENIED = "The user denied this call"
_NOT_ALLOWED = "This call was denied: the user has not allowed this tool. Do not call it again."
_OUTDATED = "The file changed while the call waited for approval, so nothing was written."


class _DeniedError(ToolError):
    """The user, or the rules that stand in for the user, did not approve a call."""


class CallRunner:
    """Runs one turn's calls in order. Whatever goes wrong with a call becomes its result."""

    def __init__(
        self,
        tools: SessionTools,
        model: ModelHandle,
        recorder: TurnRecorder,
        emit: Callable[[events.CallEvent], object],
    ) -> None:
        self._tools, self._model, self._recorder, self._emit = tools, model, recorder, emit
        self._budget = ResultBudget(tools.limits.max_result_bytes)
        self.rounds_left = tools.limits.max_rounds
        self.running: ToolCallPart | None = None
        self._question: events.ApprovalWanted | None = None
        self._began = 0.0

    @property
    def approval(self) -> events.ApprovalWanted | None:
        """The question that awaits the user's answer."""
        return self._question if self._question and not self._question.answer.done() else None

    def start_servers(self) -> None:
        self._model.tasks.start(self._tools.start())

    async def offer(self, prompt: Prompt) -> Prompt:
        """Wait for the MCP servers, and add the tools that are there to the prompt."""
        await self._tools.start()
        for problem in self._tools.problems():
            self._emit(events.Noticed(problem, "warning"))
        return replace(prompt, tools=self._tools.specs)

    async def run(self, calls: Sequence[ToolCallPart]) -> None:
        """If this is cancelled, the calls that have not begun get no result, and are never run."""
        for call in calls:
            try:
                tool, arguments = self._look_up(call)
                diff = await self._approve(call, tool, arguments)
                output = await self._execute(call, tool, arguments, diff)
            except _DeniedError as denial:
                self._record(call, "denied", str(denial))
            except (ToolError, OSError) as error:
                self._record(call, "failed", str(error))
            except Exception as error:
                self._record(call, "failed", as_termchat_error(error).message)
            else:
                images = await self._store(output.images)
                self._record(call, "failed" if output.failed else "", output.text, images)

    def next_round(self, prompt: Prompt) -> Prompt:
        """Add the reply and its results to `prompt`, so that the cache holds all that came before.

        After the last round the tools stay in it, but the model has to answer in words.
        """
        self.rounds_left -= 1
        added, folder = self._recorder.begin_round(), self._recorder.saver.folder
        continued = prompt.messages[-1].role == "assistant"
        before = prompt.messages[:-1] if continued else prompt.messages
        messages = (*before, *(located(folder, each) if folder else each for each in added))
        if not self.rounds_left:
            limit = counted(self._tools.limits.max_rounds, "round")
            notice = f"After {limit} of calls, the model has to answer."
            self._emit(events.Noticed(f"{notice} The config's max_rounds sets that.", "warning"))
        return replace(
            prompt, messages=messages, tool_choice="auto" if self.rounds_left else "none"
        )

    def record_stop(self) -> None:
        """Record that the user has stopped the call that was running, if one was."""
        if self.running:
            self._record(self.running, "stopped", _STOPPED)

    def _look_up(self, call: ToolCallPart) -> tuple[Tool, Arguments]:
        on = {tool.name: tool for tool in self._tools.on}  # now: one may have been switched off
        if call.name not in on:
            problem = f"There is no tool named {one_line(call.name)}."
            raise ToolError(problem + did_you_mean(call.name, on))
        if (arguments := arguments_of(call)) is None:
            raise ToolError("The arguments must be a JSON object.")
        return on[call.name], arguments

    async def _approve(self, call: ToolCallPart, tool: Tool, arguments: Arguments) -> str:
        """Return the diff that the user approved, if any. A call that must fail asks nobody."""
        verdict = self._tools.rules.verdict(tool)
        if verdict == "run":
            return ""
        if verdict == "deny":
            notice = f"{tool.name} was denied. --allow {tool.name} would let it run."
            self._emit(events.Noticed(notice, "warning"))
            raise _DeniedError(_NOT_ALLOWED)
        diff = await in_thread(tool.preview, arguments) if tool.preview else ""
        self._question = events.ApprovalWanted(call, tool, diff)
        self._emit(self._question)
        answer = await self._question.answer
        if answer.choice == "deny":
            reason = answer.reason.strip()
            raise _DeniedError(f"{_DENIED}: {reason}" if reason else f"{_DENIED}.")
        if answer.choice == "always":
            self._tools.allow_always(tool)
        return diff

    async def _execute(
        self, call: ToolCallPart, tool: Tool, arguments: Arguments, approved_diff: str
    ) -> ToolOutput:
        stop = StopSignal()

        def work() -> ToolOutput:
            if approved_diff and tool.preview and tool.preview(arguments) != approved_diff:
                raise ToolError(_OUTDATED)
            if stop.stopped:
                raise ToolError(_STOPPED)
            return tool.run(arguments, stop)

        # On disk before the tool starts, so that a crash leaves the truth behind.
        placeholder = ToolResultPart(call.id, _INTERRUPTED, error=True)
        self.running, self._began = call, time.monotonic()
        self._recorder.add_result(Message.of_result(placeholder, error="interrupted"))
        await self._recorder.saver.flush()
        self._began = time.monotonic()
        self._emit(events.CallStarted(call))
        try:
            return await in_thread(work)
        finally:
            stop.stop()

    async def _store(self, images: Sequence[Attachment]) -> Sequence[Attachment]:
        if not (images and (folder := self._recorder.saver.folder)):
            return images
        try:
            return await in_thread(lambda: [store_attachment(folder, each) for each in images])
        except TermchatError as error:
            self._emit(events.Noticed(error.message, "warning"))
            return []

    def _record(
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
