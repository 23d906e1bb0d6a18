"""Turns HTML into the Markdown that a reader would see, cut at its headings."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from termchat.media.formats.markers import Markers
from termchat.media.formats.result import Piece, paragraphs, table
from termchat.media.formats.styles import Style, list_number, styled, tick_box

_UNSEEN = "head, script, style, template, noscript, [hidden]"
_EMBEDDED = {
    "iframe": "embedded page",
    "object": "embedded object",
    "embed": "embedded object",
    "video": "recording",
    "audio": "recording",
    "canvas": "drawing",
}
_STYLE_TAGS: dict[str, Style] = {
    "sup": "raised",
    "sub": "lowered",
    "s": "struck",
    "del": "struck",
    "strike": "struck",
}
_STYLE_RULES = {
    "sup": re.compile(r"vertical-align\s*:\s*super"),
    "sub": re.compile(r"vertical-align\s*:\s*sub"),
    "s": re.compile(r"text-decoration[^;]*line-through"),
}
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")
_HEADINGS = [f"h{level}" for level in range(1, 7)]
_FENCE_OR_HEADING = re.compile(r"(?ms)^```.*?^```|^#{1,6} +([^\n]+)")
_LONGEST_HEADING = 80
_WIDEST_CELL = 100


def extract_html(
    html: str | bytes,
    markers: Markers,
    linked: Callable[[str], bytes] = lambda _: b"",
    *,
    page: bool = False,
) -> list[Piece]:
    """Convert HTML. A web `page` gains its title, and loses its menus and link addresses.

    `linked` gives the image that a link leads to, where the same file holds it.
    """
    soup = BeautifulSoup(html, "lxml", huge_tree=True)
    title = soup.title.get_text(" ", strip=True) if soup.title and page else ""
    for tag in [*soup.select(_UNSEEN + ", nav" * page), *soup.find_all(style=_NOT_DISPLAYED)]:
        tag.extract()
    for link in soup.find_all("a"):
        if page or not str(link.get("href")).startswith(("http", "mailto:")):
            link.name = "span"
    _mark_what_is_not_text(soup, markers, linked)
    _write_out_formatting(soup)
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


def _mark_what_is_not_text(soup: Any, markers: Markers, linked: Callable[[str], bytes]) -> None:
    for picture in soup.find_all(["img", "image"]):
        alt = picture.get("alt")
        if data := linked(unquote(picture.get("src") or picture.get("xlink:href", ""))):
            picture.string = markers.image_file(data, alt or "")
        elif alt != "" and picture.get("width") != "1":  # an ornament, or a mail's tracker
            picture.string = markers.gap("linked picture", alt or "")
        picture.name = "span"
    for drawing in soup.find_all("svg"):  # one without words is mostly an icon
        words = " ".join(each.get_text() for each in drawing.find_all("text"))
        drawing.replace_with(*drawing.find_all("span"), words and markers.gap("drawing", words))
    for tag in soup.find_all(list(_EMBEDDED)):
        tag.insert_before(markers.gap(_EMBEDDED[tag.name], tag.get("title", "")))
        # The parser takes all that follows an <embed> for its content.
        tag.unwrap() if tag.name == "embed" else tag.extract()
    for maths in soup.find_all("math"):
        source = maths.find("annotation", encoding="application/x-tex")
        latex = source.get_text() if source else maths.get("alttext")
        maths.replace_with(f"${latex}$" if latex else markers.gap("equation", maths.get_text(" ")))


def _write_out_formatting(soup: Any) -> None:
    """Put into the text what markdownify drops, and what a table's cell would lose."""
    for box in soup.find_all("input", type=["checkbox", "radio"]):
        box.replace_with(tick_box(box.has_attr("checked")))
    for name, rule in _STYLE_RULES.items():
        for span in soup.find_all("span", style=rule):
            span.name = name
    for tag in reversed(soup.find_all(list(_STYLE_TAGS))):
        if not tag.find(["p", "div", "table", "li"]):
            tag.name, tag.string = "span", styled(tag.get_text(), _STYLE_TAGS[tag.name])
    for lettered in soup.find_all("ol", type=["a", "A", "i", "I"]):
        lettered.name, items = "ul", lettered.find_all("li", recursive=False)
        for number, item in enumerate(items, _number(lettered, "start")):
            item.insert(0, f"{list_number(number, lettered['type'])}. ")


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
            spanning[column] = number + _number(cell, "rowspan") - 1, row[column]
            column += min(_number(cell, "colspan"), _WIDEST_CELL)
        rows.append([row.get(column, "") for column in range(max(row, default=0) + 1)])
    caption = grid.caption.get_text() if grid.caption else ""
    grid.name, grid.string = "section", paragraphs(caption, table(rows))


def _number(tag: Any, name: str) -> int:
    return max(int(tag[name]), 1) if tag.get(name, "").isdecimal() else 1
