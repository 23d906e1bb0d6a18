"""What the user can do within one conversation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from termchat.core.calls import end_of_round, first_round
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, FinishReason, Message
from termchat.core.protocol import TokenProbability
from termchat.core.text import printable
from termchat.media.paths import pasted_paths
from termchat.runtime import events
from termchat.runtime.pump import Call
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.turn import Turn
from termchat.ui.state.attacher import Attacher
from termchat.ui.state.chat_tools import ChatTools
from termchat.ui.state.compactor import Compactor
from termchat.ui.state.comparer import Comparer
from termchat.ui.state.comparison_commands import ComparisonRequest
from termchat.ui.state.composer import ComposerState
from termchat.ui.state.context_meter import ContextMeter
from termchat.ui.state.inspection import Inspection, ProbabilityCache
from termchat.ui.state.settings import SettingsEditor
from termchat.ui.state.turn_follower import TurnFollower
from termchat.ui.state.updates import (
    BranchChanged,
    ContextOutgrown,
    Emit,
    ModelWanted,
    SettingsChanged,
)

_LONGEST_TYPED_PASTE = 10_000


class ChatState:
    """A session as the app has it: with a draft, a token inspector, and deletions to undo.

    Edits and retries add branches. Only `delete` removes anything.
    """

    def __init__(
        self, session: Session, runtime: Runtime, emit: Emit, composer: ComposerState | None = None
    ) -> None:
        """A new conversation takes over the `composer` of the new one before it."""
        self.session, self._emit, workspace = session, emit, runtime.workspace
        self.conversation, self.saver = session.conversation, session.saver
        self.composer = composer or ComposerState(session, workspace, emit)
        self.composer.move_to(session, emit)
        self.attacher = Attacher(self.composer, self.saver, runtime.pump, emit)
        self.settings = SettingsEditor(session, workspace.state, emit)
        self.meter = ContextMeter(session, runtime.client)
        self.probabilities = ProbabilityCache(session, runtime.client, emit)
        self.tools, self.compactor = ChatTools(session), Compactor(session, emit)
        self.comparer = Comparer(session, runtime.pump, emit)
        affected = (self.composer, self.meter, self.probabilities, self.compactor, self.comparer)
        self._follower = TurnFollower(session, *affected, emit)
        self.model_problem = ""
        """Why it has no model, to be told when one is needed."""
        self._read_choice = workspace.flags.read
        self._deleted: list[list[Message]] = []
        session.observer = self._on_session_event

    @property
    def turn(self) -> Turn | None:
        """The one that is under way."""
        return next(iter(self.session.turns), None)

    @property
    def context(self) -> events.ContextUsage:
        progress = self.probabilities.progress or self.meter.context.progress
        reading = self.turn.context.work if self.turn else None
        work = self.attacher.progress or self.compactor.progress or reading
        return replace(self.meter.context, progress=progress, work=work)

    @property
    def replying(self) -> bool:
        """Whether the model is writing for it, which goes on when the user looks elsewhere."""
        return bool(self.turn or self.compactor.progress)

    @property
    def busy(self) -> bool:
        return self.replying or self.probabilities.scoring is not None

    @property
    def awaits_approval(self) -> bool:
        return self.tools.approval is not None

    @property
    def problem(self) -> TermchatError | None:
        """Why the conversation or its draft is not saved."""
        return self.saver.problem or self.composer.saver.problem

    @property
    def at_risk(self) -> bool:
        """Whether some of it is in no file at all."""
        unsaved = self.saver.problem
        return bool(self.composer.saver.problem or (unsaved and not unsaved.rescue))

    @property
    def saved(self) -> bool:
        pending = self.composer.saver.writes or self.attacher.progress
        return self.saver.saved and not (pending or self.problem)

    def siblings(self) -> dict[int, tuple[int, int]]:
        """For each message that has siblings, its place among them from 1, and their number."""
        forks = self.conversation.forks()
        return {id_: (place, len(ids)) for ids in forks for place, id_ in enumerate(ids, 1)}

    def branch(self, *, fresh: bool = False) -> BranchChanged:
        streaming = self.turn.reply.id if self.turn and not self.comparer.comparison else None
        return BranchChanged(self.conversation.branch(), self.siblings(), streaming, fresh)

    def send(self) -> bool:
        """Send the draft, or queue it behind the reply. False if it has to stay where it is."""
        composer, edited = self.composer, self._edited
        if self.attacher.progress:
            self._emit(events.Noticed("A file is still being attached. Send again in a moment."))
        elif self.compactor.progress:
            self._emit(events.Noticed("The summary is still being written. Send again after it."))
        if self.attacher.progress or self.compactor.progress or composer.draft.is_blank:
            return False
        self.comparer.close()
        rewrites_reply = edited is not None and edited.role == "assistant"
        if not (rewrites_reply or (self._can_reply() and self._can_see(composer.draft))):
            return False
        if edited:
            self.stop()  # which may take the edited message back
            edited = self._edited
        parent, draft = self._draft_parent, composer.take()
        if edited and rewrites_reply:
            self.conversation.add(
                parent, Message.of("assistant", draft.text, readings=edited.readings)
            )
            self.saver.commit()
        elif self.turn:
            composer.waiting.append(draft)
        else:
            self._follower.start(TurnRequest(parent, draft), edited=edited.id if edited else None)
        composer.save()
        return True

    def compare(self, request: ComparisonRequest) -> None:
        """Have several replies written, to a new message or else to the latest."""
        if self.replying or self.attacher.progress:
            raise TermchatError("setting", "The model is busy. Wait for it, or stop it first.")
        self.comparer.close()
        self._follower.make_way()
        parent, question = self._draft_parent, None
        if request.text:
            self.composer.type(request.text)
            question = self.composer.take()
        self.comparer.start(request.models, parent, question, self._follower.follow)
        self.flush()

    def attach(self, sources: Sequence[Path | Attachment]) -> None:
        model = self.session.model
        vision, read = not (model and model.text_only), self._read_choice
        self.attacher.start(sources, vision=vision, read=read, added=self._can_see)

    def compact(self) -> None:
        self.comparer.close()
        if self.turn:
            self._emit(events.Noticed("The model is busy. Compact when it has finished."))
        elif self._can_reply() and self.session.model:
            self.meter.abandon()
            self.compactor.start(self.session.model)

    def paste(self, text: str) -> bool:
        """Attach dropped files, or a very long text. False leaves the text to be typed."""
        if paths := pasted_paths(text):
            self.attach(paths)
        elif len(text) > _LONGEST_TYPED_PASTE and text.strip():
            self.attach([DocumentPart("pasted text", printable(text).encode())])
        else:
            return False
        return True

    def stop(self, reason: FinishReason = "cancelled") -> None:
        self.comparer.stop(reason)
        self.session.stop(reason)
        self.comparer.close()
        self.compactor.stop()
        self.probabilities.abandon()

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

    def retry(self, message: Message) -> None:
        """Another reply beside this one, from before any of its calls, or to this question."""
        message = self._first_round(message)
        self._restart(TurnRequest(message.parent if message.role == "assistant" else message.id))

    def resume(self, message: Message) -> None:
        """Have the model carry on with a reply. One that has been answered gets a new branch."""
        self.stop()
        message = self.conversation.messages.get(message.id, message)
        known = self.probabilities.of(message.id)
        if message.role == "user":
            self.retry(message)
        elif (end := end_of_round(self.conversation.branch(), message)).role == "tool":
            self._restart(TurnRequest(end.id))
        elif message.id == self.conversation.head:
            self._restart(TurnRequest(message.parent, reply=message), known)
        else:
            copy = Message("assistant", message.parts)
            self._restart(TurnRequest(message.parent, reply=copy), known)

    def fork(self, inspection: Inspection, index: int, choice: int) -> None:
        """Continue from one of a token's alternatives, as a new branch."""
        if message := self.conversation.messages.get(inspection.message_id):
            tokens = inspection.fork(index, choice)
            text = "".join(token.token for token in tokens)
            begun = Message.of("assistant", text, (), message.thinking, message.readings)
            self._restart(TurnRequest(message.parent, reply=begun), tokens)

    def go_on(self, outgrown: ContextOutgrown) -> None:
        """Take up what the context was too small for."""
        if outgrown.error and outgrown.request.question:
            self.send()  # it has gone back to the composer
        elif outgrown.error and not outgrown.request.reply.id:
            self._restart(outgrown.request)
        elif last := self.conversation.messages.get(self.conversation.head):
            self.resume(last)

    def edit(self, message: Message) -> None:
        self.comparer.close()
        draft = Message.of("user", message.text, message.attachments, pasted=message.pasted)
        self.composer.begin_edit(message.id, draft)

    def switch(self, message_id: int, step: int) -> None:
        """Show the branch of an earlier or a later sibling."""
        self.stop()
        if message := self.conversation.messages.get(message_id):
            siblings = self.conversation.children()[message.parent]
            self.show(siblings[(siblings.index(message_id) + step) % len(siblings)])

    def show(self, message_id: int) -> None:
        """Make sure that a message is on the branch being shown."""
        shown = any(message.id == message_id for message in self.conversation.branch())
        if not shown and message_id in self.conversation.messages:
            self.stop()
            self.conversation.show(message_id)
            self.saver.commit()

    def delete(self, message_id: int) -> int:
        """Remove a message and all that follows it. Returns how many went."""
        self.stop()
        if message_id not in self.conversation.messages:
            return 0
        first = self._first_round(self.conversation.messages[message_id])
        self._deleted.append(self.conversation.remove(first.id))
        self.saver.commit()
        return len(self._deleted[-1])

    def undo_delete(self) -> bool:
        if not self._deleted:
            return False
        self.stop()
        self.conversation.restore(self._deleted.pop())
        self.saver.commit()
        return True

    def find(self, text: str) -> list[int]:
        """The messages of the branch that hold `text`, in any letter case."""
        wanted = text.casefold()
        branch = self.conversation.branch() if wanted else []
        return [
            m.id for m in branch if wanted in m.text.casefold() or wanted in m.thinking.casefold()
        ]

    def inspect(self, message: Message, show: Callable[[Inspection], None]) -> None:
        """Hand `show` a reply's token probabilities, computing them first if they are not known."""
        if message.role != "assistant" or not message.text:
            self._emit(events.Noticed("Only a reply with some text can be inspected."))
        elif inspection := self.probabilities.inspection(message):
            show(inspection)
        elif self.turn:
            busy = "The model is busy. Inspect this reply when it has finished."
            self._emit(events.Noticed(busy))
        elif self._can_reply():
            self.meter.abandon()
            self.probabilities.score(message, show)

    def autosave(self) -> None:
        self.saver.tick()
        self.composer.save()

    def tick(self) -> None:
        """For the conversation on screen."""
        self.saver.warm_up()
        if self.turn and self.turn.context.used:
            self.meter.context = self.turn.context
        if not (self.busy or self.comparer.comparison):
            self.meter.consider(self._draft_parent, self.composer.draft)

    def put_away(self) -> None:
        """End the work that only the screen needs, and save."""
        self.meter.abandon()
        self.meter.forecaster.stop()
        self.probabilities.abandon()
        if not self.replying:
            self.comparer.close()
        self.composer.closed = not self.replying
        self.flush()

    def flush(self, then: Call = lambda: None) -> None:
        """`then` is called once all is on disk, or `problem` is set."""

        def save_draft() -> None:
            self.composer.save()
            self.composer.saver.when_written(then)

        self.saver.flush(save_draft)

    @property
    def _edited(self) -> Message | None:
        return self.conversation.messages.get(self.composer.editing or 0)

    @property
    def _draft_parent(self) -> int:
        return self._edited.parent if self._edited else self.conversation.head

    def _first_round(self, message: Message) -> Message:
        known = message.id in self.conversation.messages
        return first_round(self.conversation.branch(message.id)) if known else message

    def _restart(self, request: TurnRequest, known: Sequence[TokenProbability] = ()) -> None:
        self.stop()
        messages = self.conversation.messages
        if (request.reply.id or request.parent) in messages and self._can_reply():
            self._follower.start(request, known)

    def _on_session_event(self, event: events.SessionEvent) -> None:
        if not isinstance(event, events.ConversationChanged):
            self._emit(event)
            return
        if self.composer.editing and not self._edited:
            self.composer.keep_edit_as_draft()
        self.composer.save()
        if not self.session.being_saved:  # a message that is shown as sent is on disk
            self._emit(self.branch())
        if event.merged:
            self._emit(SettingsChanged())

    def _can_reply(self) -> bool:
        if self.session.model is None:
            self._emit(ModelWanted(self.model_problem))
        return self.session.model is not None

    def _can_see(self, message: Message) -> bool:
        refusal = self.session.model and self.session.model.image_refusal([message])
        if refusal:
            self._emit(ModelWanted(refusal.reason, vision=True))
        return refusal is None
