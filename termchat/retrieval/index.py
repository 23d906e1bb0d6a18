"""The one index of all documents: their text, their words, and the vectors of their passages."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, groupby
from pathlib import Path

from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.extraction import OnProgress
from termchat.media.file_texts import FileText, TextCache
from termchat.media.sections import files_of
from termchat.retrieval.contents import FileContent, Passages
from termchat.retrieval.corpus import Corpus, IndexedFile
from termchat.retrieval.database import Holder, HolderKind, IndexDatabase, IndexLostError
from termchat.system.cache import DEFAULT_LIMIT, Cache

_CHARACTERS_AT_A_TIME, _CHARACTERS_PER_REPORT = 2_000_000, 100_000
_File = tuple[int, Sequence[Section]]


class DocumentIndex:
    """Keeps what belongs to saved conversations in the cache folder. It is thread-safe.

    An unsaved conversation uses what is there, but adds only to a temporary database.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache, self._building = cache, threading.Lock()
        self._lasting, self._temporary = IndexDatabase(cache.index_file), IndexDatabase(None)

    @property
    def lasts(self) -> bool:
        """Whether it is on disk, which it is not without a cache or once that has failed."""
        return self._lasting.path is not None

    def text_cache(self, *, saved: bool, requested: str = "") -> TextCache:
        """A `requested` path holds each text as it comes, so that a stop loses none."""
        return _IndexedTexts(self._databases(saved), requested)

    @contextmanager
    def reading(self, *, saved: bool) -> Iterator[TextCache]:
        """Lend a text cache. If the block fails, what it read has no holder, and is erased."""
        cache = _IndexedTexts(self._databases(saved))
        try:
            yield cache
        except Exception:
            if saved and cache.has_kept:
                self.sweep()
            raise

    def hold(self, document: DocumentPart) -> None:
        """Keep the text that was read for a document for as long as its stored copy is there."""
        with suppress(IndexLostError):
            self._hold(document, self._databases(_is_saved(document))[0])

    def corpus(
        self, documents: Sequence[DocumentPart], progress: OnProgress, *, requested: bool = False
    ) -> Corpus:
        """Index the words of any new files. What is `requested` stays until the user removes it."""
        databases = self._databases(requested or all(map(_is_saved, documents)))
        files = [file for each in documents for file in self._hold(each, databases[0], requested)]
        with self._building:
            known: dict[int, tuple[IndexDatabase, Passages]] = {}
            for database in databases:
                found = database.passages([key for key, _ in files if key not in known])
                known |= {key: (database, passages) for key, passages in found.items()}
            if new := {key: sections for key, sections in files if key not in known}:
                _add(databases[0], list(new.values()), progress)
                found = databases[0].passages(list(new))
                known |= {key: (databases[0], passages) for key, passages in found.items()}
                self._trim(databases[0], spare=len(documents))
        if not all(key in known for key in new):
            raise IndexLostError("disk", "Another termchat has just emptied the index. Try again.")
        return Corpus([IndexedFile(sections, *known[key]) for key, sections in files], databases)

    def requested(self) -> list[Holder]:
        """List what the user has asked to have indexed."""
        holders = self._lasting.holders() if self._lasting.exists else []
        return [holder for holder in holders if holder.kind == "requested"]

    def sweep(self, *paths: str, unsaved: bool = False) -> None:
        """Erase what only some requested `paths` held, or stored copies that have gone.

        Where the user has asked for that, an index that cannot be changed is deleted instead.
        """
        file = self._lasting.path
        try:
            if self._lasting.exists:
                self._lasting.release(
                    holder.path
                    for holder in self._lasting.holders()
                    if holder.path in paths
                    or (holder.kind == "unsaved" and unsaved)
                    or _gone(holder)
                )
        except IndexLostError:
            if paths or unsaved:
                IndexDatabase(file).discard()

    def _databases(self, saved: bool) -> list[IndexDatabase]:
        """List the one to write to, and then any other to look in."""
        if saved or self._cache.keep_unsaved:
            return [self._lasting]
        return [self._temporary, *[self._lasting] * self._lasting.exists]

    def _hold(
        self, document: DocumentPart, database: IndexDatabase, requested: bool = False
    ) -> list[_File]:
        files: list[_File] = [(FileContent.of(each).key, each) for _, each in files_of(document)]
        holder: tuple[str, HolderKind] = (document.id, "unsaved")
        if requested:
            holder = (document.origin, "requested")
        elif isinstance(document.source, Path):
            holder = (str(document.source), "copy")
        database.hold(*holder, [key for key, _ in files])
        return files

    def _trim(self, database: IndexDatabase, spare: int) -> None:
        """Keep to half of the cache's limit, by releasing the least recently used holders."""
        if gone := [holder.path for holder in database.holders() if _gone(holder)]:
            database.release(gone)  # such as the copies in a folder that was deleted by hand
        for holder in database.holders()[:-spare]:
            if database.size() <= (self._cache.limit or DEFAULT_LIMIT) // 2:
                return
            if holder.kind != "requested":
                database.release([holder.path])


class _IndexedTexts(TextCache):
    def __init__(self, databases: Sequence[IndexDatabase], requested: str = "") -> None:
        self._databases, self._requested, self.has_kept = databases, requested, False

    def texts(self, stamps: Sequence[str], /) -> dict[str, FileText]:
        with suppress(IndexLostError):
            return {key: text for d in self._databases for key, text in d.texts(stamps).items()}
        return {}

    def keep_texts(self, texts: Mapping[str, FileText], /) -> None:
        with suppress(IndexLostError):
            if texts:
                self.has_kept = True
                self._databases[0].keep_texts(texts, self._requested)


def _gone(holder: Holder) -> bool:
    return holder.kind == "copy" and not os.path.lexists(holder.path)


def _is_saved(document: DocumentPart) -> bool:
    return isinstance(document.source, Path)


def _add(database: IndexDatabase, files: Sequence[Sequence[Section]], progress: OnProgress) -> None:
    """Add some files at a time, so that a kill loses little and other work gets its turn."""
    sizes = [sum(len(section.text) for section in sections) for sections in files]
    total, done = sum(sizes), 0

    def advance(characters: int) -> None:
        nonlocal done
        if (done := done + characters) % _CHARACTERS_PER_REPORT < characters:
            progress(done / total)

    progress(0)
    batches = groupby(
        zip(accumulate(sizes), files, strict=True), lambda f: f[0] // _CHARACTERS_AT_A_TIME
    )
    for _, batch in batches:
        database.add([FileContent.of(sections) for _, sections in batch], advance)
