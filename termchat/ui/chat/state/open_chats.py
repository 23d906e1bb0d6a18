"""Holds the conversation on screen, and those that were left while they were at work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.runtime import events
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.ui.chat.state.chat import ChatState
from termchat.ui.composer.state.draft import ComposerState
from termchat.ui.updates import (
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
    """The updates that would open a dialog, which wait for the user's return."""
    failed: bool = False


class OpenChats:
    """A conversation that is left stays open until it is saved, and its outcome has been seen."""

    def __init__(self, runtime: Runtime, path: Path | None, emit: Emit) -> None:
        self._runtime, self._emit = runtime, emit
        self._overlay = Overlay.of(runtime.workspace.flags)
        self._background: dict[ChatState, _Unseen] = {}
        self._closing: list[ChatState] = []
        """The conversations that were left, until they are saved."""
        self.shown = self._open(path)
        self.trashed: list[Path] = []
        """The files that this run has moved to the trash, the latest last."""
        self._earlier: list[Path | None] = []
        """The conversations shown before, the latest last. None is a new one with nothing sent."""

    def __iter__(self) -> Iterator[ChatState]:
        return iter([self.shown, *self._background, *self._closing])

    @property
    def activity(self) -> dict[Path, Activity]:
        """What each conversation in the background is doing."""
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
        """Turn to a conversation, or to a new one. Return the questions that it has saved up."""
        self.tidy()
        unsent = None if path else next((c for c in self if c.saver.path is None), None)
        # First, so that a broken file interrupts nothing.
        chat = self.holding(path) or self._open(path, unsent.composer if unsent else None)
        left, self.shown = self.shown, chat
        left.put_away()
        if left.session.busy:
            self._background[left] = _Unseen()
        else:
            self._close(left)
        self._closing = [each for each in self._closing if each not in (chat, unsent)]
        self._earlier = [*(p for p in self._earlier if p != left.saver.path), left.saver.path]
        chat.composer.closed = False
        chat.composer.save()
        return self._background.pop(chat, _Unseen()).questions

    def tidy(self) -> None:
        self._closing = [chat for chat in self._closing if not chat.saved]

    async def flush(self) -> None:
        """Wait until each conversation is on disk, or has its `problem`."""
        for chat in self:
            await chat.flush()

    async def forget(self, path: Path) -> None:
        """Stop, save and close a conversation that is not on screen, so that its file may go."""
        if chat := self.holding(path):
            await chat.stop()
            chat.put_away()
            self._close(chat)
            self._closing.remove(chat)
            await chat.flush()

    def _close(self, chat: ChatState) -> None:
        self._background.pop(chat, None)
        chat.session.documents.close()
        self._closing = [*(each for each in self._closing if each is not chat), chat]

    def _open(self, path: Path | None, composer: ComposerState | None = None) -> ChatState:
        def emit(update: Update) -> None:
            self._emit(update) if chat is self.shown else self._from_elsewhere(chat, update)

        chat = ChatState(Session(self._runtime, self._overlay, path), emit, composer)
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
                    self.shown.composer.give_back(chat.composer.pop())
                    self.shown.composer.save()  # first, so that the text is always in a file
                    chat.composer.save()
                    self._close(chat)
                    self.tidy()
            case ContextOutgrown(error=TermchatError() as error) if chat.saver.path is None:
                self._emit(events.Failed(error))
            case ContextOutgrown() | ModelWanted():
                unseen.questions.append(update)
        self._emit(events.Progressed())


def _activity(chat: ChatState, unseen: _Unseen) -> Activity:
    if chat.session.approval:
        return "asking"
    return "replying" if chat.session.busy else "failed" if unseen.failed else "finished"
