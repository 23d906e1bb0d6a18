"""The models on this machine, each listed once and findable by name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.models import filenames, quantisations
from termchat.models.checks import check_chat_model
from termchat.models.header import Header
from termchat.models.header_cache import HeaderCache
from termchat.models.pairing import pair
from termchat.models.places import OWN, Candidate, loose_file, places
from termchat.models.references import is_repo_reference
from termchat.models.shelf import Slot, remove_files
from termchat.system.cache import Cache

_SUGGESTIONS = 3
_SHOWN_MATCHES = 8


@dataclass(frozen=True)
class ModelEntry:
    name: str
    path: Path
    mmproj: Path | None
    source: str
    """`termchat`, `folder`, `file`, or the name of the program that keeps it."""
    header: Header
    projector: Header | None = None

    @property
    def size(self) -> int:
        return self.header.size + (self.projector.size if self.projector else 0)


@dataclass(frozen=True)
class Scan:
    entries: list[ModelEntry]
    problems: list[str]
    """Why each file that looks like a chat model or projector cannot be used."""


class Catalog:
    """Holds no state, so it may be used from any thread."""

    def __init__(
        self, models: Path, extra: Sequence[Path] = (), cache: Cache | None = None
    ) -> None:
        self._models = models.absolute()
        self._extra = extra
        self._cache = cache or Cache(None)

    def entries(self) -> list[ModelEntry]:
        """The models that can be chatted with, by name."""
        return self.scan().entries

    def scan(self) -> Scan:
        headers = HeaderCache(self._cache)
        entries: list[ModelEntry] = []
        problems: list[str] = []
        for candidate in self._candidates():
            try:
                if headers.read(candidate.path).kind == "chat":
                    entries.append(_entry(candidate, headers, problems))
            except TermchatError as error:
                problems.append(error.message)
        headers.save(complete=True)
        entries.sort(key=lambda entry: entry.name.casefold())
        return Scan(entries, list(dict.fromkeys(problems)))

    def find(self, name: str) -> ModelEntry:
        """Look up a path, a listed name, a repository or an unambiguous part of a name."""
        headers = HeaderCache(self._cache)
        entry = _entry(self._locate(name, headers), headers, [])
        headers.save(complete=False)
        return entry

    def locate(self, name: str) -> Candidate:
        """Like `find`, but the file may be damaged."""
        return self._locate(name, HeaderCache(self._cache))

    def files_to_remove(self, model: ModelEntry | Candidate) -> list[Path]:
        """The files that `remove` would delete. Refuses a model outside termchat's folder."""
        if model.source != OWN:
            raise TermchatError(
                "model",
                f"{one_line(model.name)} is not in termchat's own folder, so it is left alone. "
                f"Remove it with the program that put it in {model.path.parent}.",
            )
        files = filenames.shards(model.path)
        if Slot.holding(self._models, model.path):
            with suppress(OSError):
                beside = [path for path in model.path.parent.iterdir() if path not in files]
                if not any(filenames.may_be_model(path.name) for path in beside):
                    files += filter(Slot.put_there, beside)
        return files

    def remove(self, model: ModelEntry | Candidate) -> None:
        try:
            remove_files(self._models, self.files_to_remove(model))
        except OSError as error:
            raise TermchatError(
                "disk", f"Cannot remove {model.path}: {error.strerror}. Delete it by hand."
            ) from error

    def _candidates(self) -> Iterator[Candidate]:
        """Lazily, each file once and under a name of its own."""
        seen: set[object] = set()
        names: set[str] = set()
        for place in places(self._models, self._extra):
            for found in place.candidates():
                identity = _identity(found.path)
                if identity not in seen:
                    seen.add(identity)
                    choices = (found.name, f"{found.name} ({found.source})", str(found.path))
                    name = next((n for n in choices if n not in names), str(found.path))
                    names.add(name)
                    yield replace(found, name=name)

    def _locate(self, name: str, headers: HeaderCache) -> Candidate:
        path = Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
        if os.path.isfile(path) or _can_only_be_path(name):  # noqa: PTH113 (Path's can raise)
            return self._at(path)
        everything = []
        for candidate in self._candidates():
            if candidate.name == name:
                return candidate
            everything.append(candidate)
        matches = _matching(name, everything + self._aliases(name), headers)
        if len(matches) == 1:
            return matches[0]
        if matches:
            shown = ", ".join(one_line(match.name) for match in matches[:_SHOWN_MATCHES])
            more = ", …" if len(matches) > _SHOWN_MATCHES else ""
            problem = f"{one_line(name, 80)} matches several models: {shown}{more}."
            raise TermchatError("model", f"{problem} Give more of the name.")
        if filenames.is_gguf(path.name) or (name.strip() and os.path.exists(path)):  # noqa: PTH110
            if not os.path.exists(path) and (hint := _suggest(path.stem, everything)):  # noqa: PTH110
                raise TermchatError("model", f"{path} does not exist.{hint}")
            return loose_file(path)
        way_out = f"Get it with termchat pull {name}" if is_repo_reference(name) else "List them"
        way_out += "." if is_repo_reference(name) else " with termchat models."
        hint = _suggest(name, [c for c in everything if _is_chat(c, headers)])
        raise TermchatError("model", f"No model is named {one_line(name, 80)}.{hint} {way_out}")

    def _aliases(self, name: str) -> list[Candidate]:
        """Links and tags that were merged into another entry still answer to their own name."""
        for place in places(self._models, self._extra):
            for found in place.candidates():
                if found.name == name:
                    return [found]
        return []

    def _at(self, path: Path) -> Candidate:
        first = filenames.shards(path)[0] if os.path.exists(path) else path  # noqa: PTH110
        if any(first.is_relative_to(place.root) for place in places(self._models, self._extra)):
            for candidate in self._candidates():
                if candidate.path == first:
                    return candidate
        return loose_file(first if os.path.exists(first) else path)  # noqa: PTH110


