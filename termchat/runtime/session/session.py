"""An open conversation, with its file, settings, model and turns."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from termchat.core.calls import end_of_round, first_round
from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import TokenProbability
from termchat.core.sampling import Sampling
from termchat.core.text import valid_unicode
from termchat.media.web import WebAddress
from termchat.runtime import events
from termchat.runtime.documents.session_documents import SessionDocuments
from termchat.runtime.events import TurnRequest
from termchat.runtime.history import prompt_from
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.saving.recorder import TurnRecorder
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.session.comparison import Comparison
from termchat.runtime.settings import Overlay, SettingsResolver
from termchat.runtime.tasks import in_thread
from termchat.runtime.tools.enabled import SessionTools
from termchat.runtime.turn.turn import Turn, TurnState
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import automatic_title

ALTERNATIVES = 20
"""How many of each token's alternatives are kept for a person to inspect."""
_USUAL_CONTEXT = 8192


class Session:
    """All that a front can do in one conversation. Its turns go on whether or not they are shown.

    Edits and retries add branches, after stopping any reply. Only `delete` removes anything.
    """

    def __init__(
        self, runtime: Runtime, overlay: Overlay, path: Path | None = None, *, keep: bool = True
    ) -> None:
        """Open the conversation at `path`, or a new one, which gets a file if `keep` is set."""
        self.runtime, workspace = runtime, runtime.workspace
        self.observer: Callable[[events.SessionEvent], object] = lambda _: None
        file = SessionFile(path) if path else None
        self.conversation = file.read() if file else overlay.new_conversation()
        self.saver = SessionSaver(self.conversation, file, runtime, self._emit, keep=keep)
        self.settings = SettingsResolver(workspace.config, self.conversation, overlay)
        self.tools = SessionTools(workspace, self.settings, asks=runtime.interactive)
        self.documents = SessionDocuments(runtime, self.saver, self._emit)
        self.model: ModelHandle | None = None
        self.comparison: Comparison | None = None
        self.compacting: events.WorkProgress | None = None
        """Set while a summary is being written."""
        self._compaction: asyncio.Task[Any] | None = None
        self._turns: list[Turn] = []
        self._unsaved: list[Message] = []
        self._deleted: list[list[Message]] = []

    @property
    def turns(self) -> list[Turn]:
        """The turns that are under way."""
        return [turn for turn in self._turns if not turn.ended]

    @property
    def busy(self) -> bool:
        """Whether the model is writing a reply or a summary for it."""
        return bool(self.turns or self.compacting)

    @property
    def being_saved(self) -> list[Message]:
        """What the user has sent, but may not be on disk yet."""
        requests = (turn.request for turn in self.turns if turn.state is TurnState.NEW)
        return [*self._unsaved, *(request.question for request in requests if request.question)]

    @property
    def approval(self) -> events.ApprovalWanted | None:
        """The question that awaits the user's answer."""
        about_tools = (turn.calls.approvals.waiting for turn in self.turns if turn.calls)
        return next(filter(None, about_tools), self.documents.question)

    @property
    def sampling(self) -> Sampling:
        return self._sampling(self.settings)

    @property
    def persona_files(self) -> list[Path | WebAddress]:
        """What the persona that it was opened with attaches, and the branch does not have yet."""
        persona = self.settings.overlay.persona
        return self.documents.not_attached(persona.attach) if persona and persona.attach else []

    def use(self, model: ModelHandle | None) -> None:
        self.model, self.settings.model = model, model.resolved if model else None

    def adopt(self, persona: Persona | None) -> None:
        """Give a resumed conversation the persona that was named with it, if there was one."""
        if persona and self.saver.file:
            self.settings.adopt(persona)
            self.apply_settings()

    def apply_settings(self) -> None:
        """Save a change of `settings`, and pass it on to each reply under that reply's model."""
        self.saver.touch()
        for turn in self.turns:
            turn.retune(self._sampling(self._settings_under(turn.model), turn.request.variant))

    async def prompt(self, last: int, *unsent: Message) -> Prompt:
        """Make the prompt for the branch up to `last`, followed by any `unsent` messages."""
        branch = [*self.conversation.branch(last), *unsent]
        blank = self._blank_prompt(self.settings)
        prompt = await in_thread(prompt_from, blank, branch, self.saver.folder)
        return await self.tools.offered(prompt, self.model.info if self.model else None)

    def send(self, question: Message) -> Turn:
        return self.start(TurnRequest(self.conversation.head, question))

    def start(
        self,
        request: TurnRequest,
        model: ModelHandle | None = None,
        after: asyncio.Event | None = None,
    ) -> Turn:
        """Add the request's messages and start their turn, by default with the session's model."""
        if model is None:
            assert self.model, "a front chooses the model first"
            model, self.conversation.model = self.model, self.model.name
        settings = self._settings_under(model)
        recorder = TurnRecorder(self.saver, request, model=model.name, **settings.differences())
        tools = self.tools if self.tools.wanted and request.variant is None else None
        asked = (self._blank_prompt(settings), self._sampling(settings, request.variant))
        turn = Turn(
            model, *asked, recorder, tools, self.documents, replay=not self.runtime.interactive
        )
        turn.observers.append(self._emit)
        self._turns = [*self.turns, turn]
        turn.start(after)
        self._emit(events.TurnStarted())
        return turn

    async def stop(self, reason: FinishReason = "cancelled") -> None:
        """Stop the replies and any summary, and close any comparison. What was written stays."""
        await self.stop_replies(reason)
        await self.close_comparison()

    async def stop_replies(
        self, reason: FinishReason = "cancelled", spare: Turn | None = None
    ) -> None:
        """Stop the model's work, but leave a comparison open."""
        if self._compaction:
            self._compaction.cancel()
        while turns := [turn for turn in self.turns if turn is not spare]:
            for turn in turns:
                turn.stop(reason)
            await asyncio.wait([turn.task for turn in turns])

    async def retry(self, message: Message) -> Turn | None:
        """Ask for another reply to a question, or beside a reply from before any of its calls."""
        message = self.first_round(message)
        parent = message.parent if message.role == "assistant" else message.id
        return await self.restart(TurnRequest(parent))

    async def resume(self, message: Message, known: Sequence[TokenProbability] = ()) -> Turn | None:
        """Have the model carry on with a reply. One that has been answered gets a new branch."""
        await self.stop()
        message = self.conversation.messages.get(message.id, message)
        if message.role == "user":
            return await self.retry(message)
        if (end := end_of_round(self.conversation.branch(), message)).role == "tool":
            return await self.restart(TurnRequest(end.id))
        is_last = message.id == self.conversation.head
        reply = (
            message if is_last else Message("assistant", message.parts, refreshed=message.refreshed)
        )
        return await self.restart(TurnRequest(message.parent, reply=reply, probabilities=known))

    async def fork(self, reply: Message, tokens: Sequence[TokenProbability]) -> Turn | None:
        """Have the model write a reply again as a new branch, starting with `tokens`."""
        text = "".join(token.token for token in tokens)
        begun = Message.of(
            "assistant", text, (), reply.thinking, reply.readings, refreshed=reply.refreshed
        )
        return await self.restart(TurnRequest(reply.parent, reply=begun, probabilities=tokens))

    async def restart(self, request: TurnRequest) -> Turn | None:
        """Stop, then start a turn. None if stopping has taken back the message that it follows."""
        await self.stop()
        there = (request.reply.id or request.parent) in self.conversation.messages
        return self.start(request) if there else None

    async def edit(self, message_id: int, version: Message) -> Turn | None:
        """Add a new version of a message as a branch. A question's new version gets a reply."""
        await self.stop()
        if (edited := self.conversation.messages.get(message_id)) is None:
            return self.send(version)
        if edited.role != "assistant":
            return self.start(TurnRequest(edited.parent, version, edited=message_id))
        reply = Message.of(
            "assistant", version.text, readings=edited.readings, refreshed=edited.refreshed
        )
        self._add_and_save(edited.parent, reply)
        return None

    async def delete(self, message_id: int) -> int:
        """Remove a message and all that follows it. Return how many went."""
        await self.stop()
        if message_id not in self.conversation.messages:
            return 0
        first = self.first_round(self.conversation.messages[message_id])
        self._deleted.append(removed := self.conversation.remove(first.id))
        self.runtime.workspace.library.release(file for m in removed for file in m.files)
        self.saver.commit()
        return len(removed)

    def first_round(self, message: Message) -> Message:
        known = message.id in self.conversation.messages
        return first_round(self.conversation.branch(message.id)) if known else message

    async def undo_delete(self) -> bool:
        if not self._deleted:
            return False
        removed = self._deleted.pop()
        await self.stop()
        self.conversation.restore(removed)
        self.saver.commit()
        return True

    async def switch(self, message_id: int, step: int) -> None:
        """Show the branch of an earlier or a later sibling."""
        await self.stop()
        if message := self.conversation.messages.get(message_id):
            siblings = self.conversation.children()[message.parent]
            await self.show(siblings[(siblings.index(message_id) + step) % len(siblings)])

    async def show(self, message_id: int) -> None:
        """Make sure that a message is on the branch being shown."""
        if all(message.id != message_id for message in self.conversation.branch()):
            await self.stop()
            if message_id in self.conversation.messages:
                self.conversation.show(message_id)
                self.saver.commit()

    def pin(self, message_id: int, pinned: bool) -> None:
        self.conversation.update(message_id, pinned=pinned)
        self.saver.commit()

    def compare(
        self, models: Sequence[ModelHandle], question: Message | None = None, parent: int = 0
    ) -> Comparison:
        """Have each model answer a new `question` under `parent`, or else the branch's latest.

        A single model is set beside the reply that is there, or beside the session's model.
        """
        conversation = self.conversation
        if question:
            conversation.title = conversation.title or automatic_title(question)
            self._add_and_save(parent, question)
        branch = conversation.branch()
        asked = next((message for message in reversed(branch) if message.role == "user"), None)
        if asked is None:
            examples = "/variants 3 Name a colour, or /compare qwen gemma -- Name a colour"
            raise TermchatError("setting", f"There is no message to answer. Give one: {examples}.")
        entrants: list[Turn | Message] = []
        if len(models) == 1 and branch[-1].role == "assistant":
            entrants.append(branch[-1])
        elif len(models) == 1 and self.model:
            models = [self.model, *models]
        conversation.model = conversation.model or models[0].name
        # A model's first reply goes ahead, so that its others find the documents read.
        first_accepted: dict[ModelHandle, asyncio.Event] = {}
        for model in models:
            request = TurnRequest(asked.id, variant=len(entrants))
            entrants.append(turn := self.start(request, model, first_accepted.get(model)))
            first_accepted.setdefault(model, turn.accepted)
        self.comparison = Comparison(self.saver, asked, entrants)
        return self.comparison

    async def close_comparison(self) -> None:
        """Go on from the chosen reply, with its model. The others stop, and stay as branches."""
        if comparison := self.comparison:
            await self.stop_replies(spare=(chosen := comparison.chosen_turn))
            self.comparison = None
            if chosen:
                self.use(chosen.model)
                self.conversation.model = chosen.model.name
            self.conversation.show(self.conversation.head)
            self.saver.commit()

    async def require_idle(self) -> None:
        """Close a comparison that has ended. If the model is at work, raise and change nothing."""
        if self.busy:
            raise TermchatError("setting", "The model is busy. Wait for it, or stop it first.")
        await self.close_comparison()

    async def compact(self) -> list[Message]:
        """Have the model summarise the older turns, and return those. `stop` cancels the caller.

        The summary is a field of the last of them, so no message is removed.
        """
        from termchat.runtime.session.compaction import older_turns, summarise

        if not self.busy:  # first, so that a refusal leaves a comparison open
            older_turns(self.conversation.branch(), _USUAL_CONTEXT)
        await self.require_idle()
        assert self.model, "a front chooses the model first"
        self._compaction = asyncio.current_task()
        try:
            self._show_compaction(events.WorkProgress("notes", "summarising", 0))
            context, branch = (await self.model.load()).context, self.conversation.branch()
            older = branch[: older_turns(branch, context or _USUAL_CONTEXT)]
            summary = await summarise(self.model, older, self.saver.owner, self._show_compaction)
        finally:
            self._compaction = None
            self._show_compaction(None)
        self.set_summary(older[-1].id, summary)
        return [*older[:-1], older[-1].revised(summary=summary)]

    def set_summary(self, message_id: int, summary: str) -> None:
        """With an empty summary, the model reads the messages themselves again."""
        if message_id in self.conversation.messages:
            self.conversation.update(message_id, summary=valid_unicode(summary).strip())
            self.saver.commit()

    def _add_and_save(self, parent: int, message: Message) -> None:
        """Add a message that has no turn of its own. It is `being_saved` until it is on disk."""

        async def save() -> None:
            await self.saver.flush()
            self._unsaved.remove(message)
            self.saver.announce()

        self._unsaved.append(message)
        self.conversation.add(parent, message)
        self.saver.touch()
        self.runtime.writes.start(save())

    def _show_compaction(self, progress: events.WorkProgress | None) -> None:
        self.compacting = progress
        self._emit(events.Progressed())

    def _settings_under(self, model: ModelHandle) -> SettingsResolver:
        return replace(self.settings, model=model.resolved)

    def _sampling(self, settings: SettingsResolver, variant: int | None = None) -> Sampling:
        sampling = settings.sampling
        if self.runtime.interactive and settings.model and settings.model.entry:
            # Cheap locally, and the inspector then needs no second pass.
            sampling = replace(sampling, n_probs=max(sampling.n_probs, ALTERNATIVES))
        return sampling if variant is None else sampling.variant(variant)

    def _blank_prompt(self, settings: SettingsResolver) -> Prompt:
        date, owner = self.conversation.created, self.saver.owner
        return Prompt((), settings.system, settings.think, date=date, owner=owner)

    def _emit(self, event: events.SessionEvent) -> None:
        if isinstance(event, events.QuestionReturned):
            self.runtime.workspace.library.release(event.question.attachments)
        if isinstance(event, events.DocumentsRefreshed):  # its turn may yet be taken back
            self.runtime.workspace.library.release(event.documents)
        if self.comparison and isinstance(event, events.TurnEnded):
            self.comparison.choose(self.comparison.chosen)  # a withdrawal may have moved the head
        self.observer(event)
