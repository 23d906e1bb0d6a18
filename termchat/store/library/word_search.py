"""Ranks the conversations that hold all the words of a search."""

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
from termchat.store.library.query import Term, fold, parse_terms
from termchat.store.library.search import Hit, may_hide_text
from termchat.store.library.summary import modified, summarise, title_of
from termchat.store.sessions.file import Signature, read_session_bytes, signature
from termchat.store.sessions.labels import shown_tags
from termchat.store.sessions.parser import parse_session

_TYPICAL_BYTES = 10_000
_IN_TITLE, _IN_ONE_MESSAGE = 2.0, 0.5
_MESSAGE_HEADER = "\n[[messages]]"
_TITLE_LINES = re.compile(r'(?m)^(?:title = ".*"|tags = \[[^\]]*\])$')
_ESCAPE = re.compile(r'\\(["\\nrtbf])')
_LITERAL_STRING = re.compile(r"""(?:text|thinking|title|name|tags)["']?\s*=\s*\[?\s*'""")


@dataclass(frozen=True)
class _SearchText:
    """A conversation's words, folded. As UTF-8, since one emoji would quadruple a string."""

    heading: str
    """The title and the tags."""
    body: bytes
    """The heading too, and then each message behind a NUL."""
    size: int


class WordSearch:
    """Searches session files, and keeps their text in memory for the next key that is typed.

    Parsing costs far more than reading. So each file is first scored by its own text, in which
    TOML's keys can only add matches, and it is parsed once no other file scores higher.
    """

    def __init__(self) -> None:
        self._texts: dict[Path, tuple[Signature | None, _SearchText]] = {}

    def hits(self, paths: Iterable[Path], typed: str, wanted: Callable[[], bool]) -> Iterator[Hit]:
        """One for each conversation, best first. Equals come in the order of `paths`."""
        if not (terms := parse_terms(typed)):
            return
        queue: list[tuple[float, int, Path, Hit | None]] = []
        for order, path in enumerate(takewhile(lambda _: wanted(), paths)):
            with suppress(TermchatError):  # the list of conversations reports it
                if score := _score(self._text_of(path), terms):
                    queue.append((-score, order, path, None))
        heapq.heapify(queue)
        while queue and wanted():
            _, order, path, hit = heapq.heappop(queue)
            if hit:
                yield hit
                continue
            with suppress(TermchatError):
                seen, data = signature(path), read_session_bytes(path)
                conversation = parse_session(data, path)
                self._texts[path] = seen, (text := _exact_text(conversation, len(data)))
                if score := _score(text, terms):
                    heapq.heappush(queue, (-score, order, path, _hit(path, conversation, terms)))

    def _text_of(self, path: Path) -> _SearchText:
        seen, known = signature(path), self._texts.get(path)
        if known is None or known[0] != seen:
            data = read_session_bytes(path)
            text = _rough_text(data) or _exact_text(parse_session(data, path), len(data))
            known = self._texts[path] = seen, text
        return known[1]


def _rough_text(data: bytes) -> _SearchText | None:
    """None for a file whose own text may not show all its words, or its title."""
    raw = fold(data.decode(errors="replace"))
    top = raw.partition(_MESSAGE_HEADER)[0]
    heading = "\n".join(_TITLE_LINES.findall(top))
    if "\\" in heading or not heading.startswith("title") or ("tags" in top) != ("tags" in heading):
        return None
    if may_hide_text(raw) or ("\\" in raw and _LITERAL_STRING.search(raw)):
        return None
    raw = _ESCAPE.sub(lambda found: found[1] if found[1] in '"\\' else " ", raw)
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


def _score(text: _SearchText, terms: Sequence[Term]) -> float:
    """BM25's term weights, plus some for a title or for words together. 0 is no match."""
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


def _hit(path: Path, conversation: Conversation, terms: Sequence[Term]) -> Hit:
    """At the message with the most terms, by preference in the text of the branch being shown."""
    summary = summarise(path, conversation, modified(path))
    shown = {message.id for message in conversation.branch()}
    best, hit = (0, False, False, 0.0), Hit(summary, conversation.head, "")
    for message in conversation.messages.values():
        for text in filter(None, _texts(message)):
            folded = fold(text)
            weights = [min(term.weight(folded), 1) for term in terms]
            rank = sum(map(bool, weights)), message.id in shown, text == message.text, sum(weights)
            if rank[0] and rank > best:
                best, hit = rank, Hit(summary, message.id, text)
    return Hit(summary, hit.message_id, *excerpt(hit.snippet, terms))