def _entry(candidate: Candidate, headers: HeaderCache, problems: list[str]) -> ModelEntry:
    header = headers.read(candidate.path)
    check_chat_model(candidate.path, header)
    projectors = {}
    for path in candidate.projectors:
        try:
            projectors[path] = headers.read(path)
        except TermchatError as error:
            problems.append(error.message)
    mmproj = pair(candidate, header, projectors)
    projector = projectors[mmproj] if mmproj else None
    return ModelEntry(candidate.name, candidate.path, mmproj, candidate.source, header, projector)


def _identity(path: Path) -> object:
    """Equal for all links, soft or hard, to one file."""
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _can_only_be_path(name: str) -> bool:
    return Path(name).is_absolute() or name.startswith(("./", "../", ".\\", "..\\", "~"))


def _matching(name: str, candidates: list[Candidate], headers: HeaderCache) -> list[Candidate]:
    wanted = name.strip().casefold()
    if same := [c for c in candidates if c.name.casefold() == wanted]:
        return same
    if variants := [c for c in candidates if c.name.rpartition(":")[0].casefold() == wanted != ""]:
        return [min(variants, key=_preference)]
    parts = [c for c in candidates if wanted and wanted in c.name.casefold()]
    return [c for c in parts if _is_chat(c, headers)] or parts


def _preference(candidate: Candidate) -> tuple[object, ...]:
    """Among one repository's quantisations: termchat's own, then what a pull would take."""
    label = candidate.name.rpartition(":")[2]
    return candidate.source != OWN, label != "latest", quantisations.distance_from_default(label)


def _is_chat(candidate: Candidate, headers: HeaderCache) -> bool:
    try:
        return headers.read(candidate.path).kind == "chat"
    except TermchatError:
        return False


def _suggest(name: str, candidates: list[Candidate]) -> str:
    from rapidfuzz import fuzz, process

    # A partial ratio, because what was mistyped is usually only a part of a long name.
    found = process.extract(
        name[:200],
        [candidate.name for candidate in candidates],
        scorer=fuzz.partial_ratio,
        processor=str.lower,
        limit=_SUGGESTIONS,
        score_cutoff=70,
    )
    names = " or ".join(one_line(choice) for choice, _, _ in found)
    return f" Did you mean {names}?" if names else ""
