"""The steps of a pull, from a repository or folder to a whole model in termchat's folder."""

# ruff: noqa: PTH111, PTH112, PTH113
# Unlike pathlib, os.path raises nothing for a name that is too long, or an unknown `~user`.

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.models.catalog.installation import ORIGIN, InstallTarget
from termchat.models.convert.checkpoint import SafetensorsModel
from termchat.models.convert.plan import ImportPlan
from termchat.models.convert.sources import (
    CONFIG,
    DEFAULT_QUANTISATION,
    DESCRIPTIONS,
    QUANTISATIONS,
    quantisation_for,
    refusal,
    weight_names,
)
from termchat.models.convert.tensors import Quantiser
from termchat.models.gguf import quantisations
from termchat.models.gguf.checks import USABLE, check_model
from termchat.models.hub.client import Hub, RemoteFile
from termchat.models.hub.download import MismatchError, discard_others, download, missing_bytes
from termchat.models.hub.gguf_models import HubModel, choose, gguf_models
from termchat.models.hub.references import PART, Reference, is_repo_reference, parse_reference
from termchat.models.progress import ProgressReporter
from termchat.system.cache import digest
from termchat.system.files import disk_error

_MAX_DESCRIPTION_BYTES = 10**8


@dataclass(frozen=True)
class Variant:
    """One quantisation that can be pulled from a repository."""

    reference: str
    """What to give `pull` for it."""
    quantisation: str
    size: int
    """Bytes on disk once pulled, with the projector."""
    default: bool = False
    """Whether this is the one that `pull` takes unless told."""
    original: int = 0
    """Bytes of the checkpoint that is downloaded to make it. 0 if it comes as GGUF."""


def install_model(
    reference: str,
    models: Path,
    quantise: Quantiser,
    reporter: ProgressReporter,
    *,
    allow_folders: bool,
) -> str:
    """Install the repository or checkpoint folder that `reference` names, and return its name."""
    try:
        # A folder's name may itself hold a colon, so the whole text is tried first.
        for name, wanted in ((reference, ""), reference.rpartition(":")[::2]):
            folder = Path(os.path.expanduser(name))
            if allow_folders and name and _is_checkpoint(folder, name):
                return _import_folder(folder, wanted, models, quantise, reporter)
        return _pull_repository(parse_reference(reference), models, quantise, reporter)
    except OSError as error:
        raise disk_error(models, error) from error


def variants(reference: str, stopped: Callable[[], bool] = lambda: False) -> list[Variant]:
    """List what a repository offers, smallest first, without downloading any weights."""
    parsed = parse_reference(reference)
    reporter = ProgressReporter(reference, lambda _: None, stopped)
    with closing(Hub(parsed, reporter)) as hub, _explaining_mismatch(hub):
        files, original = hub.files(), 0
        if available := gguf_models(files):
            sizes = {hub_model.label: hub_model.size for hub_model in available}
            default = min(sizes, key=quantisations.distance_from_default)
        else:
            descriptions, weights = _checkpoint_files(hub.repo, files)
            original = sum(file.size for file in descriptions + weights)
            with tempfile.TemporaryDirectory() as folder:
                checkpoint = _download_descriptions(hub, descriptions, Path(folder), reporter)
                sizes = {label: _size(checkpoint.plan("", label)) for label in QUANTISATIONS}
            default = DEFAULT_QUANTISATION
    return [
        Variant(parsed.choosing(label), label, size, label == default, original)
        for label, size in sizes.items()
    ]


def _is_checkpoint(folder: Path, reference: str) -> bool:
    # `ORG/REPO` may also be a folder here, such as inside the models folder itself.
    if is_repo_reference(reference):
        return os.path.isfile(folder / "config.json")
    return os.path.isdir(folder)


def _pull_repository(
    reference: Reference, models: Path, quantise: Quantiser, reporter: ProgressReporter
) -> str:
    label = reference.wanted or quantisations.DEFAULT
    if re.fullmatch(PART, label):
        for spelling in (label, label.upper()):
            target = InstallTarget(models, reference.repo, spelling, reference.revision)
            if target.is_whole():
                return target.name
    with closing(Hub(reference, reporter)) as hub, _explaining_mismatch(hub):
        try:
            return _pull_listed(hub, reference, models, quantise, reporter)
        except MismatchError:  # the file may have been replaced since it was listed
            return _pull_listed(hub, reference, models, quantise, reporter)


def _import_folder(
    folder: Path, wanted: str, models: Path, quantise: Quantiser, reporter: ProgressReporter
) -> str:
    folder = folder.resolve()
    title, quantisation = _title(folder), quantisation_for(str(folder), wanted)
    try:
        weights = weight_names(path.name for path in folder.iterdir())
        if not weights:
            raise TermchatError(
                "model",
                f"{folder} holds no model.safetensors to import. "
                "A GGUF file needs no import: give its path with -m.",
            )
        checkpoint = SafetensorsModel(folder, str(folder))
        plans = checkpoint.plan(title, quantisation)
        sources = [folder / name for name in (*weights, *DESCRIPTIONS)]
        origin = digest([(str(p), p.stat().st_mtime_ns) for p in sources if p.exists()])
    except OSError as error:
        raise TermchatError(
            "model", f"Cannot read {folder}: {error.strerror}. Check its files' permissions."
        ) from None
    # Two checkpoints may share a folder name, and one may be trained further: neither may be
    # mistaken for the other, or replace it.
    repos = (f"local/{title}-{n}" if n > 1 else f"local/{title}" for n in itertools.count(1))
    while True:
        target = InstallTarget(models, next(repos), quantisation)
        with _installing(target, reporter) as needed:
            if needed:
                _make_empty_folder(target.staging)
                target.require_space(_size(plans))
                checkpoint.convert(plans, target.staging, quantise, reporter)
                (target.staging / ORIGIN).write_text(origin)
        mark = target.folder / ORIGIN
        if mark.is_file() and mark.read_bytes() == origin.encode():
            return target.name


