"""Lists the files below a folder as git sees them, without hidden files or links that leave."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.media.files import is_file
from termchat.media.ignoring import Rules, outer_rules, rules_in, slashed
from termchat.media.privacy import BUILT, IGNORED, SECRET, private_reason, reason_by_name

HIDDEN, BACKUP = "hidden", "an editor's backup"
_BACKUP = re.compile(r"(?is).*(?:~|\.bak|\.orig)|#.*#|~\$.*")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 64
_Patterns = set[tuple[str, ...]]
"""What is left to match of a glob. An empty one has matched, and takes all that lies below."""


class Found(NamedTuple):
    """A file or folder below the root."""

    path: str
    """The relative path, with forward slashes. A folder's ends in one."""
    left_out: str = ""
    """The reason why it is left out, or empty if it is not."""

    @property
    def is_usable_file(self) -> bool:
        return not (self.left_out or self.path.endswith("/"))


def walk(root: Path, pattern: str = "") -> Iterator[Found]:
    """Yield what lies below `root` and matches the glob, nearer files first.

    Links to folders are never followed. No file is opened, so the caller has to check `holds_key`.
    """
    top = Path(os.path.realpath(root))
    patterns = {tuple(filter(None, each.split("/"))) for each in _alternatives(pattern)}
    prefix, pending = len(slashed(top)), [(slashed(top), outer_rules(top), patterns)]
    for folder, outer, patterns in pending:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield Found(folder[prefix:] or "./", f"cannot be read: {error.strerror}")
            continue
        rules = rules_in(folder) + outer
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            rest = _remaining_patterns(patterns, entry.name)
            if not (rest if is_folder else () in rest):
                continue
            path = folder + entry.name + "/" * is_folder
            reason = _reason_to_leave_out(entry, path, rules, patterns, top)
            if is_folder and not reason:
                pending.append((path, rules, rest))
            yield Found(path[prefix:], reason)


def _reason_to_leave_out(
    entry: os.DirEntry[str], path: str, rules: Rules, glob: _Patterns, top: Path
) -> str:
    name, wanted = entry.name, [pattern[-1] for pattern in glob if pattern]
    if name[0] == "." and not any(each[0] == "." and fnmatch(name, each) for each in wanted):
        return HIDDEN
    if _BACKUP.fullmatch(name) and not any(map(_BACKUP.fullmatch, wanted)):
        return BACKUP
    reason = reason_by_name(path, rules)
    if reason and not (reason == SECRET and name in wanted):
        return IGNORED if reason == BUILT else reason
    if entry.is_symlink():
        return _link_reason(Path(os.path.realpath(path)), top)
    return "" if path.endswith("/") or entry.is_file() else "not an ordinary file"


def _link_reason(target: Path, top: Path) -> str:
    if not target.is_relative_to(top):
        return "a link that leads outside"
    if not is_file(target):
        return "a link to a folder, or to nothing"
    if any(part[0] == "." for part in target.relative_to(top).parts) or private_reason(top, target):
        return "a link to a hidden or ignored file"
    return ""


def _remaining_patterns(patterns: _Patterns, name: str) -> _Patterns:
    rest: _Patterns = set()
    for pattern in patterns:
        if not pattern:
            rest.add(())
        elif pattern[0] == "**":
            rest |= {pattern} | _remaining_patterns({pattern[1:]}, name)
        elif fnmatch(name, pattern[0]):
            rest.add(pattern[1:])
    return rest


def _alternatives(pattern: str) -> list[str]:
    patterns = [pattern]
    while found := next(filter(None, map(_BRACES.search, patterns)), None):
        patterns.remove(text := found.string)
        patterns += [text[: found.start()] + w + text[found.end() :] for w in found[1].split(",")]
        if len(patterns) > _MOST_ALTERNATIVES:
            problem = f"{pattern} has more than {_MOST_ALTERNATIVES} alternatives. Use fewer."
            raise TermchatError("attachment", problem)
    return patterns
