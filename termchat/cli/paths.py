"""Expands paths on the command line, which the shells of Windows leave to the program."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click


class HomePath(click.Path):
    """A path that may start with `~`."""

    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        expanded = os.path.expanduser(value)  # noqa: PTH111 (pathlib raises for ~nobody)
        return super().convert(expanded, param, ctx)


def matching(patterns: Iterable[Path]) -> list[Path]:
    """Expand each glob. One that is a file's own name, or that matches nothing, stays as it is."""
    found: list[Path] = []
    for pattern in patterns:
        names = [] if os.path.lexists(pattern) else glob.glob(str(pattern))  # noqa: PTH207
        found += sorted(map(Path, names)) or [pattern]
    return found
