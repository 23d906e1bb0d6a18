"""Takes each of a reply's tool calls from its approval to its recorded result."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.calls import arguments_of
from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import Attachment, Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import did_you_mean, one_line, valid_unicode
from termchat.runtime import events
from termchat.runtime.documents.session_documents import SessionDocuments
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.saving.recorder import TurnRecorder
from termchat.runtime.tasks import Reporter, in_thread
from termchat.runtime.tools.approvals import Approvals, DeniedError
from termchat.runtime.tools.enabled import SessionTools
from termchat.runtime.tools.repeats import RepeatWatch
from termchat.store.sessions.attachments import located, store_attachment
from termchat.tools.cutting import cut, result_room
from termchat.tools.tool import Arguments, CallContext, Review, Seen, Tool, ToolError, ToolOutput

if TYPE_CHECKING:
    from termchat.store.changes.record import ChangeRecord

_INTERRUPTED = "This call was interrupted. It may or may not have taken effect."
_STOPPED = "The user stopped this call. It may or may not have taken effect."
_OUTDATED = "The file changed while the call waited for approval, so nothing was written."
_OUT_OF_ROUNDS = "This call was not run: no more calls are allowed. Say what is left to do."
_REPEATED = "This call was not run again: its result is above. Take the next step, or answer."
_MADE_ROOM = "The context is full, so the model no longer sees its oldest tool results."
_LIVE_OUTPUT = 2000
_RECORDED_WITHIN_S = 2.0


class CallRunner:
    """Runs one turn's calls in order. Whatever goes wrong with a call becomes its result."""

    def __init__(
        self,
        tools: SessionTools,
        model: ModelHandle,
        recorder: TurnRecorder,
        documents: SessionDocuments,
        emit: Callable[[events.CallEvent], object],
    ) -> None:
        self._tools, self._model, self._recorder, self._emit = tools, model, recorder, emit
        self._documents = documents
        self.approvals = Approvals(tools, emit)
        self.running: ToolCallPart | None = None
        self.out_of_rounds = False
        """Whether the model wanted more rounds than it was given."""
        self._rounds, self._began, self._printed = 0, 0.0, ""
        self._room = tools.limits.max_result_bytes
        self._seen: dict[Path, Seen] = {}
        self._known: dict[Path, Seen] = {}
        self._shown: set[str] = set()
        self._doubted: set[str] = set()
        self._repeats, self._repeated = RepeatWatch(), 0
        self._changes: ChangeRecord | None = None
        self._first_reply = recorder.message.uid

    async def prepare(self) -> None:
        """Settle the working folder, and begin to start the MCP servers there."""
        if self._tools.uses_folder:
            await self.approvals.settle_folder()
        self._model.tasks.start(self._tools.start())

    async def offer(self, prompt: Prompt) -> Prompt:
        """Wait for the MCP servers, and add the tools and what is known of their folder."""
        await self._tools.start()
        for problem in self._tools.problems():
            self._warn(problem)
        prompt = await self._tools.offered(prompt, self._model.info)
        prompt = await self._tools.with_previews(prompt, self._model.info)
        asked = (message for message in prompt.messages if message.role == "user")
        self._shown = {p.text for message in asked for p in message.previews if not p.where}
        return prompt

    async def run(self, calls: Sequence[ToolCallPart]) -> None:
        """If this is cancelled, the calls that have not begun get no result, and are never run."""
        limits, info = self._tools.limits, self._model.info
        if self._rounds and not self._rounds % limits.max_rounds:
            self.out_of_rounds = not await self.approvals.go_on(self._rounds)
        self._rounds += 1
        self._room = result_room(limits.max_result_bytes, info.context if info else 0, len(calls))
        self._known = dict(self._seen)
        self._repeated = self._repeated + 1 if all(map(self._repeats.is_repeat, calls)) else 0
        for call in calls:
            if self.out_of_rounds:
                self._record(call, "not run", _OUT_OF_ROUNDS)
                continue
            if self._repeats.is_repeat(call):
                self._record(call, "not run", _REPEATED)
                continue
            try:
                context = CallContext(self._room, self._seen, self._known)
                context.shown, context.doubted = self._shown, self._doubted
                context.may_read = self._tools.may_read
                output = await self._run(call, self._documents.lend_search(context))
            except DeniedError as denial:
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

        After the last round, or two of nothing but repeats, the model has to answer in words.
        """
        added, folder = self._recorder.begin_round(), self._recorder.saver.folder
        self._count_changes()
        continued = prompt.messages[-1].role == "assistant"
        before = prompt.messages[:-1] if continued else prompt.messages
        messages = (*before, *(located(folder, each) if folder else each for each in added))
        ended = self.out_of_rounds or self._repeated > 1
        return replace(prompt, messages=messages, tool_choice="none" if ended else "auto")

    async def fit(self, prompt: Prompt, sampling: Sampling) -> Prompt:
        """Have old results give way if the context has no room for the prompt."""
        from termchat.runtime.tools.shrinking import fitted

        return self._adopt(prompt, await fitted(prompt, self._model, sampling))

    async def narrow(self, prompt: Prompt) -> Prompt:
        return await self._tools.narrowed(prompt, self._model.info)

    def shrink(self, prompt: Prompt) -> Prompt:
        """Make a prompt one step smaller, if it can be, after it was refused as too long."""
        from termchat.runtime.tools.shrinking import smaller

        return self._adopt(prompt, next(smaller(prompt), prompt))

    def record_stop(self) -> None:
        """Record that the user has stopped the call that was running, if one was."""
        if self.running:
            self._record(self.running, "stopped", f"{_STOPPED}\n{self._printed}".rstrip())

    def _adopt(self, prompt: Prompt, shrunk: Prompt) -> Prompt:
        """Forget the files that the model has read in any result that has now gone."""
        if shrunk is not prompt:
            newest_kept = shrunk.messages[-1] == prompt.messages[-1]
            fresh = self._seen.keys() - self._known.keys() if newest_kept else set()
            self._seen = {path: self._seen[path] for path in fresh}
            self._repeats = RepeatWatch()
            self._warn(_MADE_ROOM)
        return shrunk

    async def _run(self, call: ToolCallPart, context: CallContext) -> ToolOutput:
        tool, arguments = self._look_up(call)
        review = await in_thread(tool.review, arguments, context)
        context.unconfined = await self.approvals.approve(call, tool, review)
        # On disk before the tool starts, so that a crash leaves the truth behind.
        self.running, self._began, self._printed = call, time.monotonic(), ""
        self._recorder.add_result(self._placeholder(call))
        await self._recorder.saver.flush()
        self._began = time.monotonic()
        self._emit(events.CallStarted(call))
        output = await self._execute(tool, arguments, review, context)
        if output.blocked and await self.approvals.retry_unconfined(call, output.text):
            self._began, self._printed = time.monotonic(), ""
            output = await self._execute(tool, arguments, review, replace(context, unconfined=True))
        return output

    def _look_up(self, call: ToolCallPart) -> tuple[Tool, Arguments]:
        on = {tool.name: tool for tool in self._tools.on}  # now: one may have been switched off
        if call.name not in on:
            problem = f"There is no tool named {one_line(call.name)}."
            raise ToolError(problem + did_you_mean(call.name, on))
        if (arguments := arguments_of(call)) is None:
            raise ToolError("The arguments must be a JSON object.")
        return on[call.name], arguments

    async def _execute(
        self, tool: Tool, arguments: Arguments, approved: Review, context: CallContext
    ) -> ToolOutput:
        def work() -> ToolOutput:
            if tool.review(arguments, context) != approved:
                raise ToolError(_OUTDATED)
            with self._recording(approved.changes, warn):
                if context.stopped:
                    raise ToolError(_STOPPED)
                return tool.run(arguments, context)

        with Reporter(self._show_output) as context.show, Reporter(self._warn) as warn:
            working = asyncio.ensure_future(in_thread(work))
            try:
                return await asyncio.shield(working)
            finally:
                context.stop()
                if approved.changes:  # so that a stopped call's changes are counted too
                    await asyncio.wait([working], timeout=_RECORDED_WITHIN_S)
                working.cancel()

    @contextmanager
    def _recording(self, target: Path | None, warn: Callable[[str], None]) -> Iterator[None]:
        """Record what the block changes. It does not run if the copies cannot be written."""
        from termchat.store.changes.record import TooManyFilesError

        watching = ExitStack()
        try:
            if target:
                owner, reply = self._recorder.saver.owner, self._first_reply
                self._changes = self._changes or self._tools.changes.begin(owner, reply)
                watching.enter_context(self._changes.watching(target))
        except TooManyFilesError as error:
            warn(f"{error.message} What this command changes cannot be reverted.")
        try:
            yield
        finally:
            try:
                watching.close()
            except (TermchatError, OSError) as error:
                warn(f"What the last call changed is not on record: {error}")

    def _placeholder(self, call: ToolCallPart) -> Message:
        part = ToolResultPart(call.id, f"{_INTERRUPTED}\n{self._printed}".rstrip(), error=True)
        return Message.of_result(part, error="interrupted")

    def _show_output(self, text: str) -> None:
        assert self.running
        self._printed = (self._printed + text)[-_LIVE_OUTPUT:]
        self._recorder.replace_result(self._placeholder(self.running))
        self._emit(events.CallPrinted(text))

    def _count_changes(self) -> None:
        if self._changes:
            self._recorder.revise(files_changed=len(self._changes.files))

    def _warn(self, message: str) -> None:
        self._emit(events.Noticed(message, "warning"))

    async def _store(self, images: Sequence[Attachment]) -> Sequence[Attachment]:
        if not (images and (folder := self._recorder.saver.folder)):
            return images
        try:
            return await in_thread(lambda: [store_attachment(folder, each) for each in images])
        except TermchatError as error:
            self._warn(error.message)
            return []

    def _record(
        self, call: ToolCallPart, error: str, text: str, images: Sequence[Attachment] = ()
    ) -> None:
        ran, self.running = self.running is not None, None
        seconds = round(time.monotonic() - self._began, 3) if ran else 0.0
        if ran and not (text.strip() or images):
            text = "It failed, and did not say why." if error else "Done, with no output."
        text, lost = cut(valid_unicode(text), self._room)
        part = ToolResultPart(call.id, text, bool(error), seconds, lost)
        self._repeats.note(call, self._rounds, error, text)
        self._count_changes()
        result = Message.of_result(part, images, error=error)
        record = self._recorder.replace_result if ran else self._recorder.add_result
        self._emit(events.CallEnded(call, record(result)))
