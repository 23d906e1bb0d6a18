"""Embeds the passages that have no vector yet."""

import asyncio
import time
from collections.abc import Sequence

from termchat.retrieval.corpus import Corpus
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.models.embedder import Embedder
from termchat.runtime.models.speed import rough_duration
from termchat.runtime.tasks import in_thread

_AT_A_TIME = 8
_LONGEST_ESTIMATE_UNSHOWN_S = 20


class EmbeddingJob:
    """Embeds some passages in their order. Each few are saved at once, so a kill loses little."""

    def __init__(self, embedder: Embedder, corpus: Corpus, passages: Sequence[int]) -> None:
        """`passages` are those that lack a vector."""
        self._embedder, self._corpus, self._passages = embedder, corpus, passages
        self._left = len(passages)
        self._durations: list[float] = []

    @property
    def done(self) -> Sequence[int]:
        return self._passages[: len(self._passages) - self._left]

    @property
    def seconds_left(self) -> float | None:
        """Estimate the rest from a quick batch, since a slow one has given way to a reply."""
        durations = sorted(self._durations[-9:])
        return durations[len(durations) // 3] * self._left / _AT_A_TIME if durations else None

    @property
    def progress(self) -> WorkProgress:
        seconds = self.seconds_left or 0
        wait = f"about {rough_duration(seconds)} left" * (seconds > _LONGEST_ESTIMATE_UNSHOWN_S)
        return WorkProgress(
            "embed", "indexing by meaning", 1 - self._left / len(self._corpus), wait
        )

    async def run(self, turn: asyncio.Lock, on_progress: OnProgress) -> None:
        """Jobs that take `turn` by turns never embed one passage twice."""
        corpus, key = self._corpus, self._embedder.key
        for first in range(0, len(self._passages), _AT_A_TIME):
            on_progress(self.progress)
            some = self._passages[first : first + _AT_A_TIME]
            async with turn:
                if lacking := await in_thread(corpus.unembedded, key, some):
                    started, texts = time.monotonic(), [corpus.extent(n).text for n in lacking]
                    vectors = await self._embedder.embed(texts, query=False)
                    await in_thread(corpus.add_vectors, key, lacking, vectors)
                    self._durations.append(time.monotonic() - started)
            self._left -= len(some)
