"""Writes, edits and takes back the summary of a conversation's older turns."""

from functools import partial

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.text import counted, valid_unicode
from termchat.runtime.events import Failed, Noticed, WorkProgress
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_task import ModelTask
from termchat.runtime.session import Session
from termchat.ui.state.updates import Emit

_STARTING = WorkProgress("notes", "summarising", 0)
_USUAL_CONTEXT = 8192


class Compactor:
    """A summary is a field of the last message that it covers, so no message is ever removed."""

    def __init__(self, session: Session, emit: Emit) -> None:
        self._session, self._conversation, self._emit = session, session.conversation, emit
        self.progress: WorkProgress | None = None
        """Set while a summary is being written."""
        self._task: ModelTask | None = None
        self._wanted: object = None

    @property
    def latest(self) -> Message | None:
        """The message whose summary the model reads."""
        return next((m for m in reversed(self._conversation.branch()) if m.summary), None)

    def start(self, model: ModelHandle) -> None:
        from termchat.runtime.compaction import older_turns

        if self.progress:
            return
        branch = self._conversation.branch()
        covered = older_turns(branch, (model.info and model.info.context) or _USUAL_CONTEXT)
        self.progress, self._wanted = _STARTING, (older := branch[:covered])
        model.load(partial(self._summarise, model, older))

    def stop(self) -> None:
        if self._task:
            self._task.stop()
        self.progress = self._task = self._wanted = None

    def rewrite(self, message_id: int, summary: str) -> None:
        """With no text, the model reads the messages themselves again."""
        if message_id in self._conversation.messages:
            self._conversation.update(message_id, summary=valid_unicode(summary).strip())
            self._session.saver.commit()

    def offer(self, reply: Message) -> None:
        """Mention it for the first reply, since any summary, that did not see all before it."""
        if not reply.dropped or reply.id not in self._conversation.messages:
            return
        for message in reversed(self._conversation.branch(reply.id)[:-1]):
            if message.summary:
                break
            if message.dropped:
                return
        lost = counted(reply.dropped, "older message")
        offer = "/compact has it summarise them, so that it keeps their gist."
        self._emit(Noticed(f"The context is full, and the model no longer sees {lost}. {offer}"))

    def _summarise(
        self, model: ModelHandle, older: list[Message], load_error: TermchatError | None
    ) -> None:
        from termchat.runtime.compaction import summarise

        if self._wanted is not older:
            return
        if load_error:
            self._finish(older, load_error)
            return
        self._task = task = ModelTask(model, self._on_progress)
        work = partial(summarise, task, older, self._session.saver.owner)
        task.start(work, partial(self._finish, older))

    def _on_progress(self, progress: WorkProgress) -> None:
        self.progress = progress

    def _finish(self, older: list[Message], summary: str | TermchatError) -> None:
        self.stop()
        if isinstance(summary, TermchatError):
            self._emit(Failed(summary))
        elif older[-1].id in self._conversation.messages:
            self.rewrite(older[-1].id, summary)
            done = f"The model now reads a summary in place of {counted(len(older), 'message')}."
            self._emit(Noticed(f"{done} /summary shows and edits it, and /uncompact undoes it."))
