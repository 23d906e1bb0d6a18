"""Holds the conversation on screen, and those that were left while they were at work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.ui.state.chat import ChatState
from termchat.ui.state.updates import (
    Activity,
    ContextOutgrown,
    Emit,
    ModelWanted,
    ReplyEnded,
    Update,
)

_LONGEST_TITLE = 30


@dataclass
class _Unseen:
    """What has happened in a conversation since the user left it."""

    questions: list[Update] = field(default_factory=list)
    """Those that would open a dialog wait for the user's return."""
    failed: bool = False


class OpenChats:
    """A conversation stays open in the background until the user has seen how its work ended."""

    def __init__(self, runtime: Runtime, path: Path | None, emit: Emit) -> None:
        self._runtime, self._emit = runtime, emit
        self._overlay = Overlay.of(runtime.workspace.flags)
        self._background: dict[ChatState, _Unseen] = {}
        self.shown = self._open(path)
        self._earlier: list[Path | None] = []
        """Those shown before, the latest last. None is a new conversation with nothing sent."""

    def __iter__(self) -> Iterator[ChatState]:
        return iter([self.shown, *self._background])

    @property
    def activity(self) -> dict[Path, Activity]:
        """Of those in the background."""
        return {
            chat.saver.path: _activity(chat, unseen)
            for chat, unseen in self._background.items()
            if chat.saver.path
        }

    @property
    def previous(self) -> Path | None:
        """The conversation that was shown before this one, of those that are still there."""
        for path in reversed(self._earlier):
            if path != self.shown.saver.path and (path is None or path.exists()):
                return path
        raise TermchatError("session", "No other conversation has been open yet.")

    def holding(self, path: Path | None) -> ChatState | None:
        return next((chat for chat in self if path and chat.saver.path == path), None)

    def using(self, model: ModelHandle) -> bool:
        """Whether a reply in any conversation needs it."""
        return any(turn.model is model for chat in self for turn in chat.session.turns)

    def show(self, path: Path | None) -> list[Update]:
        """Turn to a conversation, or to a new one. Returns the questions that it has saved up."""
        chat = self.holding(path) or self._open(path)  # first: a broken file interrupts nothing
        left = self.shown
        left.put_away()
        if problem := left.saver.problem:
            raise TermchatError(
                "disk", f"This conversation is not saved yet, so it stays open. {problem.message}"
            )
        if left.replying:
            self._background[left] = _Unseen()
        self._earlier = [*(p for p in self._earlier if p != left.saver.path), left.saver.path]
        self.shown = chat
        return self._background.pop(chat, _Unseen()).questions

    def forget(self, path: Path) -> None:
        """Stop and close a conversation that is not on screen, so that its file may go."""
        if chat := self.holding(path):
            chat.stop()
            chat.put_away()
            del self._background[chat]

    def _open(self, path: Path | None) -> ChatState:
        def emit(update: Update) -> None:
            self._emit(update) if chat is self.shown else self._from_elsewhere(chat, update)

        session = Session(self._runtime.workspace, self._overlay, path, interactive=True)
        chat = ChatState(session, self._runtime, emit)
        return chat

    def _from_elsewhere(self, chat: ChatState, update: Update) -> None:
        unseen = self._background.get(chat, _Unseen())
        title = one_line(chat.conversation.title, _LONGEST_TITLE) or "Another conversation"
        match update:
            case events.Noticed(message=message, severity=severity):
                self._emit(events.Noticed(f"{title}: {message}", severity))
            case events.Failed(error=error) | events.SaveFailed(error=error):
                self._emit(events.Failed(TermchatError(error.kind, f"{title}: {error.message}")))
            case ReplyEnded():
                unseen.failed = update.failed
                self._emit(update)
                if chat.saver.path is None:  # its first message was refused, so it is no more
                    self.shown.composer.give_back(chat.composer.take())
                    self._background.pop(chat, None)
            case ContextOutgrown(error=TermchatError() as error) if chat.saver.path is None:
                self._emit(events.Failed(error))
            case ContextOutgrown() | ModelWanted():
                unseen.questions.append(update)


def _activity(chat: ChatState, unseen: _Unseen) -> Activity:
    if chat.awaits_approval:
        return "asking"
    return "replying" if chat.replying else "failed" if unseen.failed else "finished"
