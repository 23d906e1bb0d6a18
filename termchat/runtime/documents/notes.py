"""Has a model write notes on more text than it can read at once, and combine them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.passages import Passage
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.model_key import model_key
from termchat.media.layout import fenced
from termchat.retrieval.parts import DocumentSlice, gather
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.speed import rough_duration
from termchat.runtime.tasks import in_thread
from termchat.system.cache import digest

_LONGEST_NOTE = 200
_LARGEST_PART, _LARGEST_PART_ON_A_CPU = 8000, 2000  # each token costs more, the more precede it
_AROUND_A_PART = 150
_SMALLEST_TO_HALVE = 200


@dataclass(frozen=True)
class NoteSizes:
    """The tokens of a part and of its note, and how many parts the context holds at once."""

    part: int
    note: int
    at_once: int

    @classmethod
    def of(
        cls, info: p.ModelInfo, context: int, request: int = 0, longest_note: int = _LONGEST_NOTE
    ) -> "NoteSizes":
        """`request` is the tokens of the question that goes with each part."""
        note = min(longest_note, context // 10)
        rest = note + _AROUND_A_PART + request
        largest = _LARGEST_PART_ON_A_CPU if info.device == "CPU" else _LARGEST_PART
        part = min(largest, int((context - rest) * 0.85))
        if part < 2 * note:
            problem = f"A context of {context:,} tokens has no room for a part beside this message."
            raise TermchatError("context", f"{problem} Shorten the message.")
        sharing = info.parallel if info.device == "remote" else context // (part + rest)
        return cls(part, note, max(1, min(info.parallel, sharing)))


class NoteWriter:
    """Has the model write notes. Each is cached once it is written, so no part is read twice."""

    def __init__(
        self, sizer: DocumentSizer, sizes: NoteSizes, owner: str, on_progress: OnProgress
    ) -> None:
        self._model, self._info, self.sizes = sizer.model, sizer.info, sizes
        self._owner, self._on_progress = owner, on_progress
        # Without the penalty, a small model that always takes the likeliest token repeats itself.
        self._sampling = Sampling(temperature=0, repeat_penalty=1.1, max_tokens=sizes.note)
        self._author = (self._info.name, model_key(self._model.spec))

    async def known(self, parts: Sequence[DocumentSlice], request: str) -> dict[int, list[Passage]]:
        """Find the notes that have been written before, by the numbers of their parts."""
        keys = (self._key(_text(part, request)) for part in parts)
        notes = enumerate(await in_thread(lambda: list(map(self._model.retrieval.note, keys))))
        return {number: [parts[number].noted(note)] for number, note in notes if note is not None}

    def seconds(self, parts: int) -> float | None:
        each = self._model.speed.seconds(self._info, self.sizes.part, self.sizes.note)
        return each and each * parts

    async def write(
        self, parts: Sequence[DocumentSlice], request: str, doing: str
    ) -> list[DocumentSlice]:
        """Write the notes that `request` asks for on each part. `doing` labels the progress."""
        cache, texts = self._model.retrieval, [_text(part, request) for part in parts]
        notes = await self.known(parts, request)
        unread = [number for number in range(len(parts)) if number not in notes]
        queue, done, started = iter(unread), count(1), time.monotonic()

        async def work() -> None:
            for number in queue:
                prompt = Prompt((Message.of("user", texts[number]),), think=False, whole=True)
                try:
                    note = await complete(self._model, prompt, self._sampling)
                except TermchatError as error:
                    too_short = len(texts[number]) - len(request) < _SMALLEST_TO_HALVE
                    if error.kind != "context" or too_short:
                        raise
                else:
                    await in_thread(cache.keep_note, self._key(texts[number]), self._owner, note)
                    notes[number] = [parts[number].noted(note)]
                left = len(unread) - (finished := next(done))
                timed = (time.monotonic() - started) / finished * left
                self._report(doing, len(parts), left, timed * (finished >= self.sizes.at_once))

        self._report(doing, len(parts), len(unread))
        workers = [asyncio.create_task(work()) for _ in range(self.sizes.at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        for number in [number for number in unread if number not in notes]:  # too long to read
            halves = await self.write(parts[number].halves(), request, doing)
            notes[number] = [note for half in halves for note in half.pieces]
        return [DocumentSlice(part.document, tuple(notes[n])) for n, part in enumerate(parts)]

    async def condense(
        self,
        notes: Sequence[DocumentSlice],
        request: str,
        fits: Callable[[list[Passage]], Awaitable[bool]],
    ) -> list[Passage]:
        """Write notes on the notes, round after round, until they fit or cannot become fewer."""
        while not await fits(flat := [note for each in notes for note in each.pieces]):
            longest = max(len((n.label + n.text).encode(errors="replace")) for n in flat)
            size = longest * max(2, self.sizes.part // self.sizes.note)
            groups = [
                group
                for document, run in groupby(notes, lambda each: each.document)
                for group in gather(document, (n for each in run for n in each.pieces), size)
            ]
            if len(groups) >= len(flat):
                break
            notes = await self.write(groups, request, "combining notes")
            if not 0 < sum(len(each.pieces) for each in notes) < len(flat):
                break
        return flat

    def _key(self, text: str) -> str:
        return digest("note", self._author, self._sampling, text)

    def _report(self, doing: str, total: int, left: int, seconds: float = 0) -> None:
        """Without `seconds` from the parts so far, the wait is estimated from the model's speed."""
        if left:
            seconds = seconds or self.seconds(left) or 0
            label = f"{doing} {total - left + 1:,} of {total:,}" if total > 1 else doing
            wait = f"about {rough_duration(seconds)} left" if seconds else ""
            self._on_progress(WorkProgress("notes", label, 1 - left / total, wait))


async def complete(model: ModelHandle, prompt: Prompt, sampling: Sampling) -> str:
    """Return a model's whole reply to a prompt that is no part of the conversation."""
    tokens: list[p.TokenGenerated] = []
    with model.client.request(p.Generate, model.spec, prompt, sampling) as request:
        async for event in request:
            match event:
                case list():
                    tokens += event
                case p.ReplyFinished(reason="context"):
                    raise TermchatError("context", "The context is too small.")
                case p.ReplyFinished(reason="cancelled"):
                    raise model.unloaded_error()
    # A model that thinks though told not to may use up its tokens on that.
    text, thinking = "".join(t.text for t in tokens), "".join(t.thinking for t in tokens)
    return text.strip() or thinking.strip()


def _text(part: DocumentSlice, request: str) -> str:
    return "\n\n".join([*(fenced(piece.label, piece.text) for piece in part.pieces), request])
