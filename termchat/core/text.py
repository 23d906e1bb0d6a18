"""Small text helpers shared by every layer."""

import re
from collections.abc import Iterable, Sequence

_SURROGATES = re.compile("[\ud800-\udfff]")
# C0 and C1 controls other than tab and newline, and the bidi overrides that can disguise a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def valid_unicode(text: str) -> str:
    """Replace the lone surrogates that undecodable bytes leave behind, so `text` can be saved."""
    return _SURROGATES.sub("\ufffd", text)


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Make `text` safe for a terminal, by showing each control character as a symbol."""
    return _CONTROLS.sub(_control_picture, unix_newlines(text))


def _control_picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def one_line(text: str, limit: int = 200) -> str:
    """Reduce `text` to one printable line of at most `limit` characters."""
    line = printable(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def byte_size(count: float) -> str:
    """Write a size in decimal units, as model hubs show it: `145 MB`, `2.7 GB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            value = count / scale
            return f"{value:.1f} {unit}" if value < 10 else f"{value:.0f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def normal_key(key: str) -> str:
    """Normalise a setting's name: `Top-P` becomes `top_p`."""
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def did_you_mean(word: str, choices: Iterable[str], limit: int = 1, partial: bool = False) -> str:
    """Return a sentence to append to an error, or "" if no choice is near.

    With `partial`, the word need only be near a part of a choice.
    """
    from rapidfuzz import fuzz, process

    scorer = fuzz.partial_ratio if partial else fuzz.ratio
    found = process.extract(
        word, list(choices), scorer=scorer, processor=str.lower, limit=limit, score_cutoff=70
    )
    nearest = " or ".join(choice for choice, _, _ in found)
    return f" Did you mean {nearest}?" if found else ""


def unfinished_marker(text: str, markers: Iterable[str]) -> int:
    """Return the length of the longest end of `text` that could still grow into a marker."""
    longest = 0
    for marker in markers:
        start = text.find(marker[0], max(0, len(text) - len(marker) + 1))
        while start >= 0 and not marker.startswith(text[start:]):
            start = text.find(marker[0], start + 1)
        if start >= 0:
            longest = max(longest, len(text) - start)
    return longest


def common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    """Count the characters, lines or tokens that are the same at the start of both."""
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))
