"""Pulls a model with the engine's quantiser, which `models` is too low a layer to import."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.models.progress import ProgressReporter, PullProgress

if TYPE_CHECKING:
    from termchat.models.convert.tensors import Bytes, Floats


def pull(
    reference: str,
    models: Path,
    progress: Callable[[PullProgress], None],
    stopped: Callable[[], bool] = lambda: False,
    *,
    allow_folders: bool = True,
) -> str:
    """Download or import a model into the folder `models`, and return its name.

    Raises StoppedError once `stopped()` is true; a later call carries on from there.
    """
    from termchat.models.pull import install_model

    reporter = ProgressReporter(reference, progress, stopped)
    return install_model(reference, models, _quantise, reporter, allow_folders=allow_folders)


def _quantise(rows: "Floats", number_format: int) -> "Bytes":
    from termchat.engine.native.quantising import quantise

    return quantise(rows, number_format)
