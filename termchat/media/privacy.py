"""The one rule for which files are private, for attachments, tools and the sandbox alike.

A file is private if it has a name that secrets go by, holds a key, or is ignored by git without
being installed or built. All that lies in a private folder is private too.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import translate
from functools import lru_cache
from pathlib import Path

from termchat.media.files import is_file, is_folder
from termchat.media.ignoring import Rules, is_ignored, outer_rules, rules_in, slashed

SECRET, KEY, IGNORED = "may hold secrets", "a private key", "ignored by git"
PRIVATE = (SECRET, KEY, IGNORED)
INSTALLED, BUILT = "installed or generated", "built"
"""These two are reasons to pass over a file, which is no secret: commands need it."""
MAX_SURVEYED = 100_000
"""How many files and folders a survey is worth waiting for."""


def _any_of(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs.split())), re.IGNORECASE)


_SECRET_NAMES = _any_of("""
    .env .env.* .env-* *.env .envrc .dev.vars .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd
    .git-credentials .*_history .ssh .gnupg .aws .azure .kube .docker .password-store .secrets
    id_rsa id_dsa id_ecdsa id_ed25519 *.p12 *.pfx *.jks *.keystore *.kdbx *.tfstate *.tfstate.backup
    credentials.json credentials.toml secrets.json secrets.toml secrets.yaml secrets.yml
""")
_TEMPLATES = _any_of("*.example *.sample *.template *.dist example.env sample.env")
_INSTALLED = _any_of("node_modules __pycache__")
_BUILT = _any_of("""
    build dist target .*_cache .tox .nox .gradle .next *.egg-info *.pyc *.o *.a *.so *.dylib *.class
""")
_KEYS = (
    re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|\s)++[\w+/]"),
    re.compile(rb"\A\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY"),
    re.compile(rb"PuTTY-User-Key-File-\d: "),
    re.compile(rb"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
)
_LOGIN_IN_ADDRESS = re.compile(rb"https?://[^/\s]+@|(?i:extraheader)")
_HEAD_BYTES, _MOST_BYTES = 2**16, 10**7


def private_reason(root: Path, path: Path, outer: Rules | None = None) -> str:
    """Say why a path below `root` is private, or return "". Neither may hold a link."""
    folder, rules, needed = slashed(root), outer_rules(root) if outer is None else outer, False
    for part in path.relative_to(root).parts:
        rules = () if needed else rules_in(folder) + rules
        folder += part + "/" * is_folder(Path(folder, part))
        reason = reason_by_name(folder, rules)
        if reason in PRIVATE:
            return reason
        needed |= bool(reason)
    return KEY if holds_key(path) else ""


def survey(root: Path, *, enter_built: bool = True) -> Iterator[tuple[Path, str]]:
    """Yield all that lies below `root`, hidden or not, with any reason not to show or copy it.

    It follows no link, and enters neither `.git` nor a folder that is private or installed.
    """
    pending = [(slashed(root), outer_rules(root), "")]
    for folder, outer, inherited in pending:
        rules = () if inherited else rules_in(folder) + outer
        for entry in _entries(folder):
            path = entry.path + "/" * entry.is_dir(follow_symlinks=False)
            reason = INSTALLED if entry.name == ".git" else reason_by_name(path, rules)
            if not reason and entry.is_file(follow_symlinks=False) and holds_key(Path(path)):
                reason = KEY
            if path.endswith("/") and (not reason or (reason == BUILT and enter_built)):
                pending.append((path, rules, reason or inherited))
            yield Path(path), reason or inherited


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def reason_by_name(path: str, rules: Rules) -> str:
    """Judge a path by its last part alone, without opening it. A folder's ends in a slash."""
    folder, _, name = path.removesuffix("/").rpartition("/")
    if path.endswith("/") and (_INSTALLED.match(name) or is_file(Path(path, "pyvenv.cfg"))):
        return INSTALLED
    if has_secret_name(name):
        return SECRET
    if name[0] == "." and folder == os.path.realpath(Path.home()):  # programs keep logins there
        return SECRET
    if is_ignored(path, rules):
        return BUILT if _BUILT.match(name) else IGNORED
    return ""


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAMES.match(name) and not _TEMPLATES.match(name))


def holds_key(path: Path) -> bool:
    """Whether a file has a private key in its text, or is git's config with a login in it."""
    try:
        return is_file(path) and _holds_key(
            path, (status := path.stat()).st_ctime_ns, status.st_size
        )
    except OSError:
        return False


@lru_cache(maxsize=2**16)
def _holds_key(path: Path, *_version: int) -> bool:
    return scan_for_key(path)


def scan_for_key(path: Path) -> bool:
    """Do what `holds_key` does, for a caller that remembers the answer itself. It may raise."""
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
        if b"\0\0\0" not in data:  # which no text has
            data += file.read(_MOST_BYTES)
    if path.match(".git/config"):
        return bool(_LOGIN_IN_ADDRESS.search(data))
    data = data.replace(b"\0", b"")  # UTF-16
    return any(key.search(data) for key in _KEYS)
