"""Has a model write notes on more text than it can read at once, and combine them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.passages import Passage
from termchat.core.prompt import Prompt
from termchat.core.protocol import ModelInfo
from termchat.core.sampling import Sampling
from termchat.engine.model_key import model_key
from termchat.media.layout import fenced
from termchat.retrieval.parts import DocumentSlice, gather
from termchat.runtime.events import WorkProgress
from termchat.runtime.model_task import ModelTask
from termchat.runtime.speed import rough_duration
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
        cls, info: ModelInfo, context: int, request: int = 0, longest_note: int = _LONGEST_NOTE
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


class NoteTaker:
    """A note is kept as soon as it is written, so no part is read twice. Only a task calls it."""

    def __init__(self, task: ModelTask, sizes: NoteSizes, owner: str) -> None:
        self._task, self._sizes, self._owner = task, sizes, owner
        # Without the penalty, a small model that always takes the likeliest token repeats itself.
        self._sampling = Sampling(temperature=0, repeat_penalty=1.1, max_tokens=sizes.note)
        self._author = (task.info.name, model_key(task.model.spec))

    def take(self, parts: Sequence[DocumentSlice], request: str, doing: str) -> list[DocumentSlice]:
        """The notes on each part, which `request` asks for. `doing` names the work for people."""
        cache, texts = self._task.model.retrieval, [_text(part, request) for part in parts]
        keys = [digest("note", self._author, self._sampling, text) for text in texts]
        known = enumerate(map(cache.note, keys))
        notes = {number: [parts[number].noted(note)] for number, note in known if note is not None}
        unread = [number for number in range(len(parts)) if number not in notes]
        prompts = [Prompt((Message.of("user", texts[n]),), think=False, whole=True) for n in unread]
        oversized, started = [], time.monotonic()
        self._report(doing, len(parts), len(unread), self._expected(len(unread)))
        replies = self._task.write(prompts, self._sampling, self._sizes.at_once)
        for done, (position, text, overflow) in enumerate(replies, 1):
            number, left = unread[position], len(unread) - done
            if overflow and len(texts[number]) - len(request) < _SMALLEST_TO_HALVE:
                raise overflow
            if overflow:
                oversized.append(number)
            else:
                cache.keep_note(keys[number], self._owner, text)
                notes[number] = [parts[number].noted(text)]
            pace = (time.monotonic() - started) / done
            timed = pace * left if done >= self._sizes.at_once else self._expected(left)
            self._report(doing, len(parts), left, timed)
        for number in oversized:
            halves = self.take(parts[number].halves(), request, doing)
            notes[number] = [note for half in halves for note in half.pieces]
        return [DocumentSlice(part.document, tuple(notes[n])) for n, part in enumerate(parts)]

    def condense(
        self,
        notes: Sequence[DocumentSlice],
        request: str,
        fits: Callable[[list[Passage]], bool],
    ) -> list[Passage]:
        """Take notes on the notes, round after round, until they fit or cannot become fewer."""
        while not fits(flat := [note for each in notes for note in each.pieces]):
            longest = max(len((n.label + n.text).encode(errors="replace")) for n in flat)
            size = longest * max(2, self._sizes.part // self._sizes.note)
            groups = [
                group
                for document, run in groupby(notes, lambda each: each.document)
                for group in gather(document, (n for each in run for n in each.pieces), size)
            ]
            notes = self.take(groups, request, "combining notes") if len(groups) < len(flat) else []
            if not 0 < sum(len(each.pieces) for each in notes) < len(flat):
                break
        return flat

    def _expected(self, parts: int) -> float | None:
        each = self._task.model.speed.seconds(self._task.info, self._sizes.part, self._sizes.note)
        return each and each * parts

    def _report(self, doing: str, total: int, left: int, seconds: float | None) -> None:
        if left:
            label = f"{doing} {total - left + 1:,} of {total:,}" if total > 1 else doing
            wait = f"about {rough_duration(seconds)} left" if seconds else ""
            self._task.report(WorkProgress("notes", label, 1 - left / total, wait))


def _text(part: DocumentSlice, request: str) -> str:
    return "\n\n".join([*(fenced(piece.label, piece.text) for piece in part.pieces), request])
