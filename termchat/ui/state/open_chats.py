"""Holds the conversation on screen, and those that were left while they were at work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.runtime import events
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.pump import Call
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.ui.state.chat import ChatState
from termchat.ui.state.composer import ComposerState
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
    """A conversation stays open in the background until the user has seen how its work ended,
    and until it is saved.
    """

    def __init__(self, runtime: Runtime, path: Path | None, emit: Emit) -> None:
        self._runtime, self._emit = runtime, emit
        self._overlay = Overlay.of(runtime.workspace.flags)
        self._background: dict[ChatState, _Unseen] = {}
        self._closing: list[ChatState] = []
        """Those that were left, until all of them is on disk."""
        self.shown = self._open(path)
        self._earlier: list[Path | None] = []
        """Those shown before, the latest last. None is a new conversation with nothing sent."""

    def __iter__(self) -> Iterator[ChatState]:
        return iter([self.shown, *self._background, *self._closing])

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
        self.tidy()
        unsent = None if path else next((c for c in self if c.saver.path is None), None)
        # First, so that a broken file interrupts nothing.
        chat = self.holding(path) or self._open(path, unsent.composer if unsent else None)
        left, self.shown = self.shown, chat
        left.put_away()
        if left.replying:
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

    def flush(self, then: Call) -> None:
        """`then` is called once each conversation is on disk, or has its `problem`."""
        waiting = set(self)

        def flushed(chat: ChatState) -> None:
            waiting.remove(chat)
            if not waiting:
                then()

        for chat in self:
            chat.flush(partial(flushed, chat))

    def forget(self, path: Path, then: Call) -> None:
        """Stop and close a conversation that is not on screen. Its file may go after `then`."""
        if chat := self.holding(path):
            chat.stop()
            chat.put_away()
            self._close(chat)
            self._closing.remove(chat)
        chat.flush(then) if chat else then()

    def _close(self, chat: ChatState) -> None:
        self._background.pop(chat, None)
        self._closing = [*(each for each in self._closing if each is not chat), chat]

    def _open(self, path: Path | None, composer: ComposerState | None = None) -> ChatState:
        def emit(update: Update) -> None:
            self._emit(update) if chat is self.shown else self._from_elsewhere(chat, update)

        session = Session(self._runtime.workspace, self._overlay, path, interactive=True)
        chat = ChatState(session, self._runtime, emit, composer)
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
                    chat.flush()
                    self._close(chat)
                    self.tidy()
            case ContextOutgrown(error=TermchatError() as error) if chat.saver.path is None:
                self._emit(events.Failed(error))
            case ContextOutgrown() | ModelWanted():
                unseen.questions.append(update)


def _activity(chat: ChatState, unseen: _Unseen) -> Activity:
    if chat.awaits_approval:
        return "asking"
    return "replying" if chat.replying else "failed" if unseen.failed else "finished"
