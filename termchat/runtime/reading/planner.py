"""Makes the prompt for a question about documents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from termchat.core.errors import ContextOverflowError
from termchat.core.message import DocumentPart, Message
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.media.layout import is_missing
from termchat.retrieval.question import is_about_whole
from termchat.runtime.history import as_given, identity
from termchat.runtime.model_task import ModelTask
from termchat.runtime.reading.by_parts import read_by_parts
from termchat.runtime.reading.by_passages import PassageSearch
from termchat.runtime.reading.choice import present, whole_names, with_readable_pages
from termchat.runtime.reading.sizes import DocumentSizer

_LEAST_ROOM = 100
_EARLIER_MESSAGES, _EARLIER_CHARACTERS = 3, 200


@dataclass(frozen=True)
class ReadingPlan:
    prompt: Prompt
    """Ready for the engine."""
    question: Message
    """With all its attachments, of which a web page may have become `readable`."""
    readings: tuple[ReadingPart, ...]
    start: int
    """The oldest message that it counts on the model seeing."""
    tokens: int
    """Roughly what the question takes, with all that it is given."""
    missing: tuple[str, ...]
    """The names of the documents that could not be searched, since their copies are gone."""


class ReadingPlanner:
    """Chooses a way for each document, and carries it out. It waits, so only a task makes one."""

    def __init__(self, task: ModelTask, prompt: Prompt, sampling: Sampling, context: int) -> None:
        self._task, self._prompt = task, prompt
        self._sizer = sizer = DocumentSizer(task, prompt, sampling, context)
        self._question = with_readable_pages(prompt.messages[-1], sizer)
        fresh = present(self._question.documents)
        names = tuple(whole_names(fresh, sizer))
        self._whole = [ReadingPart("whole", names)] if names else []
        self._too_long = [document for document in fresh if document.name not in names]
        self._used = sum(sizer.whole(each) for each in fresh if each.name in names)

    def plan(self, start: int = 0) -> ReadingPlan:
        """What is added may push out messages that it relied on, and then it is chosen anew."""
        sizer, readings = self._sizer, self._whole
        start = max(start, sizer.dropped(self._given(readings)))
        while True:
            readings = self._whole + self._partial(self._prompt.seen_from(start)[:-1])
            if (dropped := sizer.dropped(prompt := self._given(readings))) <= start:
                break
            start = dropped
        given = [passage.text for reading in readings for passage in reading.passages]
        tokens = sizer.question + self._used + (sum(sizer.texts(given)) if given else 0)
        missing = tuple(each.name for each in self._prompt.documents if is_missing(each))
        return ReadingPlan(prompt, self._question, tuple(readings), start, tokens, missing)

    def _given(self, readings: Sequence[ReadingPart]) -> Prompt:
        messages = (*self._prompt.messages[:-1], as_given(self._question, readings))
        return replace(self._prompt, messages=messages)

    def _partial(self, seen: Sequence[Message]) -> list[ReadingPart]:
        """For the documents that are not whole in this question, nor in a message still `seen`."""
        task, sizer, text = self._task, self._sizer, self._question.text
        by_parts, searched = self._sorted(seen)
        search = self._search(searched)
        if search and not search.hits:
            by_parts += [document for document in searched if document.read != "passages"]
            if (kept := [each for each in searched if each.read == "passages"]) != searched:
                search = self._search(kept)
        if not (search or by_parts):
            return []
        room = max(sizer.room - self._used, min(sizer.room_for_whole - self._used, 4 * _LEAST_ROOM))
        if room < _LEAST_ROOM:
            raise ContextOverflowError(sizer.context - room + _LEAST_ROOM, sizer.context)
        room //= 2 if search and by_parts else 1
        readings = [search.reading(sizer, room, seen)] if search else []
        if by_parts:
            owner = self._prompt.owner
            readings.append(read_by_parts(task, by_parts, text, sizer, room, seen, owner))
        return readings

    def _sorted(self, seen: Sequence[Message]) -> tuple[list[DocumentPart], list[DocumentPart]]:
        """Those to read by parts, and those to search. `parts` holds for a document's own turn."""
        had = {identity(each) for message in (*seen, self._question) for each in message.documents}
        earlier = [
            each if each.read == "passages" else replace(each, read="auto")
            for each in present(self._prompt.documents)
            if identity(each) not in had
        ]
        about_whole = is_about_whole(self._question.text)
        if about_whole and self._question.documents:  # "summarise this" means the new ones
            earlier = []
        by_parts: list[DocumentPart] = []
        searched: list[DocumentPart] = []
        for each in (*earlier, *self._too_long):
            wanted = each.read == "parts" or (about_whole and each.read != "passages")
            (by_parts if wanted else searched).append(each)
        return by_parts, searched

    def _search(self, documents: Sequence[DocumentPart]) -> PassageSearch | None:
        if not documents:
            return None
        # A question that brings its own documents starts a new subject.
        before = [] if self._question.documents else self._prompt.messages[:-1]
        earlier = " ".join(m.text[:_EARLIER_CHARACTERS] for m in before[-_EARLIER_MESSAGES:])
        text, owner = self._question.text, self._prompt.owner
        return PassageSearch(self._task, documents, text, earlier, owner)