def _title(folder: Path) -> str:
    # A snapshot in the Hugging Face cache is named by its commit, and its model two levels up.
    cached = folder.parent.name == "snapshots"
    name = folder.parent.parent.name.rpartition("--")[2] if cached else folder.name
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:80].strip(".-") or "model"


def _pull_listed(
    hub: Hub, reference: Reference, models: Path, quantise: Quantiser, reporter: ProgressReporter
) -> str:
    files = hub.files()
    if available := gguf_models(files):
        hub_model = choose(available, reference)
        target = InstallTarget(models, hub.repo, hub_model.label, reference.revision)
        with _installing(target, reporter) as needed:
            if needed:
                _download_model(hub, hub_model, target, reporter)
        return target.name
    descriptions, weights = _checkpoint_files(hub.repo, files)
    names_a_file = reference.wanted.upper() in (file.path.upper() for file in files)
    quantisation = quantisation_for(hub.repo, "" if names_a_file else reference.wanted)
    target = InstallTarget(models, hub.repo, quantisation, reference.revision)
    with _installing(target, reporter) as needed:
        if needed:
            _import_download(hub, descriptions, weights, target, quantise, reporter)
    return target.name


@contextmanager
def _installing(target: InstallTarget, reporter: ProgressReporter) -> Iterator[bool]:
    """Lock the target, yield whether its files must be staged, and publish them if so."""
    reporter.name = target.name
    with target.locked(reporter):
        if target.is_whole():
            target.discard_workspace()  # left behind if a pull was killed at its very end
            yield False
            return
        try:
            yield True
        except TermchatError as error:
            if error.kind == "model":  # no later attempt could use these files
                target.discard_workspace()
            raise
        target.publish()


def _download_model(
    hub: Hub, hub_model: HubModel, target: InstallTarget, reporter: ProgressReporter
) -> None:
    target.reopen(file.name for file in hub_model.files)
    discard_others(hub_model.files, target.staging)
    target.require_space(missing_bytes(hub_model.files, target.staging))
    reporter.expect(hub_model.size)
    download(hub, hub_model.files, target.staging, reporter, done=0)
    try:
        check_model(target.staging / hub_model.shards[0].name, None, USABLE)
    except TermchatError as error:
        message = error.message.replace(str(target.staging), hub.repo)
        raise TermchatError("model", message) from None


def _import_download(
    hub: Hub,
    descriptions: list[RemoteFile],
    weights: list[RemoteFile],
    target: InstallTarget,
    quantise: Quantiser,
    reporter: ProgressReporter,
) -> None:
    source = target.workspace / "source"
    source.mkdir(parents=True, exist_ok=True)
    _make_empty_folder(target.staging)
    discard_others(descriptions + weights, source)
    reporter.expect(sum(file.size for file in descriptions + weights))
    checkpoint = _download_descriptions(hub, descriptions, source, reporter)
    plans = checkpoint.plan(hub.repo.partition("/")[2], target.quantisation)
    target.require_space(missing_bytes(weights, source) + _size(plans))
    download(hub, weights, source, reporter, done=sum(file.size for file in descriptions))
    checkpoint.convert(plans, target.staging, quantise, reporter)


def _checkpoint_files(
    repo: str, files: Sequence[RemoteFile]
) -> tuple[list[RemoteFile], list[RemoteFile]]:
    """Pick out a checkpoint's description files, `config.json` first, and its weights."""
    by_path = {file.path: file for file in files}
    weights = [by_path[name] for name in weight_names(by_path)]
    if not weights or CONFIG not in by_path:
        raise refusal(repo, f"it has no GGUF model, and no model.safetensors with a {CONFIG}")
    descriptions = [by_path[name] for name in DESCRIPTIONS if name in by_path]
    if any(file.size > _MAX_DESCRIPTION_BYTES for file in descriptions):
        raise refusal(repo, "its description files are implausibly large")
    return descriptions, weights


def _download_descriptions(
    hub: Hub, descriptions: list[RemoteFile], folder: Path, reporter: ProgressReporter
) -> SafetensorsModel:
    config, *others = descriptions
    download(hub, [config], folder, reporter, done=0)
    checkpoint = SafetensorsModel(folder, hub.repo)
    done = config.size
    for file in others:
        (place := (folder / file.path).parent).mkdir(exist_ok=True)
        download(hub, [file], place, reporter, done)
        done += file.size
    return checkpoint


@contextmanager
def _explaining_mismatch(hub: Hub) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        raise TermchatError(
            "download",
            f"{one_line(str(error))} from {hub.repo} does not match its listed size and checksum, "
            "so it was discarded. Try later, or without the mirror or proxy.",
        ) from None


def _size(plans: Mapping[str, ImportPlan]) -> int:
    return sum(plan.size for plan in plans.values())


def _make_empty_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
