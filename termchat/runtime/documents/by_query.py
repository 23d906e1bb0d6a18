"""Has a model write a query for a question about tables, and runs it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message, reading_of
from termchat.core.passages import Passage, ReadingPart, Section
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.media.sections import sections_of
from termchat.retrieval.question import ABOUT_ALL, Scope
from termchat.runtime.documents.notes import complete
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.tasks import Reporter, in_thread
from termchat.tables import briefing
from termchat.tables.columns import stated_conventions
from termchat.tables.confinement import MAX_ROWS, QueryError, QueryResult
from termchat.tables.database import Mention, SqlTable, TableDatabase, terms_of
from termchat.tables.grammar import query_grammar
from termchat.tables.grids import has_long_table, is_table
from termchat.tables.queries import (
    asks_to_compute,
    check_repeat,
    check_shape,
    check_types,
    is_fragment,
    named_columns,
    query_in,
    source_text,
    with_dates_in_order,
    with_earlier_conditions,
    with_every_group,
    with_joins,
)
from termchat.tables.series import as_written, doubts, with_whole_series

_NO_QUERY_AT_ALL = "The model wrote no query that runs. Ask again with the columns' names."
_NO_QUERY = f"{_NO_QUERY_AT_ALL} This reply is from the text, so its figures are not computed."
_TRIES = 3
_FOLLOW_UP_WORDS = 6
_LONGEST_QUERY = 300
_EARLIER_QUERIES = 2
_USUAL_RESULT = 1500
_AROUND_A_RESULT = 60


def wants_query(document: DocumentPart) -> bool:
    """Tell whether a document has a table that is to be queried. Use a thread."""
    if document.read == "auto":
        return has_long_table(sections_of(document))
    return document.read == "query" and any(map(is_table, sections_of(document)))


@dataclass(frozen=True)
class QueryOutcome:
    """What came of asking the tables. By default, no query was called for."""

    tried: bool = False
    readings: tuple[ReadingPart, ...] = ()
    found: bool = False
    """Whether any row matched."""
    covered: frozenset[str] = frozenset()
    """The ids of the documents that need no other reading."""
    doubts: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[str]:
        return [_NO_QUERY] if self.tried and not self.readings else list(self.doubts)


async def read_by_query(
    documents: Sequence[DocumentPart],
    prompt: Prompt,
    sizer: DocumentSizer,
    scope: Callable[[], Awaitable[Scope]],
    on_progress: OnProgress,
) -> QueryOutcome:
    """Query the tables among some documents, if the question may be about them."""
    question = prompt.messages[-1]
    documents = [each for each in documents if each.read in ("auto", "query")]
    insisting = any(each.read == "query" and not each.taken_up for each in question.documents)
    if not await in_thread(lambda: any(map(wants_query, documents))):
        if insisting:
            problem = "No table is attached, so there is nothing to query."
            raise TermchatError("attachment", f"{problem} Attach a CSV file or a spreadsheet.")
        return await _query_short_tables(documents, prompt, sizer, scope, on_progress)
    pure = await in_thread(lambda: [d for d in documents if all(map(is_table, sections_of(d)))])
    reader = await _TableReader.load(documents, prompt, await scope(), sizer, on_progress)
    only_tables = len(pure) == len({each.id for each in (*prompt.documents, *question.documents)})
    if not (insisting or reader.is_subject):
        if not only_tables:
            return QueryOutcome()
        # A review needs the words themselves, and so does a summary where they fit.
        summary = reader.scope == "summary" and await sizer.total(pure) > sizer.room_for_whole
        if reader.scope in ABOUT_ALL and not summary:
            return QueryOutcome()
    outcome = await reader.answer(sizer.room if only_tables else sizer.room // 2, on_progress)
    if insisting and outcome.tried and not outcome.readings:
        raise TermchatError("attachment", _NO_QUERY_AT_ALL)
    return replace(outcome, covered=frozenset(each.id for each in pure if outcome.found))


async def _query_short_tables(
    documents: Sequence[DocumentPart],
    prompt: Prompt,
    sizer: DocumentSizer,
    scope: Callable[[], Awaitable[Scope]],
    on_progress: OnProgress,
) -> QueryOutcome:
    """A short table goes whole, but a small model cannot add up even a few rows of it."""
    files = (each for each in documents if not each.files)
    tables = await in_thread(lambda: [d for d in files if any(map(is_table, sections_of(d)))])
    if not tables or await scope() != "place":
        return QueryOutcome()
    reader = await _TableReader.load(tables, prompt, "place", sizer, on_progress)
    if not (
        reader.has_numbers and (reader.is_subject or asks_to_compute(prompt.messages[-1].text))
    ):
        return QueryOutcome()
    try:
        outcome = await reader.answer(sizer.room // 4, on_progress)
    except TermchatError as error:  # an ambiguous column, whose cells the model can still read
        if error.kind != "attachment":
            raise
        return QueryOutcome(doubts=(error.message,))
    return outcome if outcome.found else replace(outcome, readings=())


@dataclass(frozen=True)
class _TableReader:
    """The tables of some documents, and the question that is asked of them."""

    _prompt: Prompt
    scope: Scope
    _sources: Sequence[tuple[DocumentPart, Section]]
    _database: TableDatabase
    _mentions: Sequence[Mention]
    _sizer: DocumentSizer

    @classmethod
    async def load(
        cls,
        documents: Sequence[DocumentPart],
        prompt: Prompt,
        scope: Scope,
        sizer: DocumentSizer,
        on_progress: OnProgress,
    ) -> Self:
        stated = stated_conventions(each.text for each in prompt.messages if each.role == "user")
        question = prompt.messages[-1].text
        progress = partial(WorkProgress, "tables", "loading tables")

        sources = await in_thread(
            lambda: [(d, each) for d in documents for each in sections_of(d) if is_table(each)]
        )
        wanted = ([section for _, section in sources], stated, prompt.owner)
        with Reporter[float](lambda done: on_progress(progress(done))) as report:
            database = await in_thread(sizer.model.retrieval.database, *wanted, report)
        mentions = await in_thread(database.mentions, question)
        return cls(prompt, scope, sources, database, mentions, sizer)

    @property
    def has_numbers(self) -> bool:
        columns = (column for table in self._database.tables for column in table.columns)
        return any(column.type in ("INTEGER", "REAL") for column in columns)

    @property
    def is_subject(self) -> bool:
        """Whether the question names something in the tables, or briefly follows a query."""
        *earlier, question = self._prompt.messages
        named = (
            briefing.relevance(t, question.text, self._mentions) for t in self._database.tables
        )
        brief = len(question.text.split()) <= _FOLLOW_UP_WORDS and self.scope not in ABOUT_ALL
        return any(named) or (brief and any(map(_query_of, earlier[-2:])))

    async def answer(self, room: int, on_progress: OnProgress) -> QueryOutcome:
        """Give a result of at most `room` tokens. A query that fails gets another try."""
        question = self._prompt.messages[-1].text
        if not (tables := briefing.likeliest(self._current(), question, self._mentions)):
            return QueryOutcome()
        if self.scope == "summary":
            with suppress(QueryError):
                return await self._run(briefing.overview(max(tables, key=lambda t: t.rows)), room)
        on_progress(WorkProgress("tables", "writing a query", 1))
        messages = [*self._earlier(), briefing.request(question, tables, self._mentions)]
        last = self._last_query()
        continued = last if is_fragment(question, self._database.tables) else ""
        for _ in range(_TRIES):
            if (reply := await self._ask(messages, tables)) is None:
                break
            try:
                query = with_every_group(with_joins(query_in(reply), tables), question)
                query = with_dates_in_order(query, question, tables)
                check_repeat(query, last, question, tables)
                return await self._run(with_earlier_conditions(query, continued, tables), room)
            except QueryError as error:
                messages += [reply, f"That query failed: {error}. Write another."]
        return QueryOutcome(tried=True)

    def _current(self) -> list[SqlTable]:
        """Leave out an earlier table with the columns of the question's own, unless it is named."""
        question, tables = self._prompt.messages[-1], self._database.tables
        brought = [each for each in question.documents if not each.taken_up]
        own = [table for table in tables if self._sources[table.section][0] in brought]
        shapes = [[column.name for column in table.columns] for table in own]
        return [
            table
            for table in tables
            if table in own
            or [column.name for column in table.columns] not in shapes
            or set(terms_of(table.name)) <= set(terms_of(question.text))
        ]

    def _earlier(self) -> list[str]:
        """List the last questions with their queries, from which a follow-up takes its subject."""
        *earlier, question = self._prompt.messages
        pairs = [(each.text, f"{query};") for each in earlier if (query := _query_of(each))]
        return [
            t for pair in pairs[-_EARLIER_QUERIES:] for t in pair if not question.brings_documents
        ]

    def _last_query(self) -> str:
        """Return the query of the question before, unless this one brings its own documents."""
        *earlier, question = self._prompt.messages
        queries = () if question.brings_documents else map(_query_of, earlier[-2:])
        return next(filter(None, queries), "")

    async def _ask(self, texts: Sequence[str], tables: Sequence[SqlTable]) -> str | None:
        """Return the model's reply, or None if the columns alone overflow its context."""
        turns = (Message.of("assistant" if n % 2 else "user", t) for n, t in enumerate(texts))
        prompt = Prompt(tuple(turns), briefing.instructions(tables), think=False, whole=True)
        grammar = "" if "grammar" in self._sizer.info.unsupported else query_grammar(tables)
        sampling = Sampling(temperature=0, max_tokens=_LONGEST_QUERY, grammar=grammar)
        try:
            return await complete(self._sizer.model, prompt, sampling)
        except TermchatError as error:
            if error.kind != "context":
                raise
        return None

    async def _run(self, query: str, room: int) -> QueryOutcome:
        tables, question = self._database.tables, self._prompt.messages[-1].text
        query = with_whole_series(query, question, self._current())
        check_types(query, tables)
        self._refuse_ambiguous(query)
        with Reporter[None](lambda _: None) as report:
            result = await in_thread(self._database.run, query, report.check)
        check_shape(question, result)
        read = [t for t in tables if t.name in {name for name, _ in result.columns_read}]
        documents, sections = zip(*(self._sources[table.section] for table in read), strict=True)
        name = ", ".join(dict.fromkeys(section.name for section in sections))
        where = (sections[0].where if len(sections) == 1 else "") or "query"
        passage = Passage(name, where, await self._fitted(query, result, room))
        rows = sum(table.rows for table in read)
        reading = reading_of(documents, "query", (passage,), (), rows, rows)
        found = tuple(dict.fromkeys(doubts(read, question, self._current())))
        return QueryOutcome(True, (reading,), not result.is_empty, doubts=found)

    async def _fitted(self, query: str, result: QueryResult, room: int) -> str:
        """Write as many rows of a result as there is room for."""
        rows, room = min(result.count, MAX_ROWS), min(room - _AROUND_A_RESULT, _USUAL_RESULT)
        while True:
            text = source_text(query, result, self._database.tables, rows)
            if (tokens := sum(await self._sizer.texts([text]))) <= room or rows <= 1:
                return text
            rows = max(1, rows * room // tokens)

    def _refuse_ambiguous(self, query: str) -> None:
        for table, column in named_columns(query, self._database.tables):
            if column.ambiguity:
                section = self._sources[table.section][1]
                place = Passage(section.name, section.where, "").label
                problem = f'The column "{column.heading}" of {place} is ambiguous:'
                raise TermchatError("attachment", f"{problem} {column.ambiguity}")


def _query_of(message: Message) -> str:
    given = message.readings if message.role == "user" else ()
    return as_written(next((each.query for each in given if each.query), ""))
