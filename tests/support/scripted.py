"""An engine that says what a test tells it to, when the test lets it."""

import errno
import itertools
import json
import re
import tempfile
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import Timings, ToolCallPart, Usage
from termchat.media.layout import lay_out
from tests.models import builders

USUAL_REPLY = "It is a fine day."


def install(folder: Path, name: str, *, vision=False, metadata=None) -> Path:
    """A tiny model that the catalog lists as `name`."""
    if vision:
        builders.projector(folder / name / f"mmproj-{name}.gguf")
    return builders.model(folder / name / f"{name}.gguf", metadata)


@contextmanager
def failing_disk(folder: Path, code: int = errno.ENOSPC):
    """No file can be created under `folder`, even by root."""
    real = tempfile.mkstemp

    def create(suffix, prefix, parent):
        if Path(parent).is_relative_to(folder.resolve()):
            cause = "No space left on device" if code == errno.ENOSPC else "Read-only file system"
            raise OSError(code, cause)
        return real(suffix, prefix, parent)

    with mock.patch("tempfile.mkstemp", create):
        yield


def tokens(text: str) -> list[p.TokenProbability]:
    """A token a word. Every third is a doubtful one."""
    made = []
    for index, word in enumerate(re.findall(r"\s*\S+|\s+", text)):
        chance = 0.35 if index % 3 == 2 else 0.6
        made.append(
            p.TokenProbability(word, chance, ((word, chance), (" other", 0.3), (" z", 0.04)))
        )
    return made


