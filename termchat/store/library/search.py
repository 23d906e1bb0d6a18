"""Finds the conversations that match a query, parsing as few files as it can."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.store.library.excerpts import excerpt
from termchat.store.library.query import SearchTerm, fold, parse_terms, phrase_terms
from termchat.store.library.summary import Summary, modified, summarise
from termchat.store.sessions.file import Signature, read_session_bytes, signature
from termchat.store.sessions.labels import shown_tags, title_of
from termchat.store.sessions.parser import parse_session

_TYPICAL_BYTES = 10_000
_IN_TITLE, _IN_ONE_MESSAGE = 2.0, 0.5
_MESSAGE_HEADER = "\n[[messages]]"
_TITLE_LINES = re.compile(r'(?m)^(?:title = ".*"|tags = \[[^\]]*\])$')
_ESCAPE = re.compile(r'\\(["\\nrtbf]|u00[01][0-9a-f])')
# The escapes that termchat itself writes. Those not listed here are white space.
_UNESCAPED = {'"': '"', "\\": "\\", "b": "\b"} | {f"u{n:04x}": chr(n) for n in range(32)}
# These escapes can spell a letter or split a word, so a file that has one must be parsed.
_HIDING_ESCAPE = re.compile(
    r"\\(?:u(?!00[01])[0-9a-f]{4}|u0000[0-9a-f]{4}|x[0-9a-f]{2}|[ \t]*[\r\n])"
)
_LITERAL_STRING = re.compile(r"""(?:text|thinking|title|name|tags)["']?\s*=\s*\[?\s*'""")


@dataclass(frozen=True)
class Hit:
    """A message that matches a search, with the text around the match."""

    summary: Summary
    message_id: int
    """This is the head, for a match in the title or the tags alone."""
    snippet: str
    marks: tuple[tuple[int, int], ...] = ()
    """Where the matches lie in the snippet."""


@dataclass(frozen=True)
class _SearchText:
    """A conversation's folded words. The body is bytes: one emoji would quadruple a string."""

    heading: str
    """The title and the tags."""
    body: bytes
    """The heading, and then each message behind a NUL."""
    size: int


class ChatSearch:
    """Searches session files, and keeps their text in memory for the next key that is typed.

    Parsing costs far more than reading. So each file is first scored by its own text, in which
    TOML's keys can only add matches, and it is parsed once no other file scores higher.
    """

    def __init__(self) -> None:
        self._texts: dict[Path, tuple[Signature | None, _SearchText]] = {}

    def hits(
        self,
        paths: Iterable[Path],
        typed: str,
        wanted: Callable[[], bool],
        recency: Callable[[Path], float],
        *,
        phrase: bool = False,
    ) -> Iterator[Hit]:
        """Yield the best message of each conversation that holds all the words, best first.

        For a `phrase`, yield every message that holds it, unranked. Of equals, the newest leads.
        """
        if not (terms := phrase_terms(typed) if phrase else parse_terms(typed)):
            return

        def rank(text: _SearchText) -> float:
            score = _score(text, terms)
            return -bool(score) if phrase else -score

        queue: list[tuple[float, tuple[float, str], Path, list[Hit]]] = []
        for path in takewhile(lambda _: wanted(), paths):
            with suppress(TermchatError):  # the list of conversations reports it
                if place := rank(self._text_of(path)):
                    queue.append((place, (-recency(path), path.name), path, []))
        heapq.heapify(queue)
        while queue and wanted():
            _, order, path, found = heapq.heappop(queue)
            if found:
                yield from found
                continue
            with suppress(TermchatError):
                seen, data = signature(path), read_session_bytes(path)
                conversation = parse_session(data, path)
                self._texts[path] = seen, (text := _exact_text(conversation, len(data)))
                if place := rank(text):
                    found = _hits(path, conversation, terms, every_message=phrase)
                    heapq.heappush(queue, (place, order, path, found))

    def _text_of(self, path: Path) -> _SearchText:
        seen, known = signature(path), self._texts.get(path)
        if known is None or known[0] != seen:
            data = read_session_bytes(path)
            text = _rough_text(data) or _exact_text(parse_session(data, path), len(data))
            known = self._texts[path] = seen, text
        return known[1]


def _rough_text(data: bytes) -> _SearchText | None:
    """Use a file's own text, unparsed. Return None if that may not show its words or title."""
    raw = fold(data.decode(errors="replace"))
    top = raw.partition(_MESSAGE_HEADER)[0]
    heading = "\n".join(_TITLE_LINES.findall(top))
    if "\\" in heading or not heading.startswith("title") or ("tags" in top) != ("tags" in heading):
        return None
    if "\ufffd" in raw or "\0" in raw:  # it is not UTF-8
        return None
    if "\\" in raw and (_HIDING_ESCAPE.search(raw) or _LITERAL_STRING.search(raw)):
        return None
    raw = _ESCAPE.sub(lambda found: _UNESCAPED.get(found[1], " "), raw)
    heading = heading.replace('\n    "', ' "#').replace('["', '["#').replace(', "', ', "#')
    return _SearchText(
        heading, f"{heading}\n{raw}".replace(_MESSAGE_HEADER, "\0").encode(), len(data)
    )


def _exact_text(conversation: Conversation, size: int) -> _SearchText:
    heading = fold(f"{title_of(conversation)}\n{shown_tags(conversation.tags)}")
    messages = (fold("\n".join(_texts(message))) for message in conversation.messages.values())
    return _SearchText(heading, "\0".join([heading, *messages]).encode(errors="replace"), size)


def _texts(message: Message) -> tuple[str, ...]:
    return message.text, message.thinking, *(item.name for item in message.attachments)


def _score(text: _SearchText, terms: Sequence[SearchTerm]) -> float:
    """Add up BM25's term weights, and more for a title or for words together. 0 is no match."""
    if not all(word.encode(errors="replace") in text.body for term in terms for word in term.words):
        return 0
    body, score = text.body.decode(), 0.0
    damping = 1.2 * (0.5 + 0.5 * text.size / _TYPICAL_BYTES)
    for term in terms:
        if not (weight := term.weight(body)):
            return 0
        score += weight / (weight + damping) + _IN_TITLE * min(term.weight(text.heading), 1)
    if len(terms) > 1 and any(
        all(term.pattern.search(message) for term in terms) for message in body.split("\0")
    ):
        score += _IN_ONE_MESSAGE * len(terms)
    return score


def _hits(
    path: Path, conversation: Conversation, terms: Sequence[SearchTerm], *, every_message: bool
) -> list[Hit]:
    """Make a hit of the best text in every message, or else in the whole conversation.

    The best has the most terms, and by preference is what was said in the branch being shown.
    """
    summary = summarise(path, conversation, modified(path))
    shown = {message.id for message in conversation.branch()}
    best: dict[int, tuple[tuple[float, ...], int, str]] = {}
    for message in conversation.messages.values():
        for text in filter(None, _texts(message)):
            folded = fold(text)
            weights = [min(term.weight(folded), 1) for term in terms]
            rank = sum(map(bool, weights)), message.id in shown, text == message.text, sum(weights)
            group = message.id if every_message else 0
            if rank[0] and (group not in best or rank > best[group][0]):
                best[group] = rank, message.id, text
    hits = [Hit(summary, number, *excerpt(text, terms)) for _, number, text in best.values()]
    return hits or [Hit(summary, conversation.head, "")]
