"""Makes the prompt for a question about documents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import DocumentPart, Message, PicturePart
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptAccepted
from termchat.core.sampling import Sampling
from termchat.media.layout import is_missing
from termchat.retrieval.question import is_about_whole
from termchat.runtime.documents.by_parts import read_by_parts
from termchat.runtime.documents.by_passages import PassageSearch
from termchat.runtime.documents.by_query import QueryOutcome, read_by_query
from termchat.runtime.documents.pictures import choose_pictures, with_pictures
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.documents.whole import present, whole_names, with_readable_pages
from termchat.runtime.events import OnProgress
from termchat.runtime.history import as_given, identity
from termchat.runtime.models.handle import ModelHandle

_LEAST_ROOM = 100
_SMALLEST_CONTEXT = 200
_AFTER_A_REFUSAL = 0.6
_NO_PICTURES = "The remote refused the question with its pictures, so they are left out."
_EARLIER_MESSAGES, _EARLIER_CHARACTERS = 3, 200


class _OutdatedPlanError(TermchatError):
    """The engine left out messages whose documents or passages the plan counted on."""


@dataclass(frozen=True)
class ReadingPlan:
    prompt: Prompt
    question: Message
    """The question with all its attachments, of which a web page may have become `readable`."""
    readings: tuple[ReadingPart, ...]
    tokens: int
    """Roughly what the question takes, with all that it is given."""
    warnings: tuple[str, ...]


class ReadingPlanner:
    """Chooses a way to read each document, and carries it out.

    Only a server knows its own tokens, so what it says of a plan may call for another.
    """

    def __init__(
        self, model: ModelHandle, prompt: Prompt, sampling: Sampling, on_progress: OnProgress
    ) -> None:
        self._model, self._prompt, self._sampling = model, prompt, sampling
        self._on_progress = on_progress
        self._context = self._start = 0
        self._query = QueryOutcome()
        self._pictures: list[PicturePart] = []
        self._pictures_refused = False

    async def plan(self) -> ReadingPlan:
        """What is added may push out messages that it relied on, and then it is chosen anew."""
        prompt, self._pictures = self._prompt, []
        self._sizer = sizer = await DocumentSizer.of(
            self._model, prompt, self._sampling, self._context
        )
        self._question = await with_readable_pages(prompt.messages[-1], sizer)
        fresh = present(self._question.documents)
        if not self._query.tried:
            documents = [*self._earlier([self._question]), *fresh]
            self._query = await read_by_query(documents, prompt, sizer, self._on_progress)
        fresh = self._not_queried(fresh)
        names = tuple(await whole_names(fresh, sizer))
        whole = [ReadingPart("whole", names)] if names else []
        too_long = [document for document in fresh if document.name not in names]
        used = await sizer.total(document for document in fresh if document.name in names)
        results = list(self._query.readings)
        around = used + await self._tokens(results)
        dropped = max(self._start, await sizer.dropped(self._given(whole)))
        while True:
            self._start, seen = dropped, prompt.seen_from(dropped)[:-1]
            readings = whole + await self._read_in_part(too_long, seen, around) + results
            if sizer.info.vision and not self._pictures_refused:
                room = sizer.room_for_whole - used - await self._tokens(readings)
                asked = (prompt, seen, readings, sizer, room, self._on_progress)
                self._pictures = await choose_pictures(*asked)
                readings = with_pictures(readings, self._pictures)
            if (dropped := await sizer.dropped(self._given(readings))) <= self._start:
                break
        tokens = sizer.question + used + await self._tokens(readings)
        missing = (each.name for each in prompt.documents if is_missing(each))
        warnings = [f"{name} is missing, so it was not searched." for name in missing]
        warnings += self._query.warnings
        warnings += [_NO_PICTURES] * self._pictures_refused
        made = (self._given(readings), self._question, tuple(readings), tokens, tuple(warnings))
        self._plan = ReadingPlan(*made)
        return self._plan

    def confirm(self, accepted: PromptAccepted) -> ReadingPlan:
        """Return the plan, or raise if it relied on messages that the engine had no room for."""
        lost = self._prompt.messages[self._start : accepted.dropped_messages]
        repeats = any(reading.in_view for reading in self._plan.readings)
        if lost and (repeats or any(each.read != "whole" for m in lost for each in m.documents)):
            self._start = accepted.dropped_messages
            raise _OutdatedPlanError("context", "Earlier passages no longer fit.")
        return self._plan

    def can_avoid(self, error: TermchatError) -> bool:
        """Whether another plan may avoid an error. After a remote's refusal, it will be smaller."""
        if isinstance(error, _OutdatedPlanError):
            return True
        if self._pictures and self._sizer.info.device == "remote":  # it need not say if it can see
            self._pictures_refused = True
            return True
        if self._sizer.info.device != "remote" or error.kind != "context":
            return False
        free = self._prompt.documents or any(d.read != "whole" for d in self._question.documents)
        tokens = self._plan.tokens
        self._context = int(min(self._context or tokens, tokens) * _AFTER_A_REFUSAL)
        return bool(free) and self._context >= _SMALLEST_CONTEXT

    def _given(self, readings: Sequence[ReadingPart]) -> Prompt:
        messages = (*self._prompt.messages[:-1], as_given(self._question, readings, self._pictures))
        return replace(self._prompt, messages=messages)

    async def _tokens(self, readings: Sequence[ReadingPart]) -> int:
        given = [passage.text for reading in readings for passage in reading.passages]
        return sum(await self._sizer.texts(given)) if given else 0

    def _earlier(self, seen: Sequence[Message]) -> list[DocumentPart]:
        """List earlier documents that no `seen` message has. `parts` holds for one turn only."""
        had = {identity(each) for message in seen for each in message.documents}
        return [
            each if each.read in ("passages", "query") else replace(each, read="auto")
            for each in present(self._prompt.documents)
            if identity(each) not in had
        ]

    def _not_queried(self, documents: Sequence[DocumentPart]) -> list[DocumentPart]:
        """List those that a query has not answered for, to be read as the question needs."""
        left = (each for each in documents if identity(each) not in self._query.covered)
        return [replace(each, read="auto") if each.read == "query" else each for each in left]

    async def _read_in_part(
        self, too_long: Sequence[DocumentPart], seen: Sequence[Message], used: int
    ) -> list[ReadingPart]:
        """Read the documents that are not whole in this question, nor in a message still `seen`."""
        sizer = self._sizer
        by_parts, searched = self._sorted(too_long, seen)
        search = await self._search(searched)
        if search and self._query.found:
            search = search.without_tables()
        if search and not search.hits and self._query.readings:
            search = None
        if search and not search.hits and not self._query.tried:
            by_parts += [document for document in searched if document.read != "passages"]
            if (kept := [each for each in searched if each.read == "passages"]) != searched:
                search = await self._search(kept)
        if not (search or by_parts):
            return []
        room = max(sizer.room - used, min(sizer.room_for_whole - used, 4 * _LEAST_ROOM))
        if room < _LEAST_ROOM:
            raise ContextOverflowError(sizer.context - room + _LEAST_ROOM, sizer.context)
        room //= 2 if search and by_parts else 1
        readings = [await search.reading(sizer, room, seen)] if search else []
        if by_parts:
            asked = (self._question.text, sizer, room, seen, self._prompt.owner)
            readings.append(await read_by_parts(by_parts, *asked, self._on_progress))
        return readings

    def _sorted(
        self, too_long: Sequence[DocumentPart], seen: Sequence[Message]
    ) -> tuple[list[DocumentPart], list[DocumentPart]]:
        """Return those to read by parts and those to search."""
        earlier = self._not_queried(self._earlier([*seen, self._question]))
        about_whole = is_about_whole(self._question.text) and not self._query.tried
        if about_whole and self._question.documents:  # "summarise this" means the new ones
            earlier = []
        by_parts: list[DocumentPart] = []
        searched: list[DocumentPart] = []
        for each in (*earlier, *too_long):
            wanted = each.read == "parts" or (about_whole and each.read != "passages")
            (by_parts if wanted else searched).append(each)
        return by_parts, searched

    async def _search(self, documents: Sequence[DocumentPart]) -> PassageSearch | None:
        if not documents:
            return None
        # A question that brings its own documents starts a new subject.
        before = [] if self._question.documents else self._prompt.messages[:-1]
        earlier = " ".join(m.text[:_EARLIER_CHARACTERS] for m in before[-_EARLIER_MESSAGES:])
        asked = (self._question.text, earlier, self._prompt.owner)
        return await PassageSearch.run(self._model.retrieval, documents, *asked, self._on_progress)
