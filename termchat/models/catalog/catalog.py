"""The models on this machine, each listed once and findable by name."""

# ruff: noqa: PTH100, PTH110, PTH111, PTH113
# Unlike pathlib, os.path raises nothing for a name that is too long, or an unknown `~user`.

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import abspath, exists, expanduser, isfile, realpath
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.models.catalog.installation import InstallTarget, remove_files
from termchat.models.catalog.locations import OWN, Location, ModelFile, locations, loose_file
from termchat.models.catalog.name_lookup import best_match, not_found
from termchat.models.gguf import filenames
from termchat.models.gguf.checks import CHAT, USABLE, Kinds, check_usable, widths_agree
from termchat.models.gguf.header import Header, read_header
from termchat.system.cache import Cache, code_key, digest
from termchat.system.folders import current_folder

# All headers share one entry: reading 200 small ones would cost more than it saves.
_HEADERS_KEY = digest("headers", code_key(read_header.__module__))


@dataclass(frozen=True)
class ModelEntry:
    """A usable model on this machine, with its projector if it has one."""

    name: str
    path: Path
    mmproj: Path | None
    source: str
    """`termchat`, `folder`, `file`, or the name of the program that keeps it."""
    header: Header
    projector: Header | None = None
    alias: str = ""
    """The name that its file alone would give it. Stored sessions and settings may hold that."""

    @property
    def size(self) -> int:
        return self.header.size + (self.projector.size if self.projector else 0)


@dataclass(frozen=True)
class Scan:
    """The result of looking through every models folder."""

    entries: list[ModelEntry]
    problems: list[str]
    """Why each file that looks like a model or projector cannot be used."""


class HeaderCache:
    """Keeps headers in the disk cache while their files are unchanged.

    Each scan has its own, so threads share nothing.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stored = (
            cache.load(_HEADERS_KEY, msgspec.msgpack.Decoder(dict[str, Header]).decode) or {}
        )
        self._used: dict[str, Header] = {}
        self.read = functools.cache(self._read)

    def _read(self, path: Path) -> Header:
        try:
            stats = [shard.stat() for shard in filenames.shards(path)]
        except (OSError, ValueError):
            return read_header(path)  # raises the error that explains it
        key = digest(str(path), [(s.st_size, s.st_mtime_ns, s.st_ino) for s in stats])
        self._used[key] = self._stored.get(key) or read_header(path)
        return self._used[key]

    def save(self, *, complete: bool) -> None:
        """Write the cache. After a `complete` scan, drop the headers that it did not ask for."""
        headers = self._used if complete else self._stored | self._used
        if headers.keys() != self._stored.keys():
            self._cache.write(_HEADERS_KEY, "models", [msgspec.msgpack.encode(headers)])


class Catalog:
    """Lists, finds and removes local models. It holds no state, so any thread may use it."""

    def __init__(
        self, models: Path, extra: Sequence[Path] = (), cache: Cache | None = None
    ) -> None:
        self._models = models.absolute()
        self._extra = extra
        self._cache = cache or Cache(None)

    def entries(self, kinds: Kinds = CHAT) -> list[ModelEntry]:
        """List the usable models of those kinds, sorted by name."""
        return self.scan(kinds).entries

    def scan(self, kinds: Kinds = CHAT) -> Scan:
        headers = HeaderCache(self._cache)
        entries: list[ModelEntry] = []
        problems: list[str] = []
        for candidate in self._candidates():
            try:
                if headers.read(candidate.path).kind in kinds:
                    entries.append(_entry(candidate, headers, kinds, problems))
            except TermchatError as error:
                problems.append(error.message)
        headers.save(complete=True)
        entries.sort(key=lambda entry: entry.name.casefold())
        return Scan(entries, list(dict.fromkeys(problems)))

    def find(self, name: str, kinds: Kinds = CHAT) -> ModelEntry:
        """Look up a path, a listed name, a repository or an unambiguous part of a name."""
        headers = HeaderCache(self._cache)
        entry = _entry(self._locate(name, headers, kinds[:1]), headers, kinds, [])
        headers.save(complete=False)
        return entry

    def locate(self, name: str) -> ModelFile:
        """Look up a model as `find` does, but accept a damaged file."""
        return self._locate(name, HeaderCache(self._cache), CHAT)

    def files_to_remove(self, model: ModelEntry | ModelFile) -> list[Path]:
        """List what `remove` would delete, or refuse a model outside termchat's folder."""
        if model.source != OWN:
            raise TermchatError(
                "model",
                f"{one_line(model.name)} is not in termchat's own folder, so it is left alone. "
                f"Remove it with the program that put it in {model.path.parent}.",
            )
        files = filenames.shards(model.path)
        if InstallTarget.holding(self._models, model.path):
            with suppress(OSError):
                beside = [path for path in model.path.parent.iterdir() if path not in files]
                if not any(filenames.may_be_model(path.name) for path in beside):
                    files += filter(InstallTarget.is_companion, beside)
        return files

    def remove(self, model: ModelEntry | ModelFile) -> None:
        try:
            remove_files(self._models, self.files_to_remove(model))
        except OSError as error:
            raise TermchatError(
                "disk", f"Cannot remove {model.path}: {error.strerror}. Delete it by hand."
            ) from error

    def _candidates(self) -> Iterator[ModelFile]:
        """Yield each file once, lazily, under a name that no other has.

        Files that are named after their folders come last, so that none takes a name under which
        another model is already stored in a session or in the settings.
        """
        seen: set[object] = set()
        names: set[str] = set()
        aliased = []
        for location in self._locations():
            for found in location.candidates():
                identity = _identity(found.path)
                if identity not in seen:
                    seen.add(identity)
                    plain = found.alias or found.name
                    name = _claim_name(names, found, plain, f"{plain} ({found.source})")
                    if found.alias or name == str(found.path):
                        aliased.append(replace(found, alias=name))
                    else:
                        yield replace(found, name=name)
        for found in aliased:
            places = (found.source, *(parent.name for parent in found.path.parents if parent.name))
            choices = [f"{found.name} ({place})" for place in places]
            yield replace(found, name=_claim_name(names, found, found.name, *choices))

    def _locate(self, name: str, headers: HeaderCache, preferred: Kinds) -> ModelFile:
        path = Path(abspath(current_folder() / expanduser(name)))
        if isfile(path) or _can_only_be_path(name):
            return self._at_path(path)
        listed = []
        for candidate in self._candidates():
            if name in (candidate.name, candidate.alias or candidate.name):
                return candidate
            listed.append(candidate)
        # A link or tag that was merged into another entry still answers to its own name.
        for location in self._locations():
            for candidate in location.candidates():
                if name in (candidate.name, candidate.alias or candidate.name):
                    return candidate
        if match := best_match(name, listed, lambda each: _has_kind(preferred, each, headers)):
            return match
        if name.strip() and exists(path):
            return loose_file(path)  # reading it will say what it is instead of a model
        raise not_found(name, [c.name for c in listed if _has_kind(USABLE, c, headers)])

    def _at_path(self, path: Path) -> ModelFile:
        first = filenames.shards(path)[0]
        if not (exists(path) and exists(first)):
            return loose_file(path)
        if any(first.is_relative_to(location.root) for location in self._locations()):
            for candidate in self._candidates():
                if candidate.path == first:
                    return candidate
        return loose_file(first)

    def _locations(self) -> list[Location]:
        return locations(self._models, self._extra)


