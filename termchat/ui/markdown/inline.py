"""Turns the text within a block into spans, with its emphasis, code, formulas and links."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from termchat.core.text import one_line, printable
from termchat.ui.markdown.rows import TAB_SIZE, Span
from termchat.ui.markdown.syntax import parser

if TYPE_CHECKING:
    from markdown_it.token import Token

_EMPHASIS = {"strong_open": "bold", "em_open": "italic", "s_open": "strike"}
_LINK_STYLE = "underline accent"
_BARE_ADDRESS = re.compile(
    r"""\b(https?://(?:[^\s<>"`()\[\]。，、）]|\([^\s()]*\))+(?<![.,;:!?'*]))"""
)
# Longer text is parsed in pieces, which bounds the work that one more word can cause.
_PIECE_LENGTH = 2000


@dataclass(frozen=True)
class Link:
    """An http, https or mailto address. No other kind can be clicked."""

    url: str


@dataclass(frozen=True)
class DisplayedFormula:
    """Marks the one-line form of a formula that a paragraph may draw over several rows."""

    latex: str
    alone: bool
    """Whether the formula has one or more lines to itself in the source."""


def inline_spans(source: str, style: str, *, in_table: bool = False) -> list[Span]:
    spans: list[Span] = []
    start = 0
    while len(source) - start > _PIECE_LENGTH:
        limit = start + _PIECE_LENGTH
        # A cut between lines or sentences is the least likely to fall within a formula.
        ends = (source.rfind(mark, start, limit) + 1 for mark in ("\n", ". ", " "))
        end = next(filter(None, ends), limit)
        spans += parse_inline(source[start:end], style, in_table)
        start = end
    return [*spans, *parse_inline(source[start:], style, in_table)]


@lru_cache(256)
def parse_inline(source: str, style: str, in_table: bool = False) -> tuple[Span, ...]:
    """Parse inline text in one piece, however long that takes. `inline_spans` bounds the work."""
    tokens: list[Token] = []
    parser().inline.parse(source, parser(), {"in_table": in_table}, tokens)
    spans: list[Span] = []
    styles = [style]
    openings: list[tuple[Token, int]] = []
    for token in tokens:
        match token.type:
            case "strong_open" | "em_open" | "s_open":
                styles.append(f"{styles[-1]} {_EMPHASIS[token.type]}")
            case "strong_close" | "em_close" | "s_close":
                styles.pop()
            case "link_open":
                openings.append((token, len(spans)))
            case "link_close":
                link, label_start = openings.pop()
                spans[label_start:] = _link(spans[label_start:], link)
            case "image":
                spans += _link([Span(_single_line(token.content) or "image", styles[-1])], token)
            case "code_inline":
                code = token.content.replace("\\|", "|") if in_table else token.content
                spans += _linkify(_single_line(code), f"{styles[-1]} code_inline")
            case "inline_maths" | "display_maths":
                spans.append(_formula(token, styles[-1], in_table=in_table))
            case "hardbreak":
                spans.append(Span("\n"))
            case "text":
                lines = token.content.expandtabs(TAB_SIZE).split("\n")
                text = "\n".join([*(line.rstrip(" ") for line in lines[:-1]), lines[-1]])
                spans += _linkify(printable(text), styles[-1])
            case _:
                spans += _linkify(_single_line(token.content), styles[-1])
    return tuple(spans)


def _formula(token: "Token", style: str, *, in_table: bool) -> Span:
    from termchat.ui.maths.typesetting import inline_maths

    latex = token.content
    if in_table and latex.count("\\|") % 2:  # a lone `\|` is a bar escaped for the table
        latex = latex.replace("\\|", "|")
    text = inline_maths(latex)
    if text is None:
        return Span(token.markup.expandtabs(TAB_SIZE), f"{style} code_inline")
    if token.type == "display_maths":
        return Span(text, style, DisplayedFormula(latex, token.meta["alone"]))
    # Italics tell the variable from the word "a".
    return Span(text, f"{style} italic" if len(text) == 1 and text.isalpha() else style)


def _single_line(text: str) -> str:
    # In a link's title, an entity such as &#x202e; can spell a control character.
    return printable(text).replace("\t", " ").replace("\n", " ")


def _linkify(text: str, style: str) -> Iterator[Span]:
    for index, part in enumerate(_BARE_ADDRESS.split(text)):
        if index % 2:
            yield Span(part, f"{style} {_LINK_STYLE}", Link(part))
        elif part:
            yield Span(part, style)


def _link(label: list[Span], token: "Token") -> list[Span]:
    """Show a link's label, then its address unless the label is that: a label could mislead."""
    address = str(token.attrs.get("href") or token.attrs.get("src") or "")
    link = Link(address) if address else None
    spans = [Span(span.text, f"{span.style} {_LINK_STYLE}", link) for span in label]
    text = "".join(span.text for span in label)
    remarks = [] if address in (text, f"mailto:{text}") else [one_line(address)]
    if title := token.attrs.get("title"):
        remarks.append(_single_line(str(title)))
    if remarks:
        spans.append(Span(f" ({', '.join(remarks)})", "muted", link))
    return spans
