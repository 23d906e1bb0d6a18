"""The embedding model that documents are searched with."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from termchat.core import protocol as p
from termchat.core.loading import LocalModel, ModelSpec
from termchat.core.text import valid_unicode
from termchat.runtime.client import EngineClient
from termchat.runtime.models.resolver import ModelResolver
from termchat.system.cache import digest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_LONGEST_TEXT = 2000
_TASK = "Given a web search query, retrieve relevant passages that answer the query"
# What these families were trained to see before a query, and before a passage. No GGUF says so.
_PREFIXES = {
    r"qwen3.embedding|e5.*instruct": (f"Instruct: {_TASK}\nQuery: ", ""),
    r"\be5\b": ("query: ", "passage: "),
    r"nomic.embed.text": ("search_query: ", "search_document: "),
    r"embedding.?gemma": ("task: search result | query: ", "title: none | text: "),
    r"arctic.embed(?:2|.*v2)": ("query: ", ""),
    r"arctic.embed|mxbai.embed.large|bge.(?:small|base|large)(?!.zh)": (
        "Represent this sentence for searching relevant passages: ",
        "",
    ),
}


class Embedder:
    """Turns queries and passages into vectors. Its model is loaded when it is first needed."""

    def __init__(self, spec: ModelSpec, client: EngineClient) -> None:
        from termchat.engine.model_key import model_key

        self._spec, self._client, self.name = spec, client, spec.name
        known = (pair for family, pair in _PREFIXES.items() if re.search(family, self.name, re.I))
        self._query_prefix, self._passage_prefix = next(known, ("", ""))
        self.key = digest(model_key(spec), self._passage_prefix)
        """Changes whenever the vectors of passages would."""

    async def embed(self, texts: Sequence[str], *, query: bool) -> "NDArray[np.float32]":
        """Return a row of length 1 for each text, of which a long one counts only by its start.

        A query is embedded at once. Passages wait while the engine has any other work.
        """
        import numpy as np

        if not texts:
            return np.empty((0, 0), np.float32)
        prefix = self._query_prefix if query else self._passage_prefix
        # Most servers refuse an empty text.
        inputs = (prefix + (valid_unicode(text[:_LONGEST_TEXT]).strip() or ".") for text in texts)
        request = self._client.request(p.Embed, self._spec, tuple(inputs), background=not query)
        return np.array((await request.result(p.Embedded)).vectors, np.float32)

    def begin_loading(self) -> None:
        """Load a local model while the caller does other work. `embed` will tell of any fault."""
        if isinstance(self._spec, LocalModel):
            self._client.request(p.Embed, self._spec, ())

    def unload(self) -> None:
        """Free its memory. What it is embedding fails, and the next `embed` loads it again."""
        if not self._client.closed:
            self._client.submit(p.Unload(0, self._spec))


def find_embedder(resolver: ModelResolver, client: EngineClient) -> Embedder | None:
    """Return the config's embedder, else the recommended one if it is installed."""
    spec = resolver.embedder()
    return Embedder(spec, client) if spec else None
