"""Finds model files where termchat and other programs keep them, without opening any."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import platformdirs

from termchat.models.catalog.installation import InstallTarget
from termchat.models.gguf import filenames, quantisations

OWN = "termchat"
_OLLAMA_SERVICE = Path("/usr/share/ollama/.ollama/models")
_MAX_DEPTH = 6
_MAX_SETTINGS_BYTES = 2**20


@dataclass(frozen=True)
class ModelFile:
    """A file that may be a model. For a sharded model, its first shard."""

    name: str
    path: Path
    source: str
    projectors: tuple[Path, ...] = ()
    """The projector files that lie near it."""
    alone: bool = True
    """Whether no different model lies beside it, so that a nameless projector must be its own."""
    bundled: bool = False
    """Whether the projectors were published with it, whatever their names."""
    alias: str = ""
    """The name that the file itself gives, where `name` comes from its folders instead."""


@dataclass(frozen=True)
class Location:
    """A folder of models, with the function that knows how its owner arranges them."""

    source: str
    root: Path
    layout: Callable[["Location"], Iterator[ModelFile]]

    def candidates(self) -> Iterator[ModelFile]:
        return self.layout(self)


def locations(own: Path, extra: Sequence[Path]) -> list[Location]:
    """List the folders to search. A model that is in several is listed from the first."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises if there is none)
    cache = _path_from_environment("XDG_CACHE_HOME") or home / ".cache"
    hub = (
        _path_from_environment("HF_HUB_CACHE")
        or (_path_from_environment("HF_HOME") or cache / "huggingface") / "hub"
    )
    llama = _path_from_environment("LLAMA_CACHE") or platformdirs.user_cache_path() / "llama.cpp"
    moved = _path_from_environment("OLLAMA_MODELS")
    ollama = [moved] if moved else [home / ".ollama/models", _OLLAMA_SERVICE]
    return [
        Location(OWN, own, _own_folder),
        *(Location("folder", folder.absolute(), _plain_folder) for folder in extra),
        Location("Hugging Face", hub, _hub_cache),
        Location("llama.cpp", llama, _llama_cache),
        *(Location("LM Studio", root, _lm_studio) for root in _lm_studio_roots(home)),
        *(Location("Ollama", root, _ollama) for root in ollama),
    ]


def loose_file(path: Path) -> ModelFile:
    """Describe a file that the user named by its path, with the projectors beside it."""
    names = _listing(path.parent)[1]
    families = {filenames.family(name) for name in names if filenames.may_be_model(name)}
    projectors = tuple(path.parent / name for name in names if filenames.is_projector(name))
    alone = families <= {filenames.family(path.name)}
    return ModelFile(str(path), path, "file", projectors, alone)


