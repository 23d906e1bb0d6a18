"""Emphasis, code and links within a block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from termchat.core.text import one_line, printable
from termchat.ui.markdown.blocks import parser
from termchat.ui.markdown.rows import TAB_SIZE, Span

if TYPE_CHECKING:
    from markdown_it.token import Token

_EMPHASIS = {"strong_open": "bold", "em_open": "italic", "s_open": "strike"}
_LINK_STYLE = "underline accent"
_OPENABLE = re.compile(r"https?://\S|mailto:\S", re.IGNORECASE)
_BARE_ADDRESS = re.compile(
    r"""\b(https?://(?:[^\s<>"`()\[\]。，、）]|\([^\s()]*\))+(?<![.,;:!?'*]))"""
)
# Longer text is parsed in pieces, which bounds the work that one more word can cause.
_PIECE = 2000


@dataclass(frozen=True)
class Link:
    """An http, https or mailto address. No other kind can be clicked."""

    url: str


def inline_spans(source: str, style: str) -> list[Span]:
    spans: list[Span] = []
    start = 0
    while len(source) - start > _PIECE:
        limit = start + _PIECE
        end = source.rfind("\n", start, limit) + 1 or source.rfind(" ", start, limit) + 1 or limit
        spans += _parse(source[start:end], style)
        start = end
    return [*spans, *_parse(source[start:], style)]


@lru_cache(256)
def _parse(source: str, style: str) -> tuple[Span, ...]:
    tokens: list[Token] = []
    parser().inline.parse(source, parser(), {}, tokens)
    spans: list[Span] = []
    styles = [style]
    address, label_start = "", 0
    for token in tokens:
        match token.type:
            case "strong_open" | "em_open" | "s_open":
                styles.append(f"{styles[-1]} {_EMPHASIS[token.type]}")
            case "strong_close" | "em_close" | "s_close":
                styles.pop()
            case "link_open":
                address, label_start = str(token.attrs["href"]), len(spans)
            case "link_close":
                spans[label_start:] = _link(spans[label_start:], address)
            case "image":
                label = Span(_shown(token.content) or "image", styles[-1])
                spans += _link([label], str(token.attrs["src"]))
            case "code_inline":
                spans += _with_addresses(_shown(token.content), f"{styles[-1]} code_inline")
            case "hardbreak":
                spans.append(Span("\n"))
            case "text":
                lines = token.content.expandtabs(TAB_SIZE).split("\n")
                text = "\n".join([*(line.rstrip(" ") for line in lines[:-1]), lines[-1]])
                spans += _with_addresses(printable(text), styles[-1])
            case _:
                spans += _with_addresses(_shown(token.content), styles[-1])
    return tuple(spans)


def _shown(text: str) -> str:
    # An entity such as &#x202e; can spell a control character that the source did not hold.
    return printable(text).replace("\t", " ").replace("\n", " ")


def _with_addresses(text: str, style: str) -> Iterator[Span]:
    for index, part in enumerate(_BARE_ADDRESS.split(text)):
        if index % 2:
            yield Span(part, f"{style} {_LINK_STYLE}", Link(part))
        elif part:
            yield Span(part, style)


def _link(label: list[Span], address: str) -> list[Span]:
    """The label, then where it leads unless it says so itself: a label alone could mislead."""
    link = Link(address) if _OPENABLE.match(address) else None
    spans = [
        Span(span.text, f"{span.style} {_LINK_STYLE}" if link else span.style, link)
        for span in label
    ]
    text = "".join(span.text for span in label)
    if address and address not in (text, f"mailto:{text}"):
        spans.append(Span(f" ({one_line(address)})", "muted", link))
    return spans
