"""Searches one conversation's documents, by meaning as far as that is ready, and by words."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.retrieval.contents import Scores
from termchat.retrieval.corpus import Corpus
from termchat.retrieval.database import IndexLostError
from termchat.retrieval.question import EXAMPLES, Scope, scope_by_meaning, scope_by_words
from termchat.retrieval.ranking import Ranked, likeliest_first, rank_by_meaning, rank_by_words
from termchat.retrieval.relevance import PROBES, fits_by_meaning
from termchat.retrieval.word_search import WordScores, leans_on_earlier, word_scores
from termchat.runtime.events import Noticed, OnProgress, Progressed, WorkProgress
from termchat.runtime.models.embedder import Embedder, find_embedder
from termchat.runtime.runtime import Runtime
from termchat.runtime.search.embedding import EmbeddingJob
from termchat.runtime.tasks import Reporter, TaskSlot, in_thread
from termchat.system.cache import digest

BRIEF_WAIT_S, LONGEST_WAIT_S = 3, 10
"""A question waits for the first passages to be embedded, and for all only if that is soon done."""
EMBEDDER_STAYS_S = 20
"""Loading it takes a second, which the next chat would otherwise wait for."""
_EARLIER, _EARLIER_IF_LEANT_ON = 0.3, 0.5
"""The weight of the messages before a question. More would hinder a change of subject."""
_WORDS_ONLY = "The search goes by words alone, so it finds only what is worded as you ask."


@dataclass(frozen=True)
class SearchResult:
    corpus: Corpus
    hits: Sequence[Ranked]
    """The passages that fit the question, best first."""
    by_meaning: bool = False
    warnings: tuple[str, ...] = ()


class Searcher:
    def __init__(
        self,
        runtime: Runtime,
        emit: Callable[[Noticed | Progressed], object],
        *,
        stopped: bool = False,
    ) -> None:
        """One that is `stopped` embeds only while a question waits."""
        self._runtime, self._emit = runtime, emit
        self._background = TaskSlot(runtime.tasks)
        self._progress: WorkProgress | None = None
        self._embedder: Embedder | None = None
        self._fixed: dict[str, Scores] = {}
        self._stopped = stopped

    @property
    def progress(self) -> WorkProgress | None:
        """How far the work in the background has come. None if there is none."""
        return self._progress if self._background.running else None

    async def embedder(self) -> Embedder | None:
        runtime = self._runtime
        self._embedder = self._embedder or await in_thread(
            find_embedder, runtime.resolver, runtime.client
        )
        runtime.embedder_users.add(self)
        return self._embedder

    async def can_embed(self) -> bool:
        with suppress(TermchatError):  # a search will tell of it
            return await self.embedder() is not None
        return False

    async def expect_search(self) -> None:
        """Have the embedder load meanwhile, if this is the conversation's first need of it."""
        with suppress(TermchatError):  # the search will tell of it
            if not self._embedder and (embedder := await self.embedder()):
                embedder.begin_loading()

    async def scope(self, question: str) -> Scope:
        """Tell whether a question is about all of its documents, or about a place in them."""
        if (scope := scope_by_words(question)) == "place":
            with suppress(TermchatError):  # the search will tell of it
                if embedder := await self.embedder():
                    examples = await self._fixed_vectors(embedder, EXAMPLES)
                    (asked,) = await embedder.embed([question], query=True)
                    return scope_by_meaning(asked, examples)
        return scope

    async def search(
        self, documents: Sequence[DocumentPart], question: str, earlier: str, show: OnProgress
    ) -> SearchResult:
        """`earlier` is text from the conversation, which helps to rank for a follow-up."""
        self._background.cancel()
        with suppress(IndexLostError):  # after which a new index has taken its place
            return await self._search(documents, question, earlier, show)
        return await self._search(documents, question, earlier, show)

    def prepare(self, documents: Sequence[DocumentPart]) -> asyncio.Task[None]:
        """Begin to index some documents in the background, ahead of the first question."""
        self._stopped = False
        return self._background.start(self._prepare(documents))

    async def index(self, documents: Sequence[DocumentPart], show: OnProgress) -> int:
        """Index some documents to the end, at the user's request, and count their passages."""
        corpus = await self._corpus(documents, show, requested=True)
        if job := await self._job(corpus):
            await job.run(self._runtime.embedding_turn, show)
        return len(corpus)

    def stop(self) -> None:
        """End the work in the background. From now on, only a question's own wait embeds."""
        self._stopped = True
        self._background.cancel()

    async def close(self) -> None:
        """End the work in the background. The embedder is freed unless a chat soon uses it."""
        await self._background.end()
        users, embedder = self._runtime.embedder_users, self._embedder
        users.discard(self)
        if embedder:
            if earlier := self._runtime.embedder_expiry:
                earlier.cancel()
            self._runtime.embedder_expiry = asyncio.get_running_loop().call_later(
                EMBEDDER_STAYS_S, lambda: None if users else embedder.unload()
            )

    async def _search(
        self, documents: Sequence[DocumentPart], question: str, earlier: str, show: OnProgress
    ) -> SearchResult:
        if not len(corpus := await self._corpus(documents, show)):
            return SearchResult(corpus, [])
        try:
            if embedder := await self.embedder():
                return await self._by_meaning(embedder, corpus, question, earlier, show)
        except IndexLostError:
            raise
        except TermchatError as error:
            warning = f"{error.message} {_WORDS_ONLY}"
            return _by_words(corpus, await _word_scores(corpus, question, earlier), warning)
        warning = f"{_WORDS_ONLY} {self._way_to_an_embedder()}"
        found = _by_words(corpus, await _word_scores(corpus, question, earlier), warning)
        # The app has said so on attaching, and a notice would cover each answer.
        return replace(found, warnings=()) if self._runtime.interactive and found.hits else found

    async def _corpus(
        self, documents: Sequence[DocumentPart], show: OnProgress, *, requested: bool = False
    ) -> Corpus:
        index, progress = self._runtime.workspace.index, partial(WorkProgress, "index", "indexing")
        with Reporter[float](lambda done: show(progress(done))) as report:
            return await in_thread(lambda: index.corpus(documents, report, requested=requested))

    async def _by_meaning(
        self, embedder: Embedder, corpus: Corpus, question: str, earlier: str, show: OnProgress
    ) -> SearchResult:
        """Compare the question with every passage that has a vector after a brief wait."""
        leans = leans_on_earlier(question)
        words = await _word_scores(corpus, question, earlier * leans)
        probes = await self._fixed_vectors(embedder, PROBES)
        queries = await embedder.embed([question, *filter(None, [earlier])], query=True)
        compare = partial(corpus.cosines, embedder.key, queries)
        cosines = await in_thread(compare, np.arange(len(corpus)))
        if len(lacking := np.flatnonzero(np.isnan(cosines[:, 0]))):
            order = np.array(likeliest_first(corpus, words.scores))
            job = EmbeddingJob(embedder, corpus, order[np.isin(order, lacking)].tolist())
            await self._wait_briefly(job, show)
            done = np.array(job.done, np.int64)
            cosines[done] = await in_thread(compare, done)
        share = float(np.mean(~np.isnan(cosines[:, 0])))
        warnings = () if share == 1 else (self._lack(share),)
        if not share:
            return _by_words(corpus, words, *warnings)
        nearest = float(np.nanmax(cosines if leans else cosines[:, 0]))
        if not fits_by_meaning(nearest, probes, words.coverage):
            return SearchResult(corpus, [], True, warnings)
        weight = _EARLIER_IF_LEANT_ON if leans else _EARLIER
        blended = cosines[:, 0] + weight * cosines[:, 1:].sum(axis=1)
        hits = await in_thread(rank_by_meaning, corpus, words.scores, blended)
        return SearchResult(corpus, hits, True, warnings)

    async def _wait_briefly(self, job: EmbeddingJob, show: OnProgress) -> None:
        task, loop = self._background.start(self._embed(job)), asyncio.get_running_loop()
        started = loop.time()
        try:
            while not task.done():
                waited = loop.time() - started
                left = job.seconds_left
                if waited > BRIEF_WAIT_S if left is None else waited + left > LONGEST_WAIT_S:
                    break
                show(job.progress)
                await asyncio.wait([task], timeout=0.1)
        finally:
            if self._stopped:
                task.cancel()

    async def _prepare(self, documents: Sequence[DocumentPart]) -> None:
        with suppress(TermchatError):  # the first question will tell of it
            if job := await self._job(await self._corpus(documents, self._show)):
                await self._embed(job)

    async def _job(self, corpus: Corpus) -> EmbeddingJob | None:
        if not (embedder := await self.embedder()):
            return None
        lacking = await in_thread(lambda: corpus.unembedded(embedder.key, likeliest_first(corpus)))
        return EmbeddingJob(embedder, corpus, lacking)

    async def _embed(self, job: EmbeddingJob) -> None:
        try:
            await job.run(self._runtime.embedding_turn, self._show)
        except TermchatError as error:
            self._emit(Noticed(f"Indexing by meaning has stopped. {error.message}", "warning"))

    async def _fixed_vectors(self, embedder: Embedder, texts: Sequence[str]) -> Scores:
        """Embed some of termchat's own texts, which the cache may keep even for an unsaved chat."""
        cache, key = self._runtime.workspace.cache, digest(embedder.key, texts)
        if key not in self._fixed:
            if (data := await in_thread(cache.read, key)) is None:
                data = (await embedder.embed(texts, query=True)).data
                await in_thread(cache.write, key, "models", [data])
            self._fixed[key] = np.frombuffer(data, np.float32).reshape(len(texts), -1)
        return self._fixed[key]

    def _show(self, work: WorkProgress) -> None:
        self._progress = work
        self._emit(Progressed())

    def _way_to_an_embedder(self) -> str:
        how = (
            "/embedder fetches" if self._runtime.interactive else "termchat pull --embedder fetches"
        )
        return f"{how} a model that searches by meaning."

    def _lack(self, share: float) -> str:
        going_on = self._runtime.interactive and not self._stopped
        rest = "Indexing goes on." if going_on else "termchat index PATH indexes the rest."
        return f"Only {int(share * 100)}% was searched by meaning, and the rest by words. {rest}"


async def _word_scores(corpus: Corpus, question: str, earlier: str) -> WordScores:
    with Reporter[None](lambda _: None) as report:
        return await in_thread(word_scores, corpus, question, earlier, report.check)


def _by_words(corpus: Corpus, words: WordScores, warning: str) -> SearchResult:
    hits = rank_by_words(corpus, words.scores) if words.coverage else []
    return SearchResult(corpus, hits, warnings=(warning,))