def _path_from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(os.path.expanduser(value)).absolute() if value else None  # noqa: PTH111


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of a folder's subfolders and files, leaving out hidden ones."""
    folders: list[str] = []
    files: list[str] = []
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if not entry.name.startswith("."):
                    (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder with its files, following links but visiting no folder twice."""
    seen: set[str] = set()
    pending = [(root, 0)]
    while pending:
        folder, depth = pending.pop()
        real = os.path.realpath(folder)
        if real not in seen:
            seen.add(real)
            folders, files = _listing(folder)
            yield folder, files
            if depth < _MAX_DEPTH:
                pending += [(folder / name, depth + 1) for name in reversed(folders)]


def _models_under(root: Path, source: str, repo_of: Callable[[Path], str]) -> Iterator[ModelFile]:
    """Yield the models below `root`. `repo_of` names a file's repository, if the layout tells."""
    projectors: dict[Path, tuple[Path, ...]] = {}
    for folder, names in _walk(root):
        here = tuple(folder / name for name in names if filenames.is_projector(name))
        models = sorted({filenames.first_shard(n) for n in names if filenames.may_be_model(n)})
        alone = len(set(map(filenames.family, models))) == 1
        projectors[folder] = here
        # Large repositories give each quantisation a folder, with the projector one level up.
        above = projectors.get(folder.parent, ()) if quantisations.named_in(folder.name) else ()
        for name in models:
            path, stem = folder / name, filenames.stem(name)
            repo = repo_of(path)
            label = quantisations.named_in(stem) or stem
            title = f"{repo}:{label}" if repo else stem
            yield ModelFile(title, path, source, here or above, alone, bundled=bool(repo) and alone)


def _plain_folder(location: Location) -> Iterator[ModelFile]:
    for found in _models_under(location.root, location.source, lambda _: ""):
        name = _name_from_folders(location.root, found.path)
        yield replace(found, name=name, alias=found.name) if name else found


def _name_from_folders(root: Path, path: Path) -> str:
    """Name a file that another termchat keeps, or one such as `ggml-model-f16.gguf`.

    The result is empty where the file's own name will do.
    """
    folder, label = path.parent.name, quantisations.named_in(filenames.stem(path.name))
    per_quantisation = bool(folder) and quantisations.named_in(folder) == folder.upper()
    for models in (root / "models", root):  # its home may have been named, or its models folder
        if per_quantisation and (target := InstallTarget.holding(models, path)):
            return target.name
    if filenames.family(path.name):
        return ""
    model, label = (path.parent.parent.name, folder) if per_quantisation else (folder, label)
    return f"{model}:{label}" if model and label else model


def _own_folder(location: Location) -> Iterator[ModelFile]:
    for found in _plain_folder(location):
        target = InstallTarget.holding(location.root, found.path)
        if target:
            yield ModelFile(target.name, found.path, OWN, found.projectors, bundled=True)
        else:
            yield found


def _hub_cache(location: Location) -> Iterator[ModelFile]:
    for name in _listing(location.root)[0]:
        if name.startswith("models--"):
            yield from _hub_repository(location.root / name, location.source)


def _hub_repository(folder: Path, source: str) -> Iterator[ModelFile]:
    repo = folder.name.removeprefix("models--").replace("--", "/", 1)
    current = _read_small_file(folder / "refs/main").strip()
    for commit in sorted(_listing(folder / "snapshots")[0], key=lambda commit: commit != current):
        yield from _models_under(folder / "snapshots" / commit, source, lambda _: repo)


def _llama_cache(location: Location) -> Iterator[ModelFile]:
    # Newer versions lay it out like the hub's cache; older ones keep flat files.
    yield from _hub_cache(location)
    yield from _plain_folder(location)


def _lm_studio(location: Location) -> Iterator[ModelFile]:
    def repo_of(path: Path) -> str:
        parts = path.relative_to(location.root).parts
        return "/".join(parts[:2]) if len(parts) > 2 else ""

    return _models_under(location.root, location.source, repo_of)


def _lm_studio_roots(home: Path) -> list[Path]:
    pointer = _read_small_file(home / ".lmstudio-home-pointer").strip()
    roots: list[object] = []
    for folder in (*([Path(pointer)] if pointer else []), home / ".lmstudio"):
        roots += [
            _read_json(folder / "settings.json").get("downloadsFolder"),
            str(folder / "models"),
        ]
    roots.append(str(home / ".cache/lm-studio/models"))
    paths = [Path(root) for root in roots if isinstance(root, str) and "\0" not in root]
    return [path for path in dict.fromkeys(paths) if path.is_absolute()]


def _ollama(location: Location) -> Iterator[ModelFile]:
    manifests = location.root / "manifests"
    for folder, tags in _walk(manifests):
        parts = folder.relative_to(manifests).parts
        model = "/".join(parts).removeprefix("registry.ollama.ai/").removeprefix("library/")
        for tag in tags if len(parts) == 3 else ():
            layers = _read_json(folder / tag).get("layers")
            projectors = _blobs(location.root, layers, "projector")
            for path in _blobs(location.root, layers, "model")[:1]:
                yield ModelFile(f"{model}:{tag}", path, location.source, projectors, bundled=True)


def _blobs(root: Path, layers: object, kind: str) -> tuple[Path, ...]:
    digests = [
        str(layer.get("digest"))
        for layer in (layers if isinstance(layers, list) else [])
        if isinstance(layer, dict)
        and layer.get("mediaType") == f"application/vnd.ollama.image.{kind}"
    ]
    valid = [digest for digest in digests if re.fullmatch(r"sha256:[0-9a-f]{64}", digest)]
    return tuple(root / "blobs" / digest.replace(":", "-") for digest in valid)


def _read_small_file(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _MAX_SETTINGS_BYTES:
            return path.read_text("utf-8")
    return ""


def _read_json(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(_read_small_file(path)), dict):
            return content
    return {}
