"""Keeps the paths that a model names inside one folder."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line, unix_newlines
from termchat.media.decoding import decode_text
from termchat.media.files import read_file
from termchat.media.ignoring import outer_rules
from termchat.media.privacy import SECRET, private_reason
from termchat.media.signatures import reader_for
from termchat.tools.tool import ToolError

MAX_TEXT_BYTES = 2 * 10**6
"""The size of the largest file that is shown unasked, or changed."""


class MissingPathError(ToolError):
    def __init__(self, typed: str) -> None:
        super().__init__(f"{one_line(typed)} does not exist.")
        self.typed = typed


class ConfinedFolder:
    """Resolves a path with all its links, and refuses it unless it then lies in the folder."""

    def __init__(self, root: Path, protected: Sequence[Path] = ()) -> None:
        """Confine paths to `root`. `protected` paths are private, and never written."""
        self.root = Path(os.path.realpath(root))
        resolved = (Path(os.path.realpath(path)) for path in protected)
        self.protected = [path for path in resolved if not self.root.is_relative_to(path)]

    def holds(self, path: Path) -> bool:
        """Whether a path exists, and is inside the folder once its links are resolved."""
        try:
            return Path(os.path.realpath(path, strict=True)).is_relative_to(self.root)
        except (OSError, ValueError):
            return False

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def private_reason(self, path: Path) -> str:
        """Say why a resolved path is private, or return "". One that does not exist is not."""
        if not path.exists():
            return ""
        return SECRET if self.protects(path) else private_reason(self.root, path)

    def public(self, paths: Iterable[Path]) -> list[Path]:
        """Keep the paths that are not private. A link counts by its own name."""
        outer = outer_rules(self.root)  # once, since it asks git
        return [p for p in paths if not (self.protects(p) or private_reason(self.root, p, outer))]

    def protects(self, path: Path) -> bool:
        folded = Path(os.path.realpath(path).casefold())  # some file systems ignore letter case
        return any(folded.is_relative_to(str(other).casefold()) for other in self.protected)

    def public_text(self, typed: str) -> str:
        """Read a plain text file that is not private. Anything else gives ""."""
        with suppress(ToolError, OSError):
            if not self.private_reason(path := self.existing(typed)):
                return plain_text(path)
        return ""

    def existing(self, typed: str) -> Path:
        path = self._resolved(typed)
        if not os.path.lexists(path):
            raise MissingPathError(typed)
        return path

    def writable(self, typed: str) -> Path:
        path = self._resolved(typed)
        if ".git" in Path(self.relative(path).casefold()).parts or self.protects(path):
            raise ToolError(
                f"{one_line(typed)} belongs to git or to termchat, and is never written."
            )
        if os.path.lexists(path) and not os.access(path, os.W_OK):
            raise ToolError(f"{one_line(typed)} is read-only.")
        return path

    def _resolved(self, typed: str) -> Path:
        given = self.root / os.path.expanduser(typed)  # noqa: PTH111 (pathlib raises for ~nobody)
        # On Windows, merely resolving //host/share would contact that host.
        if "\0" not in typed and given.drive == self.root.drive:
            path = Path(os.path.realpath(given))
            # `realpath` gives up at a loop of links, and leaves the later ones unresolved.
            nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
            if self.holds(nearest) and nearest == Path(os.path.realpath(nearest)):
                return path
        problem = f"{one_line(typed)} is outside the working folder."
        raise ToolError(f"{problem} Use a path relative to it; the folder itself is a dot.")


def plain_text(file: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a file with Unix line ends, or give "" if it is binary, too large, or such as a PDF."""
    with suppress(TermchatError):
        if not reader_for(data := read_file(file, limit=limit), file.name):
            return unix_newlines(decode_text(data, file.name))
    return ""
