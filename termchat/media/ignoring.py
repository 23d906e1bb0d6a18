"""Applies git's ignore files: each folder's, the repository's and the user's own."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.media.decoding import decode
from termchat.media.files import read_file
from termchat.system.folders import current_folder

Rules = tuple[tuple[str, list[tuple[re.Pattern[str], bool, bool]]], ...]
"""Each ignore file's folder, the innermost first, with its patterns, the last first.

Each pattern comes with two flags: whether it ignores or brings back, and whether only folders.
"""


def is_ignored(path: str, rules: Rules) -> bool:
    """Judge a path by the last pattern that matches it. Its folders have been judged already."""
    for folder, patterns in rules:
        relative = path[len(folder) :].removesuffix("/")
        for regex, ignores, folders_only in patterns:
            if (path.endswith("/") or not folders_only) and regex.search(relative):
                return ignores
    return False


def outer_rules(top: Path) -> Rules:
    """Collect the rules of the folders above, up to the repository's root or the current folder."""
    chain = [top, *top.parents]
    roots = [folder for folder in chain if os.path.lexists(folder / ".git")]
    last = roots[0] if roots else current_folder() if current_folder() in chain else top
    rules = rules_in(slashed(last), ".git/info/exclude")
    rules += rules_in(slashed(last), _global_ignore_file(last))
    for folder in reversed(chain[1 : chain.index(last) + 1]):
        rules = rules_in(slashed(folder)) + rules
    return rules


def rules_in(folder: str, name: str = ".gitignore") -> Rules:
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


def slashed(folder: Path) -> str:
    return folder.as_posix().removesuffix("/") + "/"


def _global_ignore_file(repository: Path) -> str:
    """Ask git where the user's own ignore file is, since its settings can include one another."""
    command = ["git", "-C", str(repository), "config", "--path", "core.excludesFile"]
    with suppress(OSError, subprocess.SubprocessError):
        if named := subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=5).strip():
            return os.fsdecode(named)
    return str(Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore"))
