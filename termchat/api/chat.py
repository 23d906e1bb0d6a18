"""A conversation, as a program sees it."""

import asyncio
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from termchat.api.arguments import Files, parse_sampling, paths
from termchat.api.loop import caller_has_a_loop
from termchat.api.reply import Mailbox, Reply
from termchat.core.answer import Answer
from termchat.core.calls import as_one_reply, by_reply
from termchat.core.errors import TermchatError
from termchat.core.parameters import Overrides
from termchat.core.passages import ReadChoice, parse_read
from termchat.media.web import WebAddress
from termchat.runtime import events, questions
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import Tasks
from termchat.runtime.turn.turn import Turn, TurnState


@dataclass
class _Progress:
    """How far the work behind a `Reply` has come."""

    pieces: deque[str] = field(default_factory=deque)
    begun: bool = False
    """Whether it is past all that could refuse the call that asked for it."""


_Step = Callable[[_Progress], Awaitable[Answer]]


class Chat:
    """A conversation. The model remembers it, and reads only what is new in each message.

    `send`, `retry` and `compact` each begin once the one before has ended. Inside a running event
    loop they return at once, and any error comes from their `Reply`.
    """

    def __init__(
        self,
        session: Session,
        mailbox: Mailbox,
        tasks: Tasks,
        files: Iterable[Path | WebAddress],
        owner: object,
    ) -> None:
        """`owner` is kept alive, since it frees the model when it is collected."""
        self._session, self._mailbox, self._tasks, self._owner = session, mailbox, tasks, owner
        self._overlay, self._unsent_files = session.settings.overlay, list(files)
        self._one_at_a_time = asyncio.Lock()
        self._latest: Reply | None = None
        weakref.finalize(self, mailbox.thread.call_soon, session.documents.close).atexit = False

    @property
    def messages(self) -> list[dict[str, str]]:
        """The conversation so far, in the form that `Model.chat(messages=)` takes."""
        branch = self._mailbox.thread.call(self._session.conversation.branch)
        listed = [("system", system)] if (system := self._session.settings.system) else []
        for rounds in by_reply(branch):
            first, messages = rounds[0].message, [each.message for each in rounds]
            whole = as_one_reply(messages) if first.role == "assistant" else first
            listed.append((first.role, whole.text))
        return [{"role": role, "content": text} for role, text in listed]

    def send(
        self, prompt: str, *, attach: Files = (), read: ReadChoice = "auto", **sampling: object
    ) -> Reply:
        """Start a reply. `sampling` holds for this reply alone.

        `read` says how documents reach the model: those attached, or else the chat's earlier ones.
        """
        asked = (prompt, paths(attach), parse_read(read), parse_sampling(sampling))
        return self._begin(partial(self._send, *asked))

    def retry(self, **sampling: object) -> Reply:
        """Answer the latest question again. In a session file, the old reply stays as a branch."""
        return self._begin(partial(self._retry, parse_sampling(sampling)))

    def compact(self) -> Reply:
        """Have the model summarise the older turns, and read that in their place from now on.

        The reply's text is the summary.
        """
        return self._begin(self._compact)

    def _begin(self, step: _Step) -> Reply:
        """With no loop running, wait until the step has begun, so that a refusal is raised here."""
        progress, mailbox, blocking = _Progress(), self._mailbox, not caller_has_a_loop()

        def start() -> asyncio.Task[Answer]:
            task = self._tasks.start(self._run(step, progress))
            task.add_done_callback(mailbox.wake)
            return task

        if blocking and self._latest:
            self._latest._block()  # so that Ctrl+C stops the reply that is being written
        task = mailbox.thread.call(start)
        self._latest = reply = Reply(task, progress.pieces, mailbox, self._owner)
        if blocking and not reply._block(lambda: progress.begun):
            reply.answer()
        return reply

    async def _run(self, step: _Step, progress: _Progress) -> Answer:
        model = self._session.model
        assert model
        try:
            async with self._one_at_a_time:
                await model.load()
                return await step(progress)
        except asyncio.CancelledError:
            return Answer(finish_reason="cancelled", model=model.name)
        except TermchatError as error:
            return Answer(error=error)

    async def _send(
        self,
        text: str,
        files: list[Path | WebAddress],
        read: ReadChoice,
        sampling: Overrides,
        progress: _Progress,
    ) -> Answer:
        question = await questions.compose(self._session, text, [*self._unsent_files, *files], read)
        self._use(sampling)
        answer = await self._follow(turn := self._session.send(question), progress)
        if turn.state is TurnState.FINISHED:
            self._unsent_files = []
        return answer

    async def _retry(self, sampling: Overrides, progress: _Progress) -> Answer:
        branch = self._session.conversation.branch()
        self._use(sampling)
        if not (turn := branch and await self._session.retry(branch[-1])):
            raise TermchatError("session", "There is nothing to retry. Send a message first.")
        return await self._follow(turn, progress)

    async def _compact(self, progress: _Progress) -> Answer:
        session = self._session
        assert session.model
        summary = (await session.compact())[-1].summary
        progress.pieces.append(summary)
        await session.saver.flush()
        error, path = session.saver.problem, session.saver.path
        return Answer(summary, "", "stop", error, session.model.name, session=path)

    def _use(self, sampling: Overrides) -> None:
        overlay = self._overlay
        self._session.settings.overlay = replace(overlay, sampling={**overlay.sampling, **sampling})

    async def _follow(self, turn: Turn, progress: _Progress) -> Answer:
        mailbox = self._mailbox  # with no cycle through `self`, a dropped model is freed at once

        def observe(event: events.SessionEvent) -> None:
            if isinstance(event, events.ReplyGrew):
                progress.pieces.extend(token.text for token in event.tokens if token.text)
            progress.begun = turn.state is not TurnState.NEW  # then the question is on disk
            mailbox.wake()

        self._session.observer = observe
        return await questions.answer(self._session, turn)
