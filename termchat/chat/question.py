"""Drives the controller through one question, for fronts with nobody typing."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from termchat.chat.controller import Chat
from termchat.chat.drafting import stored
from termchat.chat.prompts import prompt_for, spoken, with_draft
from termchat.chat.updates import (
    ContextOutgrown,
    Failed,
    ModelWanted,
    Observer,
    ReplyEnded,
    Update,
)
from termchat.chat.workspace import Workspace
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message, Timings, Usage
from termchat.core.protocol import Event, PromptRendered, Render, RequestFailed
from termchat.core.text import valid_unicode

_CHOOSE = "Name a model with -m. termchat models lists yours, and termchat pull fetches one."
_FIGURES_WITHIN_S = 0.5


class Question:
    """A context manager. Leaving it saves what is to be saved, and frees the model."""

    def __init__(
        self,
        workspace: Workspace,
        text: str,
        files: Sequence[Path | Attachment] = (),
        *,
        session: Path | None = None,
        save: bool = False,
        observer: Observer = lambda _: None,
    ) -> None:
        self._text, self._files, self._observer = valid_unicode(text), files, observer
        self._scratch = tempfile.TemporaryDirectory(prefix="termchat-")
        scratch = None if save else Path(self._scratch.name)
        self._chat = Chat(workspace, session, interactive=False, scratch=scratch)
        self._chat.observer = self._on_update
        self._ended: ReplyEnded | None = None
        self._error: TermchatError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._chat.close()
        self._scratch.cleanup()

    def ask(self) -> Answer:
        """Ctrl+C ends the reply as `cancelled`."""
        dialogue = self._chat.dialogue
        dialogue.drafting.put(self._start())
        dialogue.send()
        try:
            self._chat.wait_until(lambda: dialogue.exchange.reply is None)
        except KeyboardInterrupt:
            dialogue.stop()
            self._chat.pump(_FIGURES_WITHIN_S)
        return self._answer()

    def render(self) -> str:
        """The prompt as the model would read it. Nothing is saved."""
        dialogue, results = self._chat.dialogue, list[Event]()
        draft = self._start(Path(self._scratch.name))
        history = spoken(dialogue.conversation.branch())
        prompt = prompt_for(dialogue.session, self._chat.tuning, history)
        prompt = with_draft(prompt, Path(self._scratch.name), draft)
        dialogue.exchange.consult(lambda id_: Render(id_, prompt), results.append)
        self._chat.wait_until(lambda: not dialogue.exchange.consulting)
        match results:
            case [PromptRendered(text=text)]:
                return text
            case [RequestFailed(error=error)]:
                raise error
        raise self._error or TermchatError("engine", "The engine did not render the prompt.")

    def _start(self, folder: Path | None = None) -> Message:
        self._chat.start()
        if self._error:
            raise self._error
        folder = folder or self._chat.dialogue.session.folder
        vision = not self._chat.model.blind
        attachments = [a for file in self._files for a in stored(folder, file, vision=vision)]
        draft = Message.of("user", self._text, tuple(attachments))
        if draft.is_blank:
            raise TermchatError("setting", "The prompt is empty. Give some text, or attach a file.")
        return draft

    def _on_update(self, update: Update) -> None:
        match update:
            case ReplyEnded():
                self._ended = update
            case Failed(error=error) if error is not self._chat.dialogue.session.problem:
                self._error = error
            case ContextOutgrown(error=TermchatError() as error, size=size):
                self._error = TermchatError("context", f"{error.message} --ctx {size} would do.")
            case ModelWanted(reason=reason, vision=True):
                way_out = "Choose a vision model with -m, or name a projector with --mmproj."
                self._error = TermchatError("attachment", f"{reason} {way_out}")
            case ModelWanted(reason=reason):
                named = self._chat.workspace.flags.model
                self._error = TermchatError(
                    "model", reason if named else f"{reason} {_CHOOSE}".strip()
                )
        self._observer(update)

    def _answer(self) -> Answer:
        dialogue = self._chat.dialogue
        error = self._error or dialogue.session.problem
        answer = Answer(
            finish_reason="error" if error else "cancelled",
            error=error,
            model=self._chat.model.name,
            session=self._chat.path,
            dropped_messages=dialogue.exchange.gauge.dropped,
        )
        if self._ended is None:
            return answer
        message = dialogue.conversation.messages.get(self._ended.message.id, self._ended.message)
        return replace(
            answer,
            text=message.text,
            thinking=message.thinking,
            finish_reason="error" if error else message.finish or "stop",
            seed=message.seed,
            replayed=bool(self._ended.result and self._ended.result.replayed),
            usage=message.usage or Usage(),
            timings=message.timings or Timings(),
            probs=self._ended.probabilities,
        )
