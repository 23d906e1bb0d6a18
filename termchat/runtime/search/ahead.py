"""Indexes a file or a folder at the user's request, ahead of any question."""

from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import counted, valid_unicode
from termchat.media.attachments import as_text, load_path, origin_of
from termchat.media.folders import describe_paths
from termchat.media.sections import left_out_of
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.runtime import Runtime
from termchat.runtime.search.searcher import Searcher
from termchat.runtime.tasks import Reporter, in_thread


async def index_ahead(runtime: Runtime, path: Path, show: OnProgress) -> list[str]:
    """Index all of it, and keep that until the user removes it. Return what there is to tell."""
    index, searcher = runtime.workspace.index, Searcher(runtime, runtime.observer)
    embedder = await searcher.embedder()
    cache = index.text_cache(saved=True, requested=valid_unicode(origin_of(path.expanduser())))
    with Reporter[float](lambda done: show(WorkProgress("attach", "reading", done))) as report:
        loaded, *_ = await in_thread(lambda: load_path(path, cache=cache, on_progress=report))
    if not isinstance(loaded, DocumentPart):
        raise TermchatError("attachment", f"{path} has only pictures, and no text to index.")
    # Web pages that are long enough to be searched go as their readable text.
    document = await in_thread(lambda: as_text(loaded))
    passages = await searcher.index([document], show)
    await in_thread(index.sweep)
    if not index.lasts:
        problem = f"The index cannot be kept in {runtime.workspace.folders.cache}."
        raise TermchatError("disk", f"{problem} Check that folder, and the config's cache_limit.")
    size = f"{counted(document.files or 1, 'file')}, {counted(passages, 'passage')}"
    way = "by meaning and by words" if embedder else "by words alone"
    reports = [f"{document.name}: {size}, indexed {way}."]
    if left_out := await in_thread(left_out_of, document):
        reports.append(f"Left out: {describe_paths(left_out)}.")
    return reports + ["termchat pull --embedder fetches a model that searches by meaning."] * (
        not embedder
    )
