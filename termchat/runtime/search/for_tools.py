"""Lets a tool, on its own thread, use the index and the search that questions use."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import CancelledError

from termchat.core.errors import StoppedError
from termchat.core.message import DocumentPart
from termchat.core.passages import Passage
from termchat.retrieval.ranking import Budget, passages_of, select
from termchat.runtime.runtime import Runtime
from termchat.runtime.search.searcher import Searcher
from termchat.tools.tool import CallContext

_FEW_PASSAGES = Budget.of(0, by_meaning=True)


def lend_search(context: CallContext, runtime: Runtime) -> None:
    """What a tool reads is no attachment, so none of it is added to the index on disk."""
    loop = asyncio.get_running_loop()
    searcher = Searcher(runtime, lambda _: None, stopped=True)

    def find_passages(document: DocumentPart, text: str) -> Sequence[Passage]:
        search = searcher.search([document], text, "", lambda _: None)
        outcome = asyncio.run_coroutine_threadsafe(search, loop)
        try:
            with context.calling(outcome.cancel):
                found = outcome.result()
        except CancelledError:
            raise StoppedError from None
        chosen = select(found.corpus, found.hits, [0] * len(found.hits), _FEW_PASSAGES)
        return passages_of(found.corpus, chosen)

    context.texts = runtime.workspace.index.text_cache(saved=False)
    context.find_passages = find_passages
