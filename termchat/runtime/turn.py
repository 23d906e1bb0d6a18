"""Gets one reply from a model. The app, `run`, `serve` and the Python API all use it."""

import time
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from termchat.core import protocol as p
from termchat.core.calls import BETWEEN_ROUNDS
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message, Timings
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import counted
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.reading.reader import DocumentReader, has_documents
from termchat.runtime.recorder import TurnRecorder, TurnRequest
from termchat.runtime.tool_loop import ToolLoop

if TYPE_CHECKING:
    from termchat.runtime.reading.planner import ReadingPlan


class TurnState(Enum):
    """A turn goes through these in order, and ends in one of the last two.

    After a reply's tool calls, it goes back to `SUBMITTED` for another round.
    """

    NEW = auto()
    """It waits for its messages to be saved."""
    LOADING = auto()
    """It waits for its model."""
    CONNECTING = auto()
    """It waits for its MCP servers to start."""
    SEARCHING = auto()
    """Its documents are measured, and those that are too long are indexed and searched."""
    TAKING_NOTES = auto()
    """The model reads them part by part."""
    SUBMITTED = auto()
    """The engine has yet to say whether the prompt fits."""
    READING = auto()
    WRITING = auto()
    APPROVING = auto()
    """A call waits for the user's answer."""
    CALLING = auto()
    FINISHED = auto()
    """The reply is kept, however it ended."""
    WITHDRAWN = auto()
    """It was refused or stopped before it was read, and the conversation is as it was."""


_UNDER_WAY = (TurnState.READING, TurnState.WRITING, TurnState.APPROVING, TurnState.CALLING)


