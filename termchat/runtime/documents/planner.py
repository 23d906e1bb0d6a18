"""Makes the prompt for a question about documents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import DocumentPart, Message, PicturePart, reading_of
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptAccepted
from termchat.core.sampling import Sampling
from termchat.core.text import counted
from termchat.media.layout import is_missing
from termchat.retrieval.question import ABOUT_ALL, Scope
from termchat.retrieval.ranking import opening
from termchat.runtime.documents.by_parts import PartReader
from termchat.runtime.documents.by_passages import read_by_passages, with_successors, without_tables
from termchat.runtime.documents.by_query import QueryOutcome, read_by_query
from termchat.runtime.documents.pictures import choose_pictures, with_pictures
from termchat.runtime.documents.sizes import LONG_WAIT_S, DocumentSizer
from termchat.runtime.documents.whole import present, whole_documents, with_readable_pages
from termchat.runtime.events import OnProgress
from termchat.runtime.history import as_given
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.speed import rough_duration
from termchat.runtime.search.searcher import Searcher, SearchResult
from termchat.runtime.tasks import in_thread

AgreeToWait = Callable[[str], Awaitable[bool]]
"""Tells the user how long a reading will take, and returns whether it is to begin."""
_MANY_PARTS = 10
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
        self,
        model: ModelHandle,
        prompt: Prompt,
        sampling: Sampling,
        searcher: Searcher,
        on_progress: OnProgress,
        agree_to_wait: AgreeToWait | None = None,
    ) -> None:
        """Without `agree_to_wait` it only previews, and takes no notes that were not asked for."""
        self._model, self._prompt, self._sampling = model, prompt, sampling
        self._searcher, self._on_progress, self._agree = searcher, on_progress, agree_to_wait
        self._context = self._start = 0
        self._query = QueryOutcome()
        self._pictures: list[PicturePart] = []
        self._pictures_refused = False
        self._known_scope: Scope | None = None
        self._agreed: bool | None = None
        self._search_warnings: Sequence[str] = ()

    async def plan(self) -> ReadingPlan:
        """What is added may push out messages that it relied on, and then it is chosen anew."""
        prompt, self._pictures = self._prompt, []
        self._sizer = sizer = await DocumentSizer.of(
            self._model, prompt, self._sampling, self._context
        )
        self._question = await with_readable_pages(prompt.messages[-1], sizer)
        if not self._query.tried:
            documents = [*self._earlier([self._question]), *present(self._question.documents)]
            asked = (documents, prompt, sizer, self._scope, self._on_progress)
            self._query = await read_by_query(*asked)
        fitting = await self._choose_whole()
        whole = [reading_of(fitting, "whole")] if fitting else []
        fresh = self._not_queried(present(self._question.documents))
        too_long = [document for document in fresh if document not in fitting]
        used, results = await sizer.total(fitting), list(self._query.readings)
        around = used + await self._tokens(results)
        dropped = max(self._start, await sizer.dropped(self._given(whole)))
        while True:
            self._start, seen = dropped, prompt.seen_from(dropped)[:-1]
            readings = whole + await self._read_in_part(too_long, seen, around) + results
            if sizer.info.vision and not self._pictures_refused:
                room = sizer.room_for_whole - used - await self._tokens(readings)
                shown = (prompt, seen, readings, sizer, room, self._searcher, self._on_progress)
                self._pictures = await choose_pictures(*shown)
                readings = with_pictures(readings, self._pictures)
            if (dropped := await sizer.dropped(self._given(readings))) <= self._start:
                break
        tokens = sizer.question + used + await self._tokens(readings)
        missing = (each.name for each in prompt.documents if is_missing(each))
        warnings = [f"{name} is missing, so it was not searched." for name in missing]
        warnings += [*self._query.warnings, *self._search_warnings]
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

    async def _scope(self) -> Scope:
        text = self._prompt.messages[-1].text
        self._known_scope = self._known_scope or await self._searcher.scope(text)
        return self._known_scope

    async def _wants_all(self) -> bool:
        """Tell whether the request is plainly for the whole, and its wait has not been declined."""
        possible = not self._query.tried and self._agreed is not False
        return possible and await self._scope() in ABOUT_ALL

    async def _agrees(self, documents: Sequence[DocumentPart], wait: str) -> bool:
        if self._agreed is None and self._agree:
            names = reading_of(documents, "whole").names
            self._agreed = await self._agree(f"Reading all of {names} takes {wait}.")
        return self._agreed is not False

    def _earlier(self, seen: Sequence[Message]) -> list[DocumentPart]:
        """List earlier documents that no `seen` message has. `parts` holds for one turn only."""
        had = {each.id for message in seen for each in message.documents}
        return [
            each if each.read in ("passages", "query") else replace(each, read="auto")
            for each in present(self._prompt.documents)
            if each.id not in had
        ]

    def _not_queried(self, documents: Sequence[DocumentPart]) -> list[DocumentPart]:
        """List those that a query has not answered for, to be read as the question needs."""
        left = (each for each in documents if each.id not in self._query.covered)
        return [replace(each, read="auto") if each.read == "query" else each for each in left]

    async def _choose_whole(self) -> list[DocumentPart]:
        """Choose those that are quick to read, or for a request about the whole, all that fit."""
        sizer, question = self._sizer, self._question
        fresh = self._not_queried(present(question.documents))
        # An edit is no reason to read all of what was being searched.
        searched = self._prompt.searched
        undecided = [
            d for d in fresh if not (d.read == "auto" and d.taken_up and d.origin in searched)
        ]
        quick = await whole_documents(undecided, sizer)
        earlier = [] if question.brings_documents else self._earlier(self._prompt.messages)
        wanted = [*fresh, *self._not_queried(earlier)]
        if len(quick) == len(wanted) or not await self._wants_all():
            return quick
        if len(await whole_documents(wanted, sizer, patient=True)) < len(wanted):
            return quick
        if not sizer.is_quick(tokens := await sizer.total(wanted)):
            wait = f"about {rough_duration(sizer.seconds(tokens) or 0)}"
            if not await self._agrees(wanted, wait):
                return quick
        self._question = question.revised(
            attachments=(*question.attachments, *wanted[len(fresh) :])
        )
        return wanted

    async def _read_in_part(
        self, too_long: Sequence[DocumentPart], seen: Sequence[Message], used: int
    ) -> list[ReadingPart]:
        """Read the documents that are not whole in this question, nor in a message still `seen`."""
        sizer = self._sizer
        documents = [*self._not_queried(self._earlier([*seen, self._question])), *too_long]
        reader, searched = await self._part_reader(documents, too_long)
        found = await self._search(searched)
        if not (found or reader):
            return []
        room = max(sizer.room - used, min(sizer.room_for_whole - used, 4 * _LEAST_ROOM))
        if room < _LEAST_ROOM:
            raise ContextOverflowError(sizer.context - room + _LEAST_ROOM, sizer.context)
        room //= 2 if found and reader else 1
        readings = [await read_by_passages(searched, found, sizer, room, seen)] if found else []
        if reader:
            asked_for = self._agree or any(each.read == "parts" for each in documents)
            readings.append(await reader.read(room, seen) if asked_for else reader.preview())
        return readings

    async def _part_reader(
        self, documents: Sequence[DocumentPart], fresh: Sequence[DocumentPart]
    ) -> tuple[PartReader | None, list[DocumentPart]]:
        """Return a reader for those that are to be read by parts, and the others, to search."""
        automatic = []
        if documents and await self._wants_all():
            if self._question.brings_documents:  # "summarise this" means the new ones
                documents = [each for each in fresh if not each.taken_up]
            automatic = [each for each in documents if each.read == "auto"]
        if not (wanted := [d for d in documents if d.read == "parts" or d in automatic]):
            return None, list(documents)
        question = "" if await self._scope() == "summary" else self._question.text
        asked = (question, self._sizer, self._prompt.owner, self._on_progress)
        reader = await PartReader.of(wanted, *asked)
        parts, seconds = await reader.unread()
        if automatic and (seconds > LONG_WAIT_S if seconds else parts > _MANY_PARTS):
            wait = f"about {rough_duration(seconds)}" if seconds else counted(parts, "request")
            if not await self._agrees(wanted, wait):
                return await self._part_reader(documents, fresh)
        return reader, [each for each in documents if each not in wanted]

    async def _search(self, documents: Sequence[DocumentPart]) -> SearchResult | None:
        # A question that brings its own documents starts a new subject.
        before = [] if self._prompt.messages[-1].brings_documents else self._prompt.messages[:-1]
        if not documents or (before and await self._scope() == "none"):
            return None
        earlier = " ".join(m.text[:_EARLIER_CHARACTERS] for m in before[-_EARLIER_MESSAGES:])
        asked = (self._question.text, earlier, self._on_progress)
        found = await self._searcher.search(documents, *asked)
        if before and self._prompt.withdrawn:
            found = await in_thread(with_successors, found, self._prompt.withdrawn)
        found = without_tables(found) if self._query.found else found
        if not found.hits and self._query.readings:
            return None
        if not found.hits and await self._scope() in ABOUT_ALL:
            found = replace(found, hits=opening(found.corpus))
        self._search_warnings = found.warnings
        return found
