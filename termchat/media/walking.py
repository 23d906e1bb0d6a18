"""Lists the files below a folder as git sees them, without hidden files or links that leave."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.media.decoding import decode
from termchat.media.files import is_file, read_file

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 64
_GENERATED = ("node_modules", "__pycache__")
_Rules = tuple[tuple[str, list[tuple[re.Pattern[str], bool, bool]]], ...]
"""Each ignore file's folder, the innermost first, with its patterns, the last first.

Each pattern comes with two flags: whether it ignores or brings back, and whether only folders.
"""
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

    Links to folders are never followed.
    """
    top = Path(os.path.realpath(root))
    patterns = {tuple(filter(None, each.split("/"))) for each in _alternatives(pattern)}
    prefix, pending = len(_slashed(top)), [(_slashed(top), _outer_rules(top), patterns)]
    for folder, outer, patterns in pending:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield Found(folder[prefix:] or "./", f"cannot be read: {error.strerror}")
            continue
        rules = _rules_in(folder) + outer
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
    entry: os.DirEntry[str], path: str, rules: _Rules, glob: _Patterns, top: Path
) -> str:
    name = entry.name
    if name[0] == "." and not any(p and p[-1][0] == "." and fnmatch(name, p[-1]) for p in glob):
        return "hidden"
    if _ignored(path, rules):
        return "ignored by git"
    if path.endswith("/"):
        generated = name in _GENERATED or is_file(Path(path, "pyvenv.cfg"))
        return "installed or generated" if generated else ""
    if entry.is_symlink():
        return _link_reason(Path(os.path.realpath(path)), top)
    return "" if entry.is_file() else "not an ordinary file"


def _link_reason(target: Path, top: Path) -> str:
    if not target.is_relative_to(top):
        return "a link that leads outside"
    if not is_file(target):
        return "a link to a folder, or to nothing"
    folder, rules = _slashed(top), _outer_rules(top)
    for part in target.relative_to(top).parts:
        rules = _rules_in(folder) + rules
        folder += f"{part}/"
        if part[0] == "." or _ignored(folder if Path(folder) != target else folder[:-1], rules):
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


def _ignored(path: str, rules: _Rules) -> bool:
    """Judge a path by the last pattern that matches it. Its folders have been judged already."""
    for folder, patterns in rules:
        relative = path[len(folder) :].removesuffix("/")
        for regex, ignores, folders_only in patterns:
            if (path.endswith("/") or not folders_only) and regex.search(relative):
                return ignores
    return False


def _outer_rules(top: Path) -> _Rules:
    """Collect the rules of the folders above, up to the repository's root or the current folder."""
    chain = [top, *top.parents]
    roots = [folder for folder in chain if os.path.lexists(folder / ".git")]
    last = roots[0] if roots else Path.cwd() if Path.cwd() in chain else top
    rules = _rules_in(_slashed(last), ".git/info/exclude")
    for folder in reversed(chain[1 : chain.index(last) + 1]):
        rules = _rules_in(_slashed(folder)) + rules
    return rules


def _rules_in(folder: str, name: str = ".gitignore") -> _Rules:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    try:
        lines = decode(read_file(Path(folder, name), limit=10**6)).text.splitlines()
    except TermchatError:
        return ()
    patterns = []
    for line in reversed(lines):
        with suppress(ValueError, re.error):  # git passes over a bad pattern too
            bare = line.rstrip().removesuffix("/") if line.rstrip().endswith("/") else line
            regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(bare)
            if isinstance(regex, str):
                # pathspec would also match what lies below, which a later `!` can bring back.
                itself = regex.replace("(?:(?P<ps_d>/)|$)", "$")
                patterns.append((re.compile(itself), bool(ignores), bare != line))
    return ((folder, patterns),)


def _slashed(folder: Path) -> str:
    return folder.as_posix().removesuffix("/") + "/"
