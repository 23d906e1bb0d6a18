"""Keeps one composer's draft on disk, and says when it cannot."""

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.runtime.events import Failed
from termchat.runtime.pump import Call
from termchat.runtime.workspace import Workspace
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from termchat.ui.state.updates import Emit


class DraftSaver:
    """Queues each change at once, so that it reaches the disk before any later save does."""

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        self.emit = emit
        self.problem: TermchatError | None = None
        """Why the draft is not on disk."""
        self.writes = 0
        """How many are under way."""
        self._file, self._disk = DraftFile(workspace.folders.state), workspace.disk
        self._queued: tuple[DraftOwner, Message, bool] | None = None
        self._waiting: list[Call] = []

    def take(self, owner: DraftOwner) -> list[Message]:
        return self._file.take(owner)

    def save(self, owner: DraftOwner, draft: Message, *, release: bool) -> None:
        """With `release`, the next window that opens the conversation gets the draft."""
        if (owner, draft, release) != self._queued or (self.problem and not self.writes):
            self._queued, self.writes = (owner, draft, release), self.writes + 1
            self._disk.submit(lambda: self._file.write(owner, draft, release), self._on_written)

    def when_written(self, then: Call) -> None:
        """`then` is called once the draft is on disk, or `problem` is set."""
        self._waiting.append(then) if self.writes else then()

    def _on_written(self, error: TermchatError | None) -> None:
        earlier, self.writes = self.problem, self.writes - 1
        self.problem = error and TermchatError("disk", f"The draft is not saved. {error.message}")
        if self.problem and not earlier:
            self.emit(Failed(self.problem))
        while self._waiting and not self.writes:
            self._waiting.pop(0)()
