"""termchat's own models folder, where `ORG/REPO/QUANT/` appears only once it is whole."""

import errno
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size
from termchat.models.gguf import filenames
from termchat.models.gguf.header import read_header
from termchat.models.hub.references import MAIN, PART
from termchat.models.progress import ProgressReporter
from termchat.system.cache import digest

ORIGIN = "origin"
"""A file beside a model imported from a folder, which tells that folder from its namesakes."""
_UNFINISHED = ".unfinished"
_SPARE_BYTES = 50 * 10**6
_LOCK_POLL_S = 0.25
_LONGEST_REVISION = 40


class InstallTarget:
    """One pulled model's folder, and the hidden one in which its files are staged until whole."""

    def __init__(self, models: Path, repo: str, label: str, revision: str = MAIN) -> None:
        """Another `revision` gets a name of its own, such as `ORG/REPO:Q8_0-v2`."""
        self.quantisation = label
        if revision != MAIN:
            is_plain = re.fullmatch(PART, revision) and len(revision) <= _LONGEST_REVISION
            label = f"{label}-{revision if is_plain else digest(revision)[:8]}"
        self.name = f"{repo}:{label}"
        self.folder = models / repo / label
        self.workspace = models / _UNFINISHED / f"{repo.replace('/', '+')}+{label}"
        self.staging = self.workspace / "model"
        self._models = models

    @classmethod
    def holding(cls, models: Path, file: Path) -> "InstallTarget | None":
        """Return the target that a model's file lies in, if it lies in one."""
        parts = file.parent.relative_to(models).parts if file.is_relative_to(models) else ()
        if len(parts) != 3 or not all(re.fullmatch(PART, part) for part in parts):
            return None
        return cls(models, "/".join(parts[:2]), parts[2])

    @staticmethod
    def is_companion(file: Path) -> bool:
        """Tell whether a file beside a model is one that a pull leaves there."""
        return filenames.is_projector(file.name) or file.name == ORIGIN

    def is_whole(self) -> bool:
        try:
            files = [path for path in self.folder.iterdir() if filenames.is_gguf(path.name)]
            for path in {filenames.shards(path)[0] for path in files}:
                read_header(path)
        except (OSError, TermchatError):
            return False
        return any(filenames.may_be_model(path.name) for path in files)

    def locked(self, reporter: ProgressReporter) -> AbstractContextManager[object]:
        """Take this model's lock, waiting for any other pull of it in this process or another."""
        from filelock import FileLock, Timeout

        self.workspace.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self.workspace}.lock")
        while True:
            with suppress(Timeout):
                return lock.acquire(blocking=False)
            reporter.pause("waiting", "another pull is fetching this model", _LOCK_POLL_S)

    def reopen(self, names: Iterable[str]) -> None:
        """Start staging, from the damaged model if there is one, since most of it may be good."""
        self.staging.mkdir(parents=True, exist_ok=True)
        for name in names:
            with suppress(FileNotFoundError):
                (self.folder / name).replace(self.staging / name)

    def require_space(self, needed: int) -> None:
        free = shutil.disk_usage(self.workspace.parent).free
        if needed and needed + _SPARE_BYTES > free:
            raise TermchatError(
                "disk",
                f"{self.name} needs {byte_size(needed + _SPARE_BYTES)} more in {self._models}, "
                f"but {byte_size(free)} is free. Free some space, or choose a smaller model.",
            )

    def publish(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        if self.folder.exists():
            # Whatever else the user has put there stays.
            for path in self.folder.iterdir():
                if not (self.staging / path.name).exists():
                    path.replace(self.staging / path.name)
            shutil.rmtree(self.folder)
        self.staging.replace(self.folder)
        self.discard_workspace()

    def discard_workspace(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)


def remove_files(models: Path, files: list[Path]) -> None:
    """Delete files in termchat's folder, then any folders that this leaves empty."""
    root = Path(os.path.realpath(models))
    if not all(Path(os.path.realpath(file.parent)).is_relative_to(root) for file in files):
        raise OSError(errno.EPERM, "it is reached through a link to another folder")
    for file in files:
        file.unlink(missing_ok=True)
    with suppress(OSError):
        for folder in files[0].parents:
            if folder == models:
                break
            folder.rmdir()