class Turn:
    """Has a model answer a prompt, gathers the tokens into a message, and tells its observers.

    With a `recorder` the reply is part of a conversation, and is on disk before it is asked for.
    With `tools` its calls are run; without, they are left to the caller.
    """

    def __init__(
        self,
        model: ModelHandle,
        prompt: Prompt,
        sampling: Sampling,
        recorder: TurnRecorder | None = None,
        tools: ToolLoop | None = None,
        *,
        replay: bool = True,
        reuse: bool = True,
    ) -> None:
        self.model, self.prompt, self.sampling, self._recorder = model, prompt, sampling, recorder
        self._replay, self._reuse = replay, reuse
        self.observers: list[events.TurnObserver] = []
        self.state = TurnState.NEW
        self.reply = recorder.reply if recorder else Message("assistant")
        self.context = events.ContextUsage()
        self.probabilities: list[p.TokenProbability] = []
        self.error: TermchatError | None = None
        self.result: p.ReplyFinished | None = None
        """The engine's figures. For a turn that was stopped, they come a little after its end."""
        self._request = 0
        self._reader = DocumentReader(model, prompt, self._on_progress)
        self._arrived: list[p.TokenGenerated] = []
        self._thought_at: float | None = None
        """When the reply's thinking last grew."""
        self._hurried = False
        self.tools = tools
        if tools:
            tools.observer = self._on_call_event

    @property
    def ended(self) -> bool:
        return self.state in (TurnState.FINISHED, TurnState.WITHDRAWN)

    @property
    def request(self) -> TurnRequest | None:
        return self._recorder.request if self._recorder else None

    @property
    def thinking(self) -> bool:
        writing = self.state is TurnState.WRITING
        return writing and bool(self.reply.thinking) and not self.reply.text

    @property
    def messages(self) -> list[Message]:
        """The reply of each round, with the results of its calls."""
        return self._recorder.messages if self._recorder else [self.reply]

    def start(self) -> None:
        self.state = TurnState.LOADING
        if refusal := self._image_refusal():
            self._end("error", refusal)
            return
        if self.tools:
            self.tools.start_servers()  # while the model loads
        self.model.load(self._on_loaded)

    def answer(self, question: events.ApprovalWanted, answer: events.ApprovalAnswer) -> None:
        if self.tools:
            self.tools.runner.answer(question, answer)

    def retune(self, sampling: Sampling) -> None:
        self.sampling = replace(sampling, think_budget=0) if self._hurried else sampling
        if self._request:
            self.model.client.submit(p.Retune(self._request, self.sampling))

    def answer_now(self) -> None:
        """End the thinking, in this round and in any after it."""
        self._hurried = True
        self.retune(self.sampling)

    def stop(self, reason: FinishReason = "cancelled", error: TermchatError | None = None) -> None:
        """End the turn here and now."""
        self._reader.stop()
        if self.tools and not self.ended:
            self.tools.runner.stop(interrupted=reason == "interrupted")
        if self._request and not self.ended:
            self.model.client.submit(p.Cancel(self._request))
        self._end(reason, error)

    def _image_refusal(self) -> TermchatError | None:
        """Earlier images may reach a text-only model by name, where a person can be told so."""
        messages = self.prompt.messages
        asked = [message for message in messages[-1:] if message.role != "tool"]
        return self.model.image_refusal(messages if self.prompt.whole else asked)

    def _on_loaded(self, load_error: TermchatError | None) -> None:
        if error := load_error or self._image_refusal():
            self._end("error", error)
        elif self.tools and not self.ended:
            self.state = TurnState.CONNECTING
            self.tools.start_servers(self._on_ready)
        else:
            self._on_ready()

    def _on_ready(self) -> None:
        if self.ended:
            return
        if self.tools:
            self.prompt = self.tools.offering(self.prompt)
        self._reader = DocumentReader(self.model, self.prompt, self._on_progress)
        self._read_documents() if has_documents(self.prompt) else self._submit()

    def _read_documents(self) -> None:
        self.model.client.abandon(self._request)
        self.state, self._request = TurnState.SEARCHING, 0
        self._reader.start(self.sampling, self._on_planned)

    def _on_progress(self, work: events.WorkProgress) -> None:
        self.state = TurnState.TAKING_NOTES if work.stage == "notes" else TurnState.SEARCHING
        self.context = replace(self.context, work=work)
        self._emit(events.ContextChanged(self.context))

    def _on_planned(self, plan: "ReadingPlan | TermchatError") -> None:
        if isinstance(plan, TermchatError):
            self._end("error", plan)
        else:
            self.prompt = plan.prompt
            self._submit()

    def _submit(self) -> None:
        self.state = TurnState.SUBMITTED
        details = (self.model.spec, self.prompt, self.sampling, self._replay, self._reuse)
        self._request = self.model.client.request(
            lambda id_: p.Generate(id_, *details), self._on_event
        )

    def _on_event(self, event: p.Event) -> None:
        match event:
            case p.ReplyFinished():
                self._account(event)
                self._on_written(event.reason)
            case _ if self.ended:
                pass
            case _ if self.state is TurnState.SUBMITTED and self._reader.learns_from(event):
                self._read_documents()
            case p.RequestFailed(error=error):
                self._end("error", error)
            case p.TokenGenerated():
                self.state = TurnState.WRITING
                self._arrived.append(event)
                self.model.client.pump.defer(self._absorb)
            case p.ThinkingEnded(thinking=thinking):
                self._absorb()
                self._revise(text="", thinking=thinking)
                self._emit(events.ReplyGrew(self.reply, ()))
            case p.ToolCalled(call=call):
                self.state = TurnState.WRITING
                self._absorb()
                self._revise(tool_calls=(*self.reply.tool_calls, call))
                self._emit(events.ReplyGrew(self.reply, ()))
            case p.NoticeRaised(message=message):
                self._emit(events.Noticed(message, "warning"))
            case p.PromptAccepted(dropped_messages=dropped):
                self.state = TurnState.READING
                self._record_what_is_seen(dropped)
                self._mention_unseen_images(dropped)
                self._measure(event)
            case _:
                self._measure(event)

    def _on_written(self, reason: FinishReason) -> None:
        calls = self.reply.tool_calls if reason == "stop" and not self.ended else ()
        if calls and self.tools and not self.tools.spent:
            self.state, self._request = TurnState.CALLING, 0
            self.tools.runner.run(calls, self._next_round)
        else:
            self._end(reason, None)

    def _on_call_event(self, event: events.CallEvent | events.Noticed) -> None:
        if not isinstance(event, events.Noticed):
            asks = isinstance(event, events.ApprovalWanted)
            self.state = TurnState.APPROVING if asks else TurnState.CALLING
        self._emit(event)

    def _next_round(self) -> None:
        assert self.tools and self._recorder
        self.prompt = self.tools.next_round(self.prompt)
        self.reply, self.probabilities, self._thought_at = self._recorder.reply, [], None
        self._submit()
        self._recorder.saver.commit()

    def _record_what_is_seen(self, dropped: int) -> None:
        unseen = len(self.prompt.messages) - len(self.prompt.seen_from(dropped))
        if not ((plan := self._reader.take_plan()) or unseen or self.reply.dropped):
            return
        self._revise(dropped=unseen, readings=plan.readings if plan else self.reply.readings)
        if self._recorder:
            if plan:
                self._recorder.note_readable(plan.question)
            self._recorder.saver.commit()
        for name in plan.missing if plan else ():
            self._emit(events.Noticed(f"{name} is missing, so it was not searched.", "warning"))
        if plan and plan.readings:
            self._emit(events.DocumentsRead(plan.readings))

    def _mention_unseen_images(self, dropped: int) -> None:
        count = sum(len(message.images) for message in self.prompt.messages[dropped:])
        if count and self.model.text_only:
            notice = f"This model reads text only: it cannot see {counted(count, 'earlier image')}."
            self._emit(events.Noticed(notice, "warning"))

    def _measure(self, event: p.Event) -> None:
        self.context = self.context.after(event, self.prompt.messages)
        self._emit(events.ContextChanged(self.context))

    def _absorb(self) -> None:
        """Move the tokens that have arrived into the reply, all at once."""
        tokens, self._arrived = self._arrived, []
        if not tokens:
            return
        if self.context.progress:
            self._measure(tokens[0])
        self.context = replace(self.context, used=self.context.used + len(tokens))
        self.probabilities += [token.probability for token in tokens if token.probability]
        reply = self._recorder.reply if self._recorder else self.reply
        thought = "".join(token.thinking for token in tokens)
        self._revise(
            text=reply.text + "".join(token.text for token in tokens),
            thinking=reply.thinking + thought,
            timings=self._with_thinking_time(reply.timings) if thought else reply.timings,
        )
        if self.reply.text and not reply.text and self.tools and self.tools.had_words:
            tokens.insert(0, p.TokenGenerated(self._request, BETWEEN_ROUNDS))
        self._emit(events.ReplyGrew(self.reply, tokens))

    def _with_thinking_time(self, timings: Timings | None) -> Timings:
        timings = timings or Timings()
        before, self._thought_at = self._thought_at, time.monotonic()
        seconds = timings.thinking_s + self._thought_at - (before or self._thought_at)
        return replace(timings, thinking_s=round(seconds, 3))

    def _account(self, result: p.ReplyFinished) -> None:
        self._absorb()
        self.result, usage = result, result.usage
        self.model.speed.note(result)
        outdated = self.ended and self._recorder and not self._recorder.untouched
        if outdated or self.state in (TurnState.SUBMITTED, TurnState.WITHDRAWN):
            return
        self.context = replace(self.context, used=usage.prompt_tokens + usage.completion_tokens)
        earlier = self.reply.usage.completion_tokens if self.reply.usage else 0
        usage = replace(usage, completion_tokens=earlier + usage.completion_tokens)
        timings = replace(result.timings, thinking_s=(self.reply.timings or Timings()).thinking_s)
        self._revise(usage=usage, timings=timings, seed=result.seed)
        if self.ended and self._recorder:  # not at once: the file may be in the trash by now
            self._recorder.saver.commit(now=False)

    def _end(self, reason: FinishReason, error: TermchatError | None) -> None:
        if self.ended:
            return
        self._absorb()
        kept = self.state in _UNDER_WAY or reason == "interrupted" or len(self.messages) > 1
        self.state = TurnState.FINISHED if kept else TurnState.WITHDRAWN
        self.error, self.context = error, replace(self.context, progress=None, work=None)
        if kept:
            self._revise(finish=reason, error=error.message if error else "")
        if self._recorder and kept:
            self._recorder.saver.commit()
        elif self._recorder:
            if question := self._recorder.request.question:
                self._emit(events.QuestionReturned(question))
            self._recorder.withdraw()
        reply = self.reply if kept else None
        details = (self.context, self.probabilities, self.prompt)
        self._emit(events.TurnEnded(reply, reason, error, *details))

    def _revise(self, **changes: Any) -> None:
        revise = self._recorder.revise if self._recorder else self.reply.revised
        self.reply = revise(**changes)

    def _emit(self, event: events.TurnEvent) -> None:
        for observer in self.observers:
            observer(event)
