"""Lists, searches, edits, trashes and restores the saved conversations."""

import os
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import chain, count
from pathlib import Path, PurePath

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.text import did_you_mean, one_line
from termchat.media.files import is_file
from termchat.media.paths import typed_path
from termchat.store.changes.removal import forget_changes
from termchat.store.library.index import Index, load_summary, session_paths
from termchat.store.library.purging import TRASH, forget_prompts, purge, remove_unused
from termchat.store.library.search import ChatSearch, Hit
from termchat.store.library.summary import Summary
from termchat.store.locking import locked
from termchat.store.sessions import attachments
from termchat.store.sessions.file import ChangedOnDiskError, SessionFile
from termchat.store.sessions.labels import typed_title
from termchat.system.cache import UNSAVED, Cache, owner_of
from termchat.system.files import remove
from termchat.system.folders import Folders

_SLUG_LENGTH = 32
_LISTED_CHOICES = 5
_EDIT_TRIES = 5
_TRASH_NUMBER = re.compile(r"~\d+$")


class SessionLibrary:
    """The folder of saved conversations, with its trash.

    A reference to a conversation is a path, an id, or an unambiguous part of an id or a title.
    """

    def __init__(self, folders: Folders, cache: Cache) -> None:
        self.folder = folders.sessions
        self._folders, self._cache = folders, cache
        self._trash = self.folder / TRASH
        self._index = Index(self.folder, cache)
        self._released: set[str] = set()

    def new_file(self, title: str, day: date | None = None) -> SessionFile:
        """Name a file that does not exist yet. Its random end keeps two termchats from one name."""
        letters = unicodedata.normalize("NFKD", title[:200].casefold()).encode("ascii", "ignore")
        slug = "-".join(re.findall("[a-z0-9]+", letters.decode().replace("'", "")))
        if len(slug) > _SLUG_LENGTH:
            slug = slug[: _SLUG_LENGTH + 1].rsplit("-", 1)[0]
        while True:
            parts = (str(day or date.today()), slug, secrets.token_hex(2))
            name = "-".join(filter(None, parts)) + ".toml"
            if not any(os.path.lexists(folder / name) for folder in (self.folder, self._trash)):
                return SessionFile(self.folder / name)

    def recent(self) -> Iterator[Summary]:
        """Yield the summaries, newest first. The first come quickly even if nothing is cached."""
        return self._index.recent()

    def listed(self, tag: str = "") -> Iterator[Summary]:
        """Yield the pinned, then the rest, each newest first. `tag` keeps those that have it."""
        return (s for s in self._index.recent(pinned_first=True) if not tag or tag in s.tags)

    def tags(self) -> list[tuple[str, int]]:
        """List each tag with its number of conversations, the commonest first."""
        counts = Counter(tag for summary in self.recent() for tag in summary.tags)
        return sorted(counts.items(), key=lambda item: (-item[1], item[0]))

    def summaries(self) -> list[Summary]:
        return sorted(self.recent(), key=lambda s: s.updated, reverse=True)

    def latest(self) -> Path | None:
        """Return the newest file even if it is broken, so that no older one is resumed unawares."""
        return next((summary.path for summary in self.recent()), None)

    def find(self, reference: str | Path) -> Path:
        path = self._named(reference, self.folder)
        return path or _choose(str(reference), self.summaries(), "termchat sessions")

    def owned_by(self, owner: str) -> Path | None:
        """Find the conversation whose cache entries and records have this tag."""
        return next((path for path in session_paths(self.folder) if owner_of(path) == owner), None)

    def search(
        self,
        text: str,
        tag: str = "",
        wanted: Callable[[], bool] = lambda: True,
        searcher: ChatSearch | None = None,
        *,
        phrase: bool = False,
    ) -> Iterator[Hit]:
        """Search for as long as it is `wanted`. Among equal hits, the newest comes first.

        A `searcher` that has served before need not read the files again.
        """
        tagged = (summary.path for summary in self.recent() if tag in summary.tags)
        paths = tagged if tag else session_paths(self.folder)
        searcher = searcher or ChatSearch()
        yield from searcher.hits(paths, text, wanted, self._index.recency, phrase=phrase)

    def rename(self, path: Path, title: str) -> None:
        """Change the title. The id stays, and with it the conversation's cache and draft."""
        title = typed_title(title)
        self.edit(path, lambda conversation: setattr(conversation, "title", title))

    def edit(self, path: Path, change: Callable[[Conversation], object]) -> None:
        """Apply `change` to what is on disk now, so that another writer's changes stay."""
        file = SessionFile(path)
        for _ in range(_EDIT_TRIES):
            conversation = file.read()
            change(conversation)
            with suppress(ChangedOnDiskError):
                file.write(conversation)
                return
        raise ChangedOnDiskError(path)

    def trash(self, path: Path) -> Path:
        """Move a conversation to the trash. Return its place there, which `restore` accepts."""
        self._check_in_library(path, self.folder)
        return self._move(path, self._trash)

    def trashed(self) -> list[Summary]:
        summaries = map(load_summary, session_paths(self._trash))
        return sorted(summaries, key=lambda summary: summary.updated, reverse=True)

    def restore(self, reference: str | Path) -> Path:
        """Bring a conversation back, under its old id unless that has been taken."""
        path = self._named(reference, self._trash)
        if path is None or not _is_in(path, self._trash):
            name = reference.stem if isinstance(reference, Path) else reference
            path = _choose(name, self.trashed(), "termchat sessions --trash")
        return self._move(path, self.folder)

    def purge(self, reference: str | Path) -> Path:
        """Delete a conversation for good, trashed or not. Return the path that it had."""
        path = self._named(reference, self._trash) or self._named(reference, self.folder)
        if path is None:
            everything = self.summaries() + self.trashed()
            path = _choose(str(reference), everything, "termchat sessions [--trash]")
        self._check_in_library(path, self.folder, self._trash)
        home = self.folder / _original_name(path) if _is_in(path, self._trash) else path
        forget_changes(self._folders, owner_of(home))
        cache = Cache(self._folders.cache)  # also if this run uses none
        cache.forget(owner_of(home))
        cache.forget(UNSAVED)  # where earlier versions kept what a draft had read
        Index(self.folder, cache).forget()
        self._index.forget()
        purge(path, home, self._folders)
        self._sweep_index(unsaved=True)
        return path

    def discard(self, path: Path) -> None:
        """Remove a file that has no messages, with what was cached and recorded for it."""
        remove(path)
        if not self._cache.keep_unsaved:
            self._cache.forget(owner_of(path))
        forget_prompts(self._folders, owner_of(path), Conversation())

    def release(self, files: Iterable[Attachment]) -> None:
        """Note attachments that no draft or conversation may have any more, but undo may want."""
        self._released.update(PurePath(file.path).name for file in files)

    def remove_released(self) -> None:
        """Remove the stored copies of the released attachments that nothing uses."""
        stored = self.folder / attachments.FOLDER
        names = [name for name in self._released if is_file(stored / name)]
        if names and remove_unused(names, self._folders):
            self._sweep_index()

    def _sweep_index(self, *, unsaved: bool = False) -> None:
        """Erase the documents whose stored copies have gone from the index of documents."""
        cache = Cache(self._folders.cache)
        if cache.index_file and is_file(cache.index_file):
            from termchat.retrieval.index import DocumentIndex

            DocumentIndex(cache).sweep(unsaved=unsaved)

    def _named(self, reference: str | Path, folder: Path) -> Path | None:
        """Return the file of which a reference is the path or the whole id."""
        if isinstance(reference, Path):
            return reference.absolute() if os.path.lexists(reference) else None
        candidates = [folder / f"{reference}.toml"]
        if re.search(r"(?i)[/\\]|\.toml$", reference):
            candidates = [typed_path(reference, Path()), folder / reference]
        return next(map(Path.absolute, filter(is_file, candidates)), None)

    def _check_in_library(self, path: Path, *folders: Path) -> None:
        if path.suffix.lower() != ".toml" or not os.path.lexists(path):
            problem = f"{path} is not a saved conversation."
            raise TermchatError("session", f"{problem} List them with termchat sessions.")
        if not any(_is_in(path, folder) for folder in folders):
            problem = f"{path} is not in {self.folder}."
            raise TermchatError("session", f"{problem} Name its folder with --sessions.")

    def _move(self, path: Path, folder: Path) -> Path:
        first = folder / (_original_name(path) if folder == self.folder else path.name)
        with locked(self.folder / first.name):
            folder.mkdir(exist_ok=True)
            numbered = (first.with_stem(f"{first.stem}~{number}") for number in count(2))
            target = next(p for p in chain([first], numbered) if not os.path.lexists(p))
            return path.rename(target)


def _is_in(path: Path, folder: Path) -> bool:
    return os.path.realpath(path.parent) == os.path.realpath(folder)


def _original_name(path: Path) -> str:
    return _TRASH_NUMBER.sub("", path.stem) + path.suffix


def _choose(reference: str, summaries: list[Summary], command: str) -> Path:
    wanted, shown = reference.strip().casefold(), one_line(reference, 80)
    names = [(s, (s.id.casefold(), s.title.casefold())) for s in summaries] if wanted else []
    found = [s for s, both in names if wanted in both]
    found = found or [s for s, both in names if any(wanted in name for name in both)]
    if not found:
        hint = did_you_mean(reference, (one_line(s.title) for s in summaries))
        problem = f'No conversation matches "{shown}".{hint}'
        raise TermchatError("session", f"{problem} List them with {command}.")
    if len(found) > 1:
        ids = ", ".join(one_line(s.id) for s in found[:_LISTED_CHOICES])
        more = ", …" if len(found) > _LISTED_CHOICES else ""
        problem = f'"{shown}" matches {len(found):,} conversations: {ids}{more}.'
        raise TermchatError("session", f"{problem} Give more of the id.")
    return found[0].path
