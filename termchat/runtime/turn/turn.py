"""Gets one reply from a model. The app, `run`, `serve` and the Python API all use it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from termchat.core import protocol as p
from termchat.core.calls import BETWEEN_ROUNDS
from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import FinishReason, Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import counted
from termchat.runtime import events
from termchat.runtime.client import Delivery, EngineRequest, closed_error
from termchat.runtime.documents.session_documents import SessionDocuments
from termchat.runtime.history import has_documents, prompt_from
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.saving.recorder import TurnRecorder
from termchat.runtime.saving.reply import ReplyBuilder
from termchat.runtime.tasks import cancel_soon, in_thread
from termchat.runtime.tools.enabled import SessionTools
from termchat.runtime.tools.runner import CallRunner

if TYPE_CHECKING:
    from termchat.runtime.documents.planner import ReadingPlan, ReadingPlanner


class TurnState(Enum):
    """A turn goes through these in order, and ends in one of the last two.

    After a reply's tool calls, it goes back to `SUBMITTED` for another round.
    """

    NEW = auto()
    """It waits for its messages to be saved, or for its place in a queue."""
    LOADING = auto()
    CONNECTING = auto()
    """It waits for its MCP servers to start."""
    READING_DOCUMENTS = auto()
    SUBMITTED = auto()
    """The engine has yet to say whether the prompt fits."""
    PREFILLING = auto()
    WRITING = auto()
    CALLING = auto()
    FINISHED = auto()
    """The reply is kept, however it ended."""
    WITHDRAWN = auto()
    """It was refused or stopped before its prefill, and the conversation is as it was."""


_UNDER_WAY = (TurnState.PREFILLING, TurnState.WRITING, TurnState.CALLING)


class Turn:
    """Has a model answer a prompt, gathers the tokens into a message, and tells its observers.

    With a `recorder`, the prompt's messages come from its conversation, and the reply goes there.
    With `tools` as well, the reply's calls are run; without, they are left to the caller.
    """

    def __init__(
        self,
        model: ModelHandle,
        prompt: Prompt,
        sampling: Sampling,
        recorder: TurnRecorder | None = None,
        tools: SessionTools | None = None,
        documents: SessionDocuments | None = None,
        *,
        replay: bool = True,
        reuse: bool = True,
    ) -> None:
        self.model, self.prompt, self.sampling, self._recorder = model, prompt, sampling, recorder
        self._blank, self._documents, self._replay, self._reuse = prompt, documents, replay, reuse
        self.request = recorder.request if recorder else events.TurnRequest(0)
        self.output = recorder or ReplyBuilder(self.request.reply)
        self.calls: CallRunner | None = None
        if tools and recorder and documents:
            self.calls = CallRunner(tools, model, recorder, documents, self._emit)
        self.observers: list[Callable[[events.TurnEvent], object]] = []
        self.state, self.context = TurnState.NEW, events.ContextUsage()
        self.accepted = asyncio.Event()
        """Set once the engine has taken the prompt, or the turn has ended."""
        self.error: TermchatError | None = None
        self.result: p.ReplyFinished | None = None
        self.late_result: asyncio.Task[None] | None = None
        """Waits for the `result` of a turn that was stopped, which comes a little after its end."""
        self._engine_request: EngineRequest | None = None
        self._stop_cause: tuple[FinishReason, TermchatError | None] | None = None
        self._thinking_ended = False

    @property
    def reply(self) -> Message:
        return self.output.message

    @property
    def ended(self) -> bool:
        return self.state in (TurnState.FINISHED, TurnState.WITHDRAWN)

    @property
    def thinking(self) -> bool:
        writing = self.state is TurnState.WRITING
        return writing and bool(self.reply.thinking) and not self.reply.text

    def start(self, after: asyncio.Event | None = None) -> None:
        """Run the turn as `task`, once `after` is set."""
        self.task = self.model.tasks.start(self._run(after))

    def stop(self, reason: FinishReason = "cancelled", error: TermchatError | None = None) -> None:
        """Cancel the turn's task. The tokens that have arrived by now are kept."""
        if not self.ended:
            self._stop_cause = self._stop_cause or (reason, error)
            self.model.client.deliver()
            cancel_soon(self.task)

    def retune(self, sampling: Sampling) -> None:
        self.sampling = replace(sampling, think_budget=0) if self._thinking_ended else sampling
        if self._engine_request:
            self.model.client.submit(p.Retune(self._engine_request.id, self.sampling))

    def answer_now(self) -> None:
        """End the thinking, in this round and in any after it."""
        self._thinking_ended = True
        self.retune(self.sampling)

    async def _run(self, after: asyncio.Event | None) -> None:
        try:
            await self._save()
            if after:  # one that is set by now must still let those that waited for it go first
                await (asyncio.sleep(0) if after.is_set() else after.wait())
            await self._refresh()
            await self._load()
            reason = await self._read_and_generate()
            if self.calls:
                reason = await self._follow_calls(self.calls, reason)
        except asyncio.CancelledError:
            closed = ("error", closed_error()) if self.model.client.closed else None
            self._end(*(self._stop_cause or closed or ("cancelled", None)))
            raise
        except Exception as error:
            self._end("error", as_termchat_error(error))
        else:
            self._end(reason, None)

    async def _save(self) -> None:
        """Put the question on disk before the model sees it, and make the prompt of its branch."""
        if recorder := self._recorder:
            await recorder.saver.flush()
            source = (recorder.branch(), recorder.saver.folder, self.reply.id)
            async with recorder.saver.prompt_lock:
                self.prompt = await in_thread(prompt_from, self._blank, *source)
            self.state = TurnState.LOADING
            recorder.saver.announce()

    async def _refresh(self) -> None:
        """Take up what has changed in the attached files. The reply keeps the record of that."""
        attached = self.prompt.attached
        if not (self._documents and attached and self.prompt.messages[-1].role == "user"):
            return
        if self.prompt.searched and self.model.info:  # the chat model has first claim on memory
            await self._documents.searcher.expect_search()
        if refreshed := await self._documents.refresh(attached, self._show_progress):
            self.output.revise(refreshed=(*self.reply.refreshed, *refreshed))
            self._emit(events.DocumentsRefreshed(refreshed))
            await self._save()

    async def _load(self) -> None:
        """Load the model, and start the MCP servers meanwhile."""
        self.state = TurnState.LOADING
        self._refuse_unseen_images()
        if self.calls:
            await self.calls.prepare()
        await self.model.load()
        self._refuse_unseen_images()
        if self.calls:
            self.state = TurnState.CONNECTING
            self.prompt = await self.calls.offer(self.prompt)

    async def _read_and_generate(self) -> FinishReason:
        """Generate the first round, from what the model can be given of any documents."""
        if not (self._documents and has_documents(self.prompt)):
            return await (self._generate_round(self.calls) if self.calls else self._generate())
        from termchat.runtime.documents.planner import ReadingPlanner

        asked = (self.model, self.prompt, self.sampling, self._documents.searcher)
        planner = ReadingPlanner(*asked, self._show_progress, self._documents.agree_to_wait)
        while True:
            self.state = TurnState.READING_DOCUMENTS
            self.prompt = (await planner.plan()).prompt
            try:
                return await self._generate(planner)
            except TermchatError as error:
                if self.state is not TurnState.SUBMITTED or not planner.can_avoid(error):
                    raise

    async def _generate(self, planner: "ReadingPlanner | None" = None) -> FinishReason:
        """Submit the prompt, and write what the engine streams into the reply."""
        prompt = await self.calls.narrow(self.prompt) if self.calls else self.prompt
        self.state, model = TurnState.SUBMITTED, self.model
        details = (model.spec, prompt, self.sampling, self._replay, self._reuse)
        with model.client.request(p.Generate, *details) as request:
            self._engine_request = request
            while not isinstance(event := await anext(request), p.ReplyFinished):
                if isinstance(event, p.PromptAccepted):
                    self._accept(event, planner.confirm(event) if planner else None)
                else:
                    self._follow(event)
        self._engine_request = None
        self._account(event)
        return event.reason

    async def _follow_calls(self, calls: CallRunner, reason: FinishReason) -> FinishReason:
        """Run the reply's calls and have the model go on, until it answers in words."""
        while reason == "stop" and self.reply.tool_calls and not calls.out_of_rounds:
            self.state = TurnState.CALLING
            await calls.run(self.reply.tool_calls)
            self.prompt = calls.next_round(self.prompt)
            reason = await self._generate_round(calls)
        return "rounds" if calls.out_of_rounds and reason == "stop" else reason

    async def _generate_round(self, calls: CallRunner) -> FinishReason:
        """Generate from a prompt whose old results give way, also if a remote then refuses it."""
        self.prompt = await calls.fit(self.prompt, self.sampling)
        while True:
            try:
                return await self._generate()
            except TermchatError as error:
                too_long = error.kind == "context" and self.state is TurnState.SUBMITTED
                if not too_long or (shrunk := calls.shrink(self.prompt)) is self.prompt:
                    raise
                self.prompt = shrunk

    def _accept(self, event: p.PromptAccepted, plan: "ReadingPlan | None") -> None:
        """Record what the model is given and what it is not, and say so."""
        self.state, dropped = TurnState.PREFILLING, event.dropped_messages
        self.accepted.set()
        unseen = len(self.prompt.messages) - len(self.prompt.seen_from(dropped))
        readings = (*(plan.readings if plan else ()), *self.prompt.from_folder)
        if plan or readings or unseen or self.reply.dropped:
            kept = () if plan else self.reply.readings
            self.output.revise(dropped=unseen, readings=readings or kept)
            if self._recorder:
                self._recorder.note_readable(plan.question if plan else Message())
                self._recorder.saver.commit()
        for warning in plan.warnings if plan else ():
            self._warn(warning)
        if readings:
            self._emit(events.DocumentsRead(readings))
        images = sum(len(message.images) for message in self.prompt.messages[dropped:])
        if images and self.model.text_only:
            unseen_images = counted(images, "earlier image")
            self._warn(f"This model reads text only: it cannot see {unseen_images}.")
        self._update_context(event)

    def _follow(self, event: Delivery) -> None:
        match event:
            case list(tokens):
                self._add_tokens(tokens)
            case p.ThinkingEnded(thinking=thinking):
                self.output.revise(text="", thinking=thinking)
                self._emit(events.ReplyGrew(self.reply, ()))
            case p.ToolCalled(call=call):
                self.state = TurnState.WRITING
                self.output.revise(tool_calls=(*self.reply.tool_calls, call))
                self._emit(events.ReplyGrew(self.reply, ()))
            case p.NoticeRaised(message=message):
                self._warn(message)
            case p.PromptProgressed():
                self._update_context(event)

    def _add_tokens(self, tokens: list[p.TokenGenerated]) -> None:
        self.state, had_text = TurnState.WRITING, bool(self.reply.text)
        if self.context.progress:
            self._update_context(tokens)
        self.context = replace(self.context, used=self.context.used + len(tokens))
        self.output.add_tokens(tokens)
        earlier = (m for m in self.output.messages[:-1] if m.role == "assistant")
        if self.reply.text and not had_text and any(message.text for message in earlier):
            tokens.insert(0, p.TokenGenerated(tokens[0].id, BETWEEN_ROUNDS))
        self._emit(events.ReplyGrew(self.reply, tokens))

    def _account(self, result: p.ReplyFinished) -> None:
        self.result, usage = result, result.usage
        self.model.speed.note(result)
        if self.state is not TurnState.SUBMITTED and (self.output.untouched or not self.ended):
            used = usage.prompt_tokens + usage.completion_tokens
            self.context = replace(self.context, used=used)
            self.output.add_figures(result)

    async def _account_late(self, request: EngineRequest) -> None:
        with suppress(TermchatError):
            self._account(await request.wait_for(p.ReplyFinished))
            if self._recorder:  # not saved at once: the file may be in the trash by now
                self._recorder.saver.announce()

    def _end(self, reason: FinishReason, error: TermchatError | None) -> None:
        """Keep what there is of the reply, or else take the turn back."""
        if self.calls and reason != "interrupted":
            self.calls.record_stop()
        kept = self.state in _UNDER_WAY or reason == "interrupted" or len(self.output.messages) > 1
        if self._engine_request and self.state in _UNDER_WAY and self._stop_cause and not error:
            self.late_result = self.model.tasks.start(self._account_late(self._engine_request))
        self.state = TurnState.FINISHED if kept else TurnState.WITHDRAWN
        self.error, self.context = error, replace(self.context, progress=None, work=None)
        self._engine_request = None
        self.accepted.set()
        ending = {"finish": reason, "error": error.message if error else ""}
        if kept:
            self.output.revise(**ending)
        else:
            self.output.message = self.reply.revised(**ending)
            if self.request.question:
                self._emit(events.QuestionReturned(self.request.question, self.request.edited))
        if self._recorder:
            self._recorder.saver.commit() if kept else self._recorder.withdraw()
        outcome = (self.reply if kept else None, reason, error, self.context)
        self._emit(events.TurnEnded(self.request, *outcome, self.output.probabilities, self.prompt))

    def _refuse_unseen_images(self) -> None:
        """Earlier images may reach a text-only model by name, where a person can be told so."""
        messages = self.prompt.messages
        asked = [message for message in messages[-1:] if message.role != "tool"]
        if refusal := self.model.image_refusal(messages if self.prompt.whole else asked):
            raise refusal

    def _show_progress(self, work: events.WorkProgress) -> None:
        self.context = replace(self.context, work=work)
        self._emit(events.ContextChanged(self.context))

    def _update_context(self, event: Delivery) -> None:
        self.context = self.context.after(event, self.prompt.messages)
        self._emit(events.ContextChanged(self.context))

    def _warn(self, message: str) -> None:
        self._emit(events.Noticed(message, "warning"))

    def _emit(self, event: events.TurnEvent) -> None:
        for observer in self.observers:
            observer(event)
