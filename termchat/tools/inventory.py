"""Takes stock of a working folder, as far as a model may know of it."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

from termchat.media.files import is_folder
from termchat.media.privacy import PRIVATE, survey
from termchat.tools.confinement import ConfinedFolder

MOST_PATHS = 2000
_MOST_FOLDERS_NAMED = 12


@dataclass(frozen=True)
class Inventory:
    """Relative paths, the nearest first. None is private."""

    files: tuple[str, ...]
    folders: tuple[str, ...]
    unopened: tuple[str, ...]
    """The folders that are installed, built or linked, and so were not looked into."""
    complete: bool
    """Whether the working folder is small enough for this to be all."""

    @classmethod
    def of(cls, folder: ConfinedFolder) -> Self:
        found = list(islice(survey(folder.root, enter_built=False), MOST_PATHS + 1))
        files, folders, unopened = list[str](), list[str](), list[str]()
        for path, reason in sorted(found, key=lambda each: (len(each[0].parts), each[0])):
            name = folder.relative(path)
            if reason in PRIVATE or folder.protects(path) or not name.isprintable():
                continue
            if is_folder(path):
                (unopened if reason or path.is_symlink() else folders).append(name)
            elif not reason:
                files.append(name)
        return cls(tuple(files), tuple(folders), tuple(unopened), len(found) <= MOST_PATHS)

    @property
    def visible(self) -> list[str]:
        """The files that are not hidden."""
        return [name for name in self.files if "/." not in f"/{name}"]

    def listing(self, room: int) -> str:
        """List the nearest files that fit in `room` characters, and say where the rest are."""
        lines, rest = [], {}
        for name in self.visible:
            if (room := room - len(name) - 1) >= 0:
                lines.append(name)
            else:
                rest[name.partition("/")[0] if "/" in name else "."] = True
        if not self.complete:
            rest |= {name: True for name in self.folders if "/" not in name and name[0] != "."}
        if rest:
            lines.append(f"[and more, as in {'/, '.join(islice(rest, _MOST_FOLDERS_NAMED))}/]")
        return "\n".join(lines)
