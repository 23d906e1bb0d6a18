"""The way in for getting a model; the network and numpy load only when a function is called."""

# ruff: noqa: PTH111, PTH112, PTH113
# Unlike pathlib, os.path raises nothing for a name that is too long, or an unknown `~user`.

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.models.progress import ProgressReporter, PullProgress
from termchat.models.references import is_repo_reference, parse_reference
from termchat.system.files import disk_error

if TYPE_CHECKING:
    from termchat.models.importer.tensors import Quantiser

__all__ = ["PullProgress", "Variant", "get_model", "is_repo_reference", "variants"]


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


def get_model(
    reference: str,
    models: Path,
    progress: Callable[[PullProgress], None],
    stopped: Callable[[], bool] = lambda: False,
    *,
    quantise: "Quantiser",
    allow_folders: bool = True,
) -> str:
    """Download or import a model into `models`, and return its name.

    Raises StoppedError once `stopped()` is true; a later call carries on from there.
    Fronts call `runtime.pulling.pull`, which supplies `quantise`.
    """
    from termchat.models import fetching

    reporter = ProgressReporter(reference, progress, stopped)
    try:
        # A folder's name may itself hold a colon, so the whole text is tried first.
        for name, wanted in ((reference, ""), reference.rpartition(":")[::2]):
            folder = Path(os.path.expanduser(name))
            if allow_folders and name and _is_checkpoint(folder, name):
                return fetching.import_folder(folder, wanted, models, quantise, reporter)
        return fetching.pull_repository(parse_reference(reference), models, quantise, reporter)
    except OSError as error:
        raise disk_error(models, error) from error


def variants(reference: str, stopped: Callable[[], bool] = lambda: False) -> list[Variant]:
    """What a repository offers, smallest first. No weights are downloaded."""
    from termchat.models import fetching

    parsed = parse_reference(reference)
    reporter = ProgressReporter(reference, lambda _: None, stopped)
    sizes, default = fetching.variant_sizes(parsed, reporter)
    return [
        Variant(parsed.choosing(label), label, size, label == default)
        for label, size in sizes.items()
    ]


def _is_checkpoint(folder: Path, reference: str) -> bool:
    # `ORG/REPO` may also be a folder here, such as inside the models folder itself.
    if is_repo_reference(reference):
        return os.path.isfile(folder / "config.json")
    return os.path.isdir(folder)
