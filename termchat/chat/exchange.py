"""Runs the engine's side of a conversation: replies, and the work between them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from termchat.chat.inspection import ALTERNATIVES, Inspection, aligned
from termchat.chat.link import Link
from termchat.chat.model import ActiveModel
from termchat.chat.prompts import prompt_for, spoken, with_draft
from termchat.chat.reply import Reply
from termchat.chat.session import Session
from termchat.chat.tuning import Tuning
from termchat.chat.updates import (
    BranchChanged,
    Failed,
    Noticed,
    Observer,
    ReplyEnded,
    ReplyGrew,
    StatusChanged,
)
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message
from termchat.core.protocol import (
    Command,
    Event,
    Generate,
    Listener,
    NoticeRaised,
    Prepare,
    PromptAccepted,
    PromptProgressed,
    PromptRendered,
    ReplyFinished,
    ReplyScored,
    RequestFailed,
    Retune,
    Score,
    TokenGenerated,
    TokenProbability,
)
from termchat.core.sampling import Sampling

_REMEMBERED_REPLIES = 20


@dataclass
class Gauge:
    """What the engine last said of the context."""

    used: int = 0
    dropped: int = 0
    first_seen: int | None = None
    """The oldest message that the model sees, if it does not see them all."""
    file_tokens: dict[str, int] = field(default_factory=dict)
    """The cost of the draft's attachments, by path."""
    progress: PromptProgressed | None = None


