"""Finds each message that holds a phrase."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.store.library.summary import Summary, modified, summarise
from termchat.store.sessions.file import read_session_bytes
from termchat.store.sessions.parser import parse_session

_BEFORE, _AFTER = 30, 90
# The only escapes that can spell a letter or split a word.
_HIDING_ESCAPE = re.compile(
    r"\\(?:u(?!00[01])[0-9a-f]{4}|u0000[0-9a-f]{4}|x[0-9a-f]{2}|[ \t]*[\r\n])"
)


@dataclass(frozen=True)
class Hit:
    """A message that matches a search, with the text around the match."""

    summary: Summary
    message_id: int
    """The head, for a match in the title alone."""
    snippet: str
    marks: tuple[tuple[int, int], ...] = ()
    """Where the words of a word search lie in the snippet."""


def search(paths: Iterable[Path], text: str) -> Iterator[Hit]:
    """Each message that holds the words of `text` in that order, in any letter case."""
    if not (words := _folded(text).split()):
        return
    phrase = re.compile(r"\s+".join(map(re.escape, words)))
    unescaped = re.findall(r"""[^\\"\x00-\x20\x7f-\x9f\ufeff]+""", " ".join(words))
    for path in paths:
        try:
            data = read_session_bytes(path)
            # Decoding and parsing cost far more than this look at the file's own text.
            raw = _folded(data.decode(errors="replace"))
            if not (may_hide_text(raw) or all(word in raw for word in unescaped)):
                continue
            conversation = parse_session(data, path)
        except TermchatError:
            continue  # the list of conversations reports it
        summary = summarise(path, conversation, modified(path))
        for message_id, snippet in _matches(conversation, phrase):
            yield Hit(summary, message_id, snippet)


def may_hide_text(raw: str) -> bool:
    """Whether a file, read as UTF-8 and in lower case, may hold words that it does not show."""
    return "\ufffd" in raw or "\0" in raw or bool(_HIDING_ESCAPE.search(raw))


def _matches(conversation: Conversation, phrase: re.Pattern[str]) -> list[tuple[int, str]]:
    found = []
    for message in conversation.messages.values():
        texts = (message.text, message.thinking, *(item.name for item in message.attachments))
        if snippet := next(filter(None, (_snippet(text, phrase) for text in texts)), None):
            found.append((message.id, snippet))
    if not found and (snippet := _snippet(conversation.title, phrase)):
        found.append((conversation.head, snippet))
    return found


def _folded(text: str) -> str:
    # Decomposed, since composing could join an accent to the letter of an escape such as \n.
    return unicodedata.normalize("NFD", text.casefold())


def _snippet(text: str, phrase: re.Pattern[str]) -> str:
    folded = _folded(text)
    if not (match := phrase.search(folded)):
        return ""
    position = match.start()
    if len(folded) != len(text):
        lengths = accumulate(len(_folded(character)) for character in text)
        position = next(index for index, end in enumerate(lengths) if end > match.start())
    start, end = max(0, position - _BEFORE), position + len(match[0]) + _AFTER
    return ("…" if start else "") + one_line(text[start:end]) + ("…" if end < len(text) else "")
