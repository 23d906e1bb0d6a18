"""Understands paths in the forms that people type and that terminals paste."""

import os
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from termchat.core.errors import TermchatError
from termchat.core.message import Range
from termchat.media.files import is_file, is_folder

AS_TEXT = "text"
"""After a path and a colon, this asks for the readable text of a web page."""
WINDOWS_DRIVES = Path("/mnt")
"""Where WSL mounts the drives of Windows."""
_MAX_PASTE = 2**18
_MAX_LINE = 2**16
_ROOT = r"(?:[/~]|\.{1,2}[/\\]|\\\\|\\~|[a-z]:[/\\]|file:/)"
_ROOTED = re.compile(_ROOT, re.IGNORECASE)
_STARTS_WITH_PATH = re.compile(rf"(?:& )?[\"'“‘]?{_ROOT}", re.IGNORECASE)
_BEFORE_ROOT = re.compile(rf"(?<=\S)\s+(?={_ROOT})", re.IGNORECASE)
_WORD = re.compile(r"""“[^“”]*”|"[^"]*"|'(?:[^']|'')*'|\S+""")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_FILE_URI = re.compile(r"file:(?://([^/]*))?(/.*)", re.IGNORECASE)
_DRIVE = re.compile(r"/?([a-z]):[/\\](.*)", re.IGNORECASE)
_WSL_SHARE = re.compile(r"[/\\]{2}wsl(?:\$|\.localhost)[/\\][^/\\]+(.*)", re.IGNORECASE)
_FILE_MANAGER_HEADER = re.compile(r"(?:x-special/\S+\s+)?(?:copy|cut)\s+(?=file:)")
_SUFFIX = re.compile(rf"(?is)(.+):\s*({AS_TEXT}|(?:[a-z]+\.?\s*)?\d[\d\s,.–-]*)")
_TYPED_RANGE = re.compile(r"(?i)(?:pp?\.?|l|lines?|pages?|slides?|cells?)?\s*(\d.*)")
_TO_THE_END = "999999999"
_WILDCARD = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")
# Windows puts direction marks around a path copied from a file's properties.
_AROUND = " \t\r\n\0\ufeff\u202a\u202c"


def pasted_paths(text: str) -> list[Path]:
    """Return the files and folders that `text` names, if it holds nothing else.

    A bare word is prose even if a file has that name: a path starts at a root, `~` or `./`.
    """
    if len(text) > _MAX_PASTE:
        return []
    if header := _FILE_MANAGER_HEADER.match(text):
        text = text[header.end() :]
    paths: list[Path] = []
    for line in filter(None, (line.strip(_AROUND) for line in re.split(r"[\r\n]+", text))):
        if not (found := _files_on(line)):
            return []
        paths += found
    return list(dict.fromkeys(paths))


def typed_path(text: str, base: Path) -> Path:
    """Return the path that `text` means, relative to `base`. It need not exist."""
    text = text.strip(_AROUND)
    splits = [words[0] for words in _splits(text) if len(words) == 1]
    for word in splits:
        for path in _spellings(word):
            if os.path.lexists(base / path):
                return base / path
    return base / _local(_unquoted(text))


def typed_files(text: str, base: Path) -> list[Path]:
    """Parse text in which only paths are expected, so that bare names, ranges and globs count."""
    if paths := pasted_paths(text):
        return paths
    if len(text) > _MAX_LINE:
        return []
    splits = list(_splits(text.strip(_AROUND)))
    # Any text with a star in it could be one glob, so the splits into several words come first.
    return _first_that_exist(splits, base, _exists) or _first_that_exist(
        splits[2:] + splits[:2], base, _exists_or_is_glob
    )


def split_suffix(path: Path) -> tuple[Path, str]:
    """Split `:10-20` or `:text` off a path, unless a file has that very name."""
    found = None if os.path.lexists(path) else _SUFFIX.fullmatch(str(path))
    return (Path(found[1]), found[2].strip().lower()) if found else (path, "")