class Exchange:
    def __init__(
        self,
        session: Session,
        model: ActiveModel,
        tuning: Tuning,
        link: Link,
        tell: Observer,
        ended: Callable[[FinishReason, TermchatError | None], None],
        *,
        interactive: bool,
    ) -> None:
        self._session, self._model, self._tuning, self._link = session, model, tuning, link
        self._tell, self._ended, self._interactive = tell, ended, interactive
        self.reply: Reply | None = None
        self.gauge = Gauge()
        self.probabilities: dict[int, list[TokenProbability]] = {}
        """Of the latest replies, by message id."""
        self.consulting = False
        self._aside = 0
        self._said: set[str] = set()

    def start(
        self, message: Message, undo: Callable[[], None], known: list[TokenProbability]
    ) -> None:
        """Save the conversation, and only then ask the engine to write or extend `message`."""
        conversation = self._session.conversation
        conversation.model = self._model.name
        details = {"finish": "interrupted", "error": "", "model": self._model.name}
        message = conversation.update(message.id, **details, **self._tuning.differences())
        reply = Reply(self._session, message, undo, known)
        self._session.save()
        messages = spoken(conversation.branch(reply.message.id), message.id)
        prompt = prompt_for(self._session, self._tuning, messages)
        self._model.ensure_loaded()
        self.abandon()
        self.reply = reply
        reply.request = self._link.request(
            lambda id_: Generate(id_, prompt, self._sampling(), replay=not self._interactive),
            lambda event: self._on_reply(reply, messages, event),
        )
        self._tell(BranchChanged())
        self._tell(StatusChanged())

    @property
    def latest_tokens(self) -> list[TokenProbability]:
        """Of the last reply that has any."""
        return next(filter(None, reversed(self.probabilities.values())), [])

    def retune(self) -> None:
        if self.reply:
            self._link.engine.submit(Retune(self.reply.request, self._sampling()))

    def stop(self, reason: FinishReason = "cancelled", error: TermchatError | None = None) -> None:
        """End the reply here and now. The engine's figures for it follow when they come."""
        if self.reply:
            self._link.cancel(self.reply.request)
            self._finish(self.reply, reason, None, error)

    def absorb(self) -> None:
        """Show the tokens that have arrived, all at once."""
        if self.reply and any(grown := self.reply.absorb()):
            self._tell(ReplyGrew(self.reply.message, *grown))

    def prepare(self, parent: int, draft: Message) -> None:
        """Have the engine work ahead on a message that would follow `parent`."""
        messages = spoken(self._session.conversation.branch(parent))
        prompt = prompt_for(self._session, self._tuning, messages)
        prompt = with_draft(prompt, self._session.folder, draft)

        def on_event(event: Event) -> None:
            if isinstance(event, PromptAccepted):
                paths = (attachment.path for attachment in draft.attachments)
                self.gauge.file_tokens = dict(zip(paths, event.file_tokens, strict=False))
            self._measure(messages, event)

        self.abandon()
        sampling = self._sampling()
        self._aside = self._link.request(lambda id_: Prepare(id_, prompt, sampling), on_event)

    def score(self, message: Message, show: Callable[[Inspection], None]) -> None:
        """Compute the token probabilities of a reply, under the system prompt that it had."""
        branch = spoken(self._session.conversation.branch(message.id))
        prompt = prompt_for(self._session, self._tuning, branch)
        if message.system is not None:
            prompt = replace(prompt, system=message.system)

        def done(event: Event) -> None:
            if isinstance(event, RequestFailed):
                self._tell(Failed(event.error))
            elif isinstance(event, ReplyScored) and event.tokens:
                tokens = aligned(message.text, event.tokens) or event.tokens
                show(Inspection(message.id, self._model.name, tokens))

        self.consult(lambda id_: Score(id_, prompt, ALTERNATIVES), done)

    def consult(self, make: Callable[[int], Command], done: Listener) -> None:
        """Run a command that writes no reply, such as `Score`, and hand its result to `done`."""

        def on_event(event: Event) -> None:
            if isinstance(event, ReplyScored | PromptRendered | RequestFailed):
                self.abandon()
                done(event)
            if not isinstance(event, PromptAccepted):  # the gauge is of the whole conversation
                self._measure([], event)

        self.abandon()
        self._model.ensure_loaded()
        self._aside, self.consulting = self._link.request(make, on_event), True

    def abandon(self) -> None:
        """Give up preparing or consulting."""
        self._link.cancel(self._aside)
        self._link.forget(self._aside)
        self.gauge.progress, self.consulting = None, False

    def _sampling(self) -> Sampling:
        sampling = self._tuning.sampling
        if self._interactive and self._model.choice and self._model.choice.entry:
            # Cheap locally, and the inspector then needs no second pass.
            return replace(sampling, n_probs=max(sampling.n_probs, ALTERNATIVES))
        return sampling

    def _on_reply(self, reply: Reply, messages: list[Message], event: Event) -> None:
        if isinstance(event, ReplyFinished | RequestFailed):
            self._link.forget(reply.request)
        if reply is not self.reply:
            self._on_stopped(reply, event)
            return
        match event:
            case TokenGenerated():
                reply.add(event)
                self.gauge.used += 1
                self.gauge.progress = None
            case NoticeRaised(message=message) if message not in self._said:
                self._said.add(message)
                self._tell(Noticed(message, "warning"))
            case ReplyFinished():
                self._finish(reply, event.reason, event, None)
            case RequestFailed(error=error):
                self._finish(reply, "error", None, error)
            case _:
                reply.accepted |= isinstance(event, PromptAccepted)
                self._measure(messages, event)

    def _on_stopped(self, reply: Reply, event: Event) -> None:
        message = self._session.conversation.messages.get(reply.message_id)
        untouched = message is reply.latest and reply.accepted
        if isinstance(event, ReplyFinished) and untouched:
            reply.account(event)
            self._tell(BranchChanged())

    def _measure(self, messages: list[Message], event: Event) -> None:
        gauge = self.gauge
        if isinstance(event, PromptAccepted):
            gauge.used, gauge.dropped = event.prompt_tokens, event.dropped_messages
            seen = messages[gauge.dropped :]
            gauge.first_seen = seen[0].id if gauge.dropped and seen else None
        gauge.progress = (
            event if isinstance(event, PromptProgressed) and event.fraction < 1 else None
        )
        self._tell(StatusChanged())

    def _finish(
        self,
        reply: Reply,
        reason: FinishReason,
        result: ReplyFinished | None,
        error: TermchatError | None,
    ) -> None:
        self.absorb()
        self.reply, self.gauge.progress = None, None
        if reply.accepted or reason == "interrupted":
            reply.end(reason, error.message if error else "")
            if result:
                reply.account(result)
                self.gauge.used = result.usage.prompt_tokens + result.usage.completion_tokens
            self._session.save()
            self.probabilities.pop(reply.message_id, None)  # the latest comes last
            self.probabilities[reply.message_id] = reply.probabilities
            for old in list(self.probabilities)[:-_REMEMBERED_REPLIES]:
                del self.probabilities[old]
            self._tell(ReplyEnded(reply.message, result, tuple(reply.probabilities)))
        else:
            reply.undo()
        self._tell(BranchChanged())
        self._tell(StatusChanged())
        self._ended(reason, error)
