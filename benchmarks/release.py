"""Runs Python under the last release of termchat or under the working tree, in the same way.

    def ask(tree: Path) -> str:
        return python(tree, home, "-m", "termchat", "run", "-m", model, question).stdout

    ours, theirs = alternate(1, *on_both(ask))

Only `termchat` differs between the two. A script of `benchmarks`, run with `-m`, is always today's,
so it may import only what both have.
"""

import compileall
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks.measure import TINY
from tests.support.peers import PEERS
from tests.support.serving import environment

_T = TypeVar("_T")
COMMIT = "dfcbc65"
LAST_RELEASE = "last release"
WORKING_TREE = Path(__file__).parents[1]


def last_release() -> Path | None:
    """The folder that holds the release's `termchat`. None in a copy that lacks the history."""
    tree = PEERS / f"termchat-{COMMIT}"
    if not tree.exists():
        command = ["git", "archive", "--format=zip", COMMIT, "termchat", "themes"]
        archive = subprocess.run(command, cwd=WORKING_TREE, capture_output=True)
        if archive.returncode:
            return None
        PEERS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=PEERS) as scratch:
            zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(Path(scratch, "tree"))
            Path(scratch, "tree").rename(tree)
        compileall.compile_dir(tree, quiet=1)  # as installing it would
    return tree


def on_both(work: Callable[[Path], _T]) -> tuple[Callable[[], _T], Callable[[], _T] | None]:
    """Contenders for `alternate`: `work` given the working tree, and given the last release."""
    release = None if TINY else last_release()
    return partial(work, WORKING_TREE), partial(work, release) if release else None


def variables(tree: Path, home: Path) -> dict[str, str]:
    """For a process that imports the `termchat` of `tree`, and keeps its files under `home`."""
    path = os.pathsep.join(map(str, (tree, WORKING_TREE)))
    return environment(home, PYTHONPATH=path, PYTHONSAFEPATH="1")


def python(
    tree: Path, home: Path, *arguments: str | Path, stdin: str = "", cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run this Python with `variables`, and capture its output. The caller judges its status."""
    return subprocess.run(
        [sys.executable, *arguments],
        input=stdin,
        cwd=cwd,
        env=variables(tree, home),
        capture_output=True,
        encoding="utf-8",
    )