def parse_range(suffix: str, path: Path) -> Range:
    """Parse `10`, `10-20`, or `10-` for everything from there on."""
    typed = _TYPED_RANGE.fullmatch(suffix.replace("..", "-"))
    if typed and (part := Range.parse(typed[1] + _TO_THE_END * typed[1].endswith(("-", "–")))):
        return part
    problem = f"{suffix} is not a range of {path.name}."
    raise TermchatError("attachment", f"{problem} Write one such as 10-20, counting from 1.")


def split_glob(path: Path) -> tuple[Path, str] | None:
    """Split a glob into its folder and pattern. A path that exists is no glob."""
    for index, part in enumerate(path.parts):
        if _WILDCARD.search(part) and not os.path.lexists(Path(*path.parts[: index + 1])):
            return Path(*path.parts[:index]), "/".join(path.parts[index:])
    return None


def _files_on(line: str) -> list[Path]:
    if len(line) > _MAX_LINE or not _STARTS_WITH_PATH.match(line):
        return []
    splits = _splits(line.removeprefix("& "))  # PowerShell's call operator
    rooted = (words for words in splits if all(map(_ROOTED.match, words)))
    found = _first_that_exist(rooted, Path(), _is_pasted_path)
    return found if any(map(str.isalnum, line)) else []  # `~` and `./` are punctuation too


def _is_pasted_path(path: Path) -> bool:
    """Tell whether a pasted path exists. A lone `/` counts as punctuation."""
    return is_file(path) or (is_folder(path) and bool(path.name))


def _exists(named: Path) -> bool:
    path = split_suffix(named)[0]
    return is_file(path) or is_folder(path)


def _exists_or_is_glob(named: Path) -> bool:
    glob = split_glob(named)
    return is_folder(glob[0]) if glob else _exists(named)


def _first_that_exist(
    splits: Iterable[list[str]], base: Path, exists: Callable[[Path], bool]
) -> list[Path]:
    for words in splits:
        found = [next((p for p in _spellings(word) if exists(base / p)), None) for word in words]
        if all(words) and all(found):
            return [(base / path).absolute() for path in found if path]
    return []


def _splits(line: str) -> Iterator[list[str]]:
    """Yield each way to split a line into paths, the most literal first."""
    yield [line]
    yield [_unquoted(line)]
    with suppress(ValueError):
        yield shlex.split(line)
    yield [_unquoted(word) for word in _WORD.findall(line)]  # Windows: a backslash is no escape
    yield _BEFORE_ROOT.split(line)


def _unquoted(word: str) -> str:
    if len(word) < 2 or _QUOTES.get(word[0]) != word[-1]:
        return word
    return word[1:-1].replace("''", "'") if word[0] == "'" else word[1:-1]


def _spellings(word: str) -> Iterator[Path]:
    """Yield a path in each Unicode form, since the paste and the disk may spell accents apart."""
    path = _local(word)
    yield path
    if not str(path).isascii():
        yield Path(unicodedata.normalize("NFC", str(path)))
        yield Path(unicodedata.normalize("NFD", str(path)))


def _local(word: str) -> Path:
    if uri := _FILE_URI.fullmatch(word):
        word = _uri_path(uri[1] or "", unquote(uri[2], errors="surrogateescape"))
    drive = _DRIVE.fullmatch(word)
    if os.name == "nt":
        word = word.removeprefix("/") if drive else word
    elif drive:
        return WINDOWS_DRIVES / drive[1].lower() / drive[2].replace("\\", "/").lstrip("/")
    elif share := _WSL_SHARE.fullmatch(word):
        return Path(share[1].replace("\\", "/"))
    with suppress(RuntimeError, ValueError):  # no such user
        return Path(word).expanduser()
    return Path(word)


def _uri_path(host: str, path: str) -> str:
    import socket

    if host.lower() in ("", "localhost", socket.gethostname().lower()):
        return path
    return host + path if host.endswith(":") else f"//{host}{path}"
