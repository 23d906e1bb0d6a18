"""One conversation as the app has it: a session with a draft, a meter and a token inspector."""

import time
from dataclasses import replace

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import FinishReason, Message
from termchat.core.text import counted
from termchat.runtime import events
from termchat.runtime.models.overflow import explained
from termchat.runtime.session.session import Session
from termchat.runtime.turn.turn import Turn, TurnState
from termchat.system.folders import with_tilde
from termchat.ui import updates
from termchat.ui.attachments.state.attacher import Attacher
from termchat.ui.chat.state.inspection import Inspection, ProbabilityCache
from termchat.ui.chat.state.meter import ContextMeter
from termchat.ui.compare.state import ComparisonRequest
from termchat.ui.composer.state.draft import ComposerState


class ChatState:
    """Decides what the draft becomes, and what each of the session's events means for the user."""

    def __init__(
        self, session: Session, emit: updates.Emit, composer: ComposerState | None = None
    ) -> None:
        """A new conversation takes over the `composer` of the new one before it."""
        self.session, self._emit = session, emit
        self.conversation, self.saver = session.conversation, session.saver
        self.composer = composer or ComposerState(session, emit)
        self.composer.move_to(session, emit)
        self.attacher = Attacher(session, self.composer, emit)
        self.meter, self.probabilities = ContextMeter(session, emit), ProbabilityCache(session)
        self.model_problem = ""
        """Why it has no model, to be told when one is needed."""
        self._told: set[events.Noticed] = set()
        self._started_at = 0.0
        session.observer = self._on_event

    @property
    def turn(self) -> Turn | None:
        return next(iter(self.session.turns), None)

    @property
    def context(self) -> events.ContextUsage:
        progress = self.probabilities.progress or self.meter.context.progress
        reading = self.turn.context.work if self.turn else None
        work = self.attacher.progress or self.session.compacting or reading
        return replace(self.meter.context, progress=progress, work=work)

    @property
    def busy(self) -> bool:
        return self.session.busy or self.probabilities.scoring.running

    @property
    def tool_status(self) -> updates.ToolStatus:
        session, turn, activity = self.session, self.turn, ""
        if turn and turn.calls and turn.calls.running:
            activity = f"running {turn.calls.running.name}"
        elif turn and turn.state is TurnState.CONNECTING and session.tools.starting:
            activity = f"starting {', '.join(session.tools.starting)}"
        sources = dict.fromkeys(name.partition(".")[0] for name in session.settings.tools)
        folder = with_tilde(session.tools.folder) if sources else ""
        return updates.ToolStatus(tuple(sources), activity, session.approval, folder)

    @property
    def comparison(self) -> updates.ComparisonChanged:
        if (shown := self.session.comparison) is None:
            return updates.ComparisonChanged()
        return updates.ComparisonChanged(shown.question.text, shown.replies, shown.chosen)

    @property
    def problem(self) -> TermchatError | None:
        """Why the conversation or its draft is not saved."""
        return self.saver.problem or self.composer.problem

    @property
    def at_risk(self) -> bool:
        """Whether some of it is in no file at all."""
        unsaved = self.saver.problem
        return bool(self.composer.problem or (unsaved and not unsaved.rescue))

    @property
    def saved(self) -> bool:
        pending = self.composer.saving or self.attacher.progress
        return self.saver.saved and not (pending or self.problem)

    def siblings(self) -> dict[int, tuple[int, int]]:
        """Give each message that has siblings its place among them from 1, and their number."""
        forks = self.conversation.forks()
        return {id_: (place, len(ids)) for ids in forks for place, id_ in enumerate(ids, 1)}

    def branch(self, *, fresh: bool = False) -> updates.BranchChanged:
        streaming = self.turn.reply.id if self.turn and not self.session.comparison else None
        return updates.BranchChanged(self.conversation.branch(), self.siblings(), streaming, fresh)

    def can_reply(self) -> bool:
        """Whether it has a model. If not, the user is asked for one."""
        if self.session.model is None:
            self._emit(updates.ModelWanted(self.model_problem))
        return self.session.model is not None

    async def send(self) -> bool:
        """Send the draft, or queue it behind the reply. False if it has to stay where it is."""
        session, composer = self.session, self.composer
        if session.compacting:
            self._emit(events.Noticed("The summary is still being written. Send again after it."))
        if session.compacting or not await self.attacher.finish() or composer.draft.is_blank:
            return False
        await session.close_comparison()
        asks = self._edited is None or self._edited.role != "assistant"
        if asks and not (self.can_reply() and self.attacher.model_can_see(composer.draft)):
            return False
        if self._edited:
            await session.stop()  # which may take the edited message back
        edited, draft = self._edited, composer.pop()
        if edited:
            await session.edit(edited.id, draft)
        elif self.turn:
            composer.waiting.append(draft)
        else:
            session.send(draft)
        composer.save()
        return True

    async def edit(self, message: Message) -> None:
        await self.session.close_comparison()
        draft = Message.of("user", message.text, message.attachments, pasted=message.pasted)
        self.composer.begin_edit(message.id, draft)

    async def resume(self, message: Message) -> None:
        await self.session.stop()  # first, so that the probabilities of its tokens are known
        if self.can_reply():
            await self.session.resume(message, self.probabilities.of(message.id))

    async def go_on(self, outgrown: updates.ContextOutgrown) -> None:
        """Take up what the context was too small for."""
        if outgrown.error and outgrown.request.question:
            await self.send()  # it has gone back to the composer
        elif outgrown.error and not outgrown.request.reply.id:
            await self.session.restart(outgrown.request)
        elif last := self.conversation.messages.get(self.conversation.head):
            await self.resume(last)

    async def compare(self, request: ComparisonRequest) -> None:
        """Have several replies written, to a new message or else to the latest."""
        if self.attacher.progress:
            raise TermchatError("setting", "A file is still being attached. Try again in a moment.")
        await self.session.require_idle()
        parent, question = self._draft_parent, None
        if request.text:
            self.composer.type(request.text)
            question = self.composer.pop()
        self.session.compare(request.models, question, parent)

    async def choose_reply(self, index: int, *, pick: bool) -> None:
        """Point at one of a comparison's replies. With `pick`, go on from it."""
        if not (comparison := self.session.comparison):
            return
        if pick and not comparison.can_pick(index):
            self._emit(events.Noticed(f"Reply {index + 1} has not been written. Pick another."))
            return
        comparison.choose(index)
        if pick:
            await self.session.close_comparison()

    async def compact(self) -> None:
        if self.can_reply():
            self.meter.cancel()
            covered = counted(len(await self.session.compact()), "message")
            ways = "/summary shows and edits it, and /uncompact undoes it."
            self._emit(
                events.Noticed(f"The model now reads a summary in place of {covered}. {ways}")
            )

    async def inspect(self, message: Message) -> Inspection | None:
        """Get a reply's token probabilities, computing them first if they are not known."""
        if message.role != "assistant" or not message.text:
            self._emit(events.Noticed("Only a reply with some text can be inspected."))
        elif inspection := self.probabilities.inspection(message):
            return inspection
        elif self.turn:
            self._emit(
                events.Noticed("The model is busy. Inspect this reply when it has finished.")
            )
        elif self.can_reply():
            self.meter.cancel()
            return await self.probabilities.score(message)
        return None

    async def fork(self, inspection: Inspection, index: int, choice: int) -> None:
        """Continue from one of a token's alternatives, as a new branch."""
        if (message := self.conversation.messages.get(inspection.message_id)) and self.can_reply():
            await self.session.fork(message, inspection.fork(index, choice))

    async def stop(self, reason: FinishReason = "cancelled") -> None:
        self.probabilities.cancel()
        await self.session.stop(reason)

    def answer_now(self) -> None:
        turns = [turn for turn in self.session.turns if not turn.reply.text]
        if not turns:
            self._emit(events.Noticed("The model is not thinking."))
        elif not all(turn.model.resolved.entry for turn in turns):
            way_out = "/set think_budget N limits the next reply, if the server allows."
            self._emit(events.Noticed(f"A remote's thinking cannot be cut short. {way_out}"))
        for turn in turns:
            if turn.model.resolved.entry:
                turn.answer_now()

    def find(self, text: str) -> list[int]:
        """List the messages of the branch that hold `text`, in any letter case."""
        wanted = text.casefold()
        branch = self.conversation.branch() if wanted else []
        return [
            m.id for m in branch if wanted in m.text.casefold() or wanted in m.thinking.casefold()
        ]

    def update_meter(self) -> None:
        if self.turn and self.turn.context.used:
            self.meter.context = self.turn.context
        if not (self.busy or self.session.comparison):
            self.meter.consider(self._draft_parent, self.composer.draft)

    def put_away(self) -> None:
        """End the work that only the screen needs, and begin to save."""
        self.meter.cancel()
        self.meter.forecaster.stop()
        self.probabilities.cancel()
        self.composer.closed = not self.session.busy
        if self.composer.closed:
            self.session.runtime.tasks.start(self.session.close_comparison())
        self.session.runtime.writes.start(self.flush())

    async def flush(self) -> None:
        """Wait until the conversation and its draft are on disk, or `problem` is set."""
        await self.saver.flush()
        await self.composer.flush()

    @property
    def _edited(self) -> Message | None:
        return self.conversation.messages.get(self.composer.editing or 0)

    @property
    def _draft_parent(self) -> int:
        return self._edited.parent if self._edited else self.conversation.head

    def _on_event(self, event: events.SessionEvent) -> None:
        match event:
            case events.ReplyGrew() if not self.session.comparison:
                self._emit(event)
            case events.TurnStarted():
                self.meter.cancel()
                self.probabilities.cancel()
                self._started_at = time.monotonic()
            case events.ContextChanged(context=context):
                self.meter.context = context
            case events.ConversationChanged(merged=merged):
                self._on_conversation_changed(merged)
            case events.QuestionReturned(question=question, edited=edited):
                if edited in self.conversation.messages and self.composer.editing is None:
                    self.composer.begin_edit(edited, question, changed=True)  # it still branches
                else:
                    self.composer.give_back(question)
                self.composer.save()
            case events.TurnEnded():
                self._on_turn_ended(event)
            case events.Noticed() | events.SaveFailed() if event not in self._told:
                if isinstance(event, events.Noticed) and event.severity == "warning":
                    self._told.add(event)  # or every turn would repeat it
                self._emit(event)
        self._emit(events.Progressed())

    def _on_conversation_changed(self, merged: bool) -> None:
        if self.composer.editing and not self._edited:
            self.composer.keep_edit_as_draft()
        self.composer.save()
        if not self.session.being_saved:  # a message that is shown as sent is on disk
            self._emit(self.branch())
        if merged:
            self._emit(updates.SettingsChanged())

    def _on_turn_ended(self, ended: events.TurnEnded) -> None:
        comparison, waiting = self.session.comparison, self.composer.waiting
        if ended.reply:
            self.meter.context = ended.context
            self.probabilities.keep(ended.reply.id, ended.probabilities)
            self._offer_summary(ended.reply)
            self._emit(updates.SettingsChanged())  # its chart shows the latest reply
        others_go_on = comparison and comparison.running
        if ended.reason not in ("cancelled", "interrupted") and not others_go_on:
            seconds = time.monotonic() - self._started_at
            self._emit(updates.ReplyEnded(self.conversation.title, seconds, bool(ended.error)))
        if comparison:  # which shows each reply's trouble in its place
            return
        self._report_trouble(ended)
        if waiting and ended.reason in ("stop", "length") and self.session.model:
            self.session.send(waiting.popleft())
        elif waiting:
            self.composer.give_back()
        self.composer.save()

    def _offer_summary(self, reply: Message) -> None:
        """Mention `/compact` for the first reply since any summary that missed older messages."""
        if not reply.dropped or reply.id not in self.conversation.messages:
            return
        for message in reversed(self.conversation.branch(reply.id)[:-1]):
            if message.summary:
                break
            if message.dropped:
                return
        lost = f"the model no longer sees {counted(reply.dropped, 'older message')}"
        offer = "/compact has it summarise them, so that it keeps their gist."
        self._emit(events.Noticed(f"The context is full, and {lost}. {offer}"))

    def _report_trouble(self, ended: events.TurnEnded) -> None:
        request, error, model = ended.request, ended.error, self.session.model
        needed = ended.context.used if ended.reason == "context" else 0
        if isinstance(error, ContextOverflowError):
            needed = error.needed
        if error and ended.reply:  # refused after some calls, so there is a reply to go on with
            request = events.TurnRequest(ended.reply.parent, reply=ended.reply)
        if error and model:
            error = explained(error, model, ended.prompt, in_app=True)
        if needed and model and (size := model.larger_context(needed)):
            self._emit(updates.ContextOutgrown(error, size, request))
        elif error:
            self._emit(events.Failed(error))
