"""An engine that says what a test tells it to, when the test lets it."""

import errno
import itertools
import json
import math
import re
import tempfile
import zlib
from array import array
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import Timings, ToolCallPart, Usage
from termchat.media.layout import lay_out
from tests.models import builders

USUAL_REPLY = "It is a fine day."
THOUGHT = "hm…"
"""A word of a reply that starts so is thinking."""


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


@dataclass
class _Reply:
    id: int
    left: deque[p.TokenProbability]
    usage: Usage


class ScriptedEngine:
    """Keeps the protocol, with no thread. Give `start` to the runtime.

    It writes any number of replies at once. `which` counts those under way, from the oldest.
    """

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
        self.drops = self.hold_embeddings = False
        self.meanings: dict[str, str] = {}
        self._held: deque[p.Embed] = deque()
        self.on_submit = lambda command: None
        self.models: dict[object, p.ModelInfo] = {}
        """Those that are loaded, by their spec."""
        self._queue: deque[p.Command] = deque()
        self._load: p.Load | None = None
        self._running: list[_Reply] = []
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
    def loaded(self) -> list[str]:
        return [info.name for info in self.models.values()]

    @property
    def loading(self) -> bool:
        return self._load is not None

    @property
    def replying(self) -> int:
        return len(self._running)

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
        for work in filter(None, [self._load, *self._running]):
            self._cancel(work.id)

    def finish_load(self) -> None:
        spec, request = self._load.model, self._load.id
        if self.load_errors:
            self._end_load(p.RequestFailed(request, self.load_errors.popleft()))
            return
        if isinstance(spec, LocalModel):
            context = spec.options.ctx or self.context
            self.models[spec] = p.ModelInfo(spec.name, context, spec.mmproj is not None, "CPU")
        else:
            self.models[spec] = p.ModelInfo(spec.name, 0, True, "remote", frozenset({"min_p"}))
        self._end_load(p.ModelLoaded(request, self.models[spec]))

    def release(self, count: int = 1, which: int = 0) -> None:
        for _ in range(min(count, len(self._running[which].left)) if self._running else 0):
            reply = self._running[which]
            token = reply.left.popleft()
            reply.usage = Usage(reply.usage.prompt_tokens, 0, reply.usage.completion_tokens + 1)
            thought = token.token.strip().startswith(THOUGHT)
            text, thinking = ("", token.token) if thought else (token.token, "")
            self.post(p.TokenGenerated(reply.id, text, thinking, token))

    def finish(self, reason="stop", which: int = 0) -> None:
        reply = self._running[which]
        if reason == "stop":
            self.release(len(reply.left), which)
            for name, arguments in self.calls.popleft() if self.calls else ():
                text = arguments if isinstance(arguments, str) else json.dumps(arguments)
                call = ToolCallPart(f"c{next(self._call_numbers)}", name, text)
                self.post(p.ToolCalled(reply.id, call))
        self._running.remove(reply)
        self.post(p.ReplyFinished(reply.id, reason, reply.usage, Timings(0, 0.5, 80), 7))

    def fail(self, error: TermchatError, which: int = 0) -> None:
        self.post(p.RequestFailed(self._running.pop(which).id, error))

    def _cancel(self, request: int) -> None:
        if request in (running := [reply.id for reply in self._running]):
            self.finish("cancelled", running.index(request))
        elif self._load and self._load.id == request:
            self._end_load(p.ModelUnloaded(request))
        for command in [c for c in self._queue if c.id == request and request]:
            self._queue.remove(command)
            if isinstance(command, p.Generate):
                self.post(p.ReplyFinished(request, "cancelled"))

    def _end_load(self, event: p.Event) -> None:
        self._load = None
        self.post(event)
        self._advance()

    def _advance(self) -> None:
        while self._queue and not self._load:
            command = self._queue.popleft()
            if isinstance(command, p.Unload):
                self.models.pop(command.model, None)
                self.post(p.ModelUnloaded(command.id))
            elif isinstance(command, p.Load):
                self._load = command
                self.post(p.LoadProgressed(command.id, 0.5))
                if not self.hold_loads:
                    self.finish_load()
            elif isinstance(command, p.Embed):
                self._embed(command)
            elif command.model in self.models:
                self._read(command, self.models[command.model].context)
            else:
                self.post(p.RequestFailed(command.id, TermchatError("model", "It is not loaded.")))

    def release_embedding(self) -> None:
        self._embed(self._held.popleft(), hold=False)

    def _embed(self, command: p.Embed, hold=True) -> None:
        if command.background and self.hold_embeddings and hold:
            self._held.append(command)
        else:
            self.post(p.Embedded(command.id, tuple(map(self.vector, command.inputs))))

    def vector(self, text: str) -> array:
        """A dimension for each word, near enough. Words of one `meanings` share theirs."""
        counts = array("f", [0.0] * 256)
        for word in re.findall(r"\w{4,}", text.lower()) or ["."]:
            counts[zlib.crc32(self.meanings.get(word, word).encode()) % len(counts)] += 1
        length = math.hypot(*counts)
        return array("f", (count / length for count in counts))

    def _size(self, prompt, context: int) -> p.PromptSize:
        """With `drops` set, the oldest turns that do not fit are left out."""
        starts = [n for n, message in enumerate(prompt.messages) if message.role == "user"]
        for start in starts if self.drops and starts else [0]:
            parts = (part for message in prompt.seen_from(start) for part in lay_out(message))
            size = sum(len(part.split()) for part in parts if isinstance(part, str))
            size += 50 * len(prompt.tools)
            if size <= context * 3 // 4:
                break
        return p.PromptSize(size, start)

    def _read(self, command: p.Command, context: int) -> None:
        if isinstance(command, p.Measure):
            sizes = tuple(self._size(prompt, context) for prompt in command.prompts)
            self.post(p.PromptsMeasured(command.id, sizes))
            return
        turns = command.prompt.messages
        size = sum(len(turn.text.split()) for turn in turns)
        if isinstance(command, p.Prepare):
            self.post(p.PromptAccepted(command.id, size, 0, (64,) * len(turns[-1].attachments)))
        elif isinstance(command, p.Score):
            self.post(p.ReplyScored(command.id, tuple(tokens(turns[-1].text))))
        elif isinstance(command, p.Render):
            self.post(p.PromptRendered(command.id, "\n".join(turn.text for turn in turns)))
        elif self.refusals:
            self.post(p.RequestFailed(command.id, self.refusals.popleft()))
        elif 0 < context < len(turns[-1].text.split()):
            self.post(p.RequestFailed(command.id, ContextOverflowError(size, context)))
        else:
            usual = "" if self.calls and self.calls[0] else USUAL_REPLY
            left = deque(tokens(self.replies.popleft() if self.replies else usual))
            self._running.append(_Reply(command.id, left, Usage(size)))
            dropped = self._size(command.prompt, context).dropped_messages
            self.post(p.PromptAccepted(command.id, size, dropped))
            if not self.hold_replies:
                self.finish(which=-1)
