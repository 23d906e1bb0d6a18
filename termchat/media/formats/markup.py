"""Turns HTML into the Markdown that a reader would see, cut at its headings."""

import re
from typing import Any

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from termchat.media.formats.result import Piece, paragraphs, table

_UNSEEN = "head, script, style, template, noscript, svg, iframe, [hidden]"
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")
_HEADINGS = [f"h{level}" for level in range(1, 7)]
_FENCE_OR_HEADING = re.compile(r"(?ms)^```.*?^```|^#{1,6} +([^\n]+)")
_LONGEST_HEADING = 80
_WIDEST_CELL = 100


def extract_html(html: str | bytes, *, page: bool = False) -> list[Piece]:
    """Convert HTML. A web `page` gains its title, and loses its menus and link addresses."""
    soup = BeautifulSoup(html, "lxml", huge_tree=True)
    title = soup.title.get_text(" ", strip=True) if soup.title and page else ""
    for tag in [*soup.select(_UNSEEN + ", nav" * page), *soup.find_all(style=_NOT_DISPLAYED)]:
        tag.extract()
    for link in soup.find_all("a"):
        if page or not str(link.get("href")).startswith(("http", "mailto:")):
            link.name = "span"
    for picture in soup.find_all("img"):
        picture.replace_with(f"[picture: {picture['alt']}]" if picture.get("alt") else "")
    for grid in reversed(soup.find_all("table")):
        _replace_table(grid)
    converter = MarkdownConverter(
        heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False
    )
    text = re.sub(r"\n{3,}", "\n\n", converter.convert_soup(soup))
    return by_heading(paragraphs(f"# {title}" if title not in text else "", text))


def by_heading(markdown: str) -> list[Piece]:
    pieces, start, where = [], 0, ""
    for found in _FENCE_OR_HEADING.finditer(markdown):
        if found[1]:
            pieces.append(Piece(where, markdown[start : found.start()].strip()))
            start, where = found.start(), found[1].strip("*¶# ")[:_LONGEST_HEADING]
    return [*pieces, Piece(where, markdown[start:].strip())]


def _replace_table(grid: Any) -> None:
    """Convert a table ourselves: markdownify ignores rowspan, and flattens a layout table."""
    if grid.find([*_HEADINGS, "pre", "section"]):
        for tag in (grid, *grid.find_all(["tr", "td", "th"])):
            tag.name = "div"
        return
    rows, spanning = [], dict[int, tuple[int, str]]()
    for number, tr in enumerate(grid.find_all("tr")):
        row = {column: text for column, (last, text) in spanning.items() if last >= number}
        column = 0
        for cell in tr.find_all(["td", "th"], recursive=False):
            while column in row:
                column += 1
            for block in cell.find_all(["p", "br", "li", "div"]):
                block.append(" ")
            row[column] = cell.get_text()
            spanning[column] = number + _span(cell, "rowspan") - 1, row[column]
            column += min(_span(cell, "colspan"), _WIDEST_CELL)
        rows.append([row.get(column, "") for column in range(max(row, default=0) + 1)])
    caption = grid.caption.get_text() if grid.caption else ""
    grid.name, grid.string = "section", paragraphs(caption, table(rows))


def _span(cell: Any, name: str) -> int:
    return max(int(cell[name]), 1) if cell.get(name, "").isdecimal() else 1