class ScriptedEngine:
    """Keeps the protocol's order of commands, with no thread. Give `start` to the runtime."""

    def __init__(self) -> None:
        self.commands: list[p.Command] = []
        self.replies: deque[str] = deque()
        self.calls: deque[list[tuple[str, object]]] = deque()
        """For each reply in turn, the names and arguments of the calls that it ends with."""
        self.refusals: deque[TermchatError] = deque()
        self.load_errors: deque[TermchatError] = deque()
        self.hold_loads = self.hold_replies = False
        """While set, work waits for `finish_load`, or for `release` and `finish`."""
        self.context = 1024
        """In words, unless a load asks for another size."""
        self.drops = False
        self.on_submit = lambda command: None
        self.loaded: p.ModelInfo | None = None
        self._queue: deque[p.Command] = deque()
        self._load: p.Load | None = None
        self._running: p.Command | None = None
        self._left: deque[p.TokenProbability] = deque()
        self._usage = Usage()
        self._call_numbers = itertools.count(1)

    def start(self, listener: p.Listener) -> "ScriptedEngine":
        self.post = listener
        return self

    def of(self, kind: type) -> list:
        return [command for command in self.commands if isinstance(command, kind)]

    @property
    def asked(self) -> list[str]:
        """The turns of the last request for a reply."""
        return [turn.text for turn in self.of(p.Generate)[-1].prompt.messages]

    @property
    def loading(self) -> bool:
        return isinstance(self._running, p.Load)

    @property
    def replying(self) -> bool:
        return isinstance(self._running, p.Generate)

    def submit(self, command: p.Command) -> None:
        self.on_submit(command)
        self.commands.append(command)
        if isinstance(command, p.Cancel):
            self._cancel(command.id)
        elif not isinstance(command, p.Retune):
            self._queue.append(command)
            self._advance()

    def close(self) -> None:
        self._queue.clear()
        if self._running:
            self._cancel(self._running.id)

    def finish_load(self) -> None:
        spec = self._running.model
        if self.load_errors:
            self._end(p.RequestFailed(self._running.id, self.load_errors.popleft()))
            return
        if isinstance(spec, LocalModel):
            context = spec.options.ctx or self.context
            self.loaded = p.ModelInfo(spec.name, context, spec.mmproj is not None, "CPU")
        else:
            self.loaded = p.ModelInfo(spec.name, 0, True, "remote", frozenset({"min_p"}))
        self._load = self._running
        self._end(p.ModelLoaded(self._running.id, self.loaded))

    def release(self, count: int = 1) -> None:
        for _ in range(min(count, len(self._left))):
            token = self._left.popleft()
            self._usage = Usage(self._usage.prompt_tokens, 0, self._usage.completion_tokens + 1)
            self.post(p.TokenGenerated(self._running.id, token.token, probability=token))

    def finish(self, reason="stop") -> None:
        if reason == "stop":
            self.release(len(self._left))
            for name, arguments in self.calls.popleft() if self.calls else ():
                text = arguments if isinstance(arguments, str) else json.dumps(arguments)
                call = ToolCallPart(f"c{next(self._call_numbers)}", name, text)
                self.post(p.ToolCalled(self._running.id, call))
        self._end(p.ReplyFinished(self._running.id, reason, self._usage, Timings(0, 0.5, 80), 7))

    def fail(self, error: TermchatError) -> None:
        self._end(p.RequestFailed(self._running.id, error))

    def _cancel(self, request: int) -> None:
        if self._running and self._running.id == request:
            self.finish("cancelled") if self.replying else self._end(p.ModelUnloaded(request))
        for command in [c for c in self._queue if c.id == request and request]:
            self._queue.remove(command)
            if isinstance(command, p.Generate):
                self.post(p.ReplyFinished(request, "cancelled"))

    def _end(self, event: p.Event) -> None:
        self._running = None
        self.post(event)
        self._advance()

    def _advance(self) -> None:
        if self._running or not self._queue:
            return
        self._running = command = self._queue.popleft()
        if isinstance(command, p.Unload):
            if self._load and self._load.model == command.model:
                self.loaded = None
            self._end(p.ModelUnloaded(command.id))
        elif isinstance(command, p.Load):
            self.loaded = None
            self.post(p.LoadProgressed(command.id, 0.5))
            if not self.hold_loads:
                self.finish_load()
        elif self.loaded is None:
            self.fail(TermchatError("model", "No model is loaded."))
        else:
            self._read(command)

    def _size(self, prompt) -> p.PromptSize:
        """With `drops` set, the oldest turns that do not fit are left out."""
        starts = [n for n, message in enumerate(prompt.messages) if message.role == "user"]
        for start in starts if self.drops and starts else [0]:
            parts = (part for message in prompt.seen_from(start) for part in lay_out(message))
            size = sum(len(part.split()) for part in parts if isinstance(part, str))
            size += 50 * len(prompt.tools)
            if size <= self.loaded.context * 3 // 4:
                break
        return p.PromptSize(size, start)

    def _read(self, command: p.Command) -> None:
        if isinstance(command, p.Measure):
            self._end(p.PromptsMeasured(command.id, tuple(map(self._size, command.prompts))))
            return
        turns = command.prompt.messages
        size = sum(len(turn.text.split()) for turn in turns)
        if isinstance(command, p.Prepare):
            self._end(p.PromptAccepted(command.id, size, 0, (64,) * len(turns[-1].attachments)))
        elif isinstance(command, p.Score):
            self._end(p.ReplyScored(command.id, tuple(tokens(turns[-1].text))))
        elif isinstance(command, p.Render):
            self._end(p.PromptRendered(command.id, "\n".join(turn.text for turn in turns)))
        elif self.refusals:
            self.fail(self.refusals.popleft())
        elif 0 < self.loaded.context < len(turns[-1].text.split()):
            self.fail(ContextOverflowError(size, self.loaded.context))
        else:
            usual = "" if self.calls and self.calls[0] else USUAL_REPLY
            self._left = deque(tokens(self.replies.popleft() if self.replies else usual))
            self._usage = Usage(size)
            self.post(
                p.PromptAccepted(command.id, size, self._size(command.prompt).dropped_messages)
            )
            if not self.hold_replies:
                self.finish()