def _entry(
    candidate: ModelFile, headers: HeaderCache, kinds: Kinds, problems: list[str]
) -> ModelEntry:
    header = headers.read(candidate.path)
    check_usable(candidate.path, header, kinds)
    projectors = {}
    for path in candidate.projectors:
        try:
            projectors[path] = headers.read(path)
        except TermchatError as error:
            problems.append(error.message)
    mmproj = _choose_projector(candidate, header, projectors)
    projector = projectors[mmproj] if mmproj else None
    return ModelEntry(
        candidate.name, candidate.path, mmproj, candidate.source, header, projector, candidate.alias
    )


def _claim_name(taken: set[str], found: ModelFile, *choices: str) -> str:
    """Reserve the first of `choices` that is free, or else the file's path, as its name."""
    name = next((choice for choice in choices if choice not in taken), str(found.path))
    taken.add(name)
    return name


def _identity(path: Path) -> object:
    """Return a value that is equal for all links, soft or hard, to one file."""
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:
            return status.st_dev, status.st_ino
    return realpath(path)


def _can_only_be_path(name: str) -> bool:
    return Path(name).is_absolute() or name.startswith(("./", "../", ".\\", "..\\", "~"))


def _has_kind(kinds: Kinds, candidate: ModelFile, headers: HeaderCache) -> bool:
    try:
        return headers.read(candidate.path).kind in kinds
    except TermchatError:
        return False


def _choose_projector(
    model: ModelFile, header: Header, projectors: Mapping[Path, Header]
) -> Path | None:
    """Choose the model's own projector, if it is among `projectors`.

    Width alone is not enough: llama.cpp accepts another model's projector of equal width.
    """
    ranked = []
    for path, projector in projectors.items():
        if projector.kind == "projector" and widths_agree(header, projector):
            evidence = _pairing_score(model, header, path, projector)
            if evidence:
                ranked.append((-evidence, filenames.projector_rank(path.name), path))
    return min(ranked)[2] if ranked else None


def _pairing_score(model: ModelFile, header: Header, path: Path, projector: Header) -> int:
    """Score how surely a projector is the model's: 0 for no sign, more as their names agree."""
    ours, theirs = filenames.family(model.path.name), filenames.family(path.name)
    if theirs and theirs <= ours:
        return 2 + len(theirs)
    if filenames.family(header.name) and header.name == projector.name:
        return 2
    return int(model.bundled or (model.alone and not (theirs and ours)))
