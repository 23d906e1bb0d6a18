"""Extracts what Office's formats have in common: pictures, charts, SmartArt and their text."""
# mypy: disable-error-code="import-untyped"

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any
from zipfile import ZipFile

from lxml import etree

from termchat.media.formats.equations import equation
from termchat.media.formats.markers import Markers
from termchat.media.formats.result import paragraphs, table
from termchat.media.formats.styles import Style, styled

Related = Callable[[str], bytes]
"""Gives the part that a relationship's id leads to. It is empty if that is outside the file."""
_RECORDINGS = ("{*}videoFile", "{*}audioFile", "{*}wavAudioFile")
_SHEET_DRAWING = re.compile(r"xl/drawings/\w+\.xml")
_OBJECTS = ("{*}oleObj", "{*}OLEObject")


def parse_xml(data: bytes) -> Any:
    return etree.fromstring(
        data or b"<none/>", etree.XMLParser(resolve_entities=False, huge_tree=True)
    )


def linked_part(archive: ZipFile, source: str, link: str) -> bytes:
    """Read what a part links to. It is empty if that is damaged, or outside the file."""
    path = posixpath.normpath(posixpath.join("/", posixpath.dirname(source), link))
    with suppress(Exception):  # each kind of damage has its own error
        return archive.read(path.lstrip("/"))
    return b""


def related_to(archive: ZipFile, source: str) -> Related:
    links = parse_xml(linked_part(archive, source, f"_rels/{posixpath.basename(source)}.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return lambda key: linked_part(archive, source, targets.get(key, ""))


def attribute(element: Any, name: str, usual: str = "") -> str:
    """Return an attribute in any namespace, since Strict files have their own."""
    items = () if element is None else element.attrib.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), usual)


def choose_alternatives(root: Any) -> None:
    """Replace each `mc:AlternateContent` by its branch with text, or else by its fallback."""
    for either in reversed(list(root.iter("{*}AlternateContent"))):
        with_text = [branch for branch in either if branch.find(".//{*}t") is not None]
        for child in list((with_text or either[-1:] or [()])[0]):
            either.addprevious(child)
        either.getparent().remove(either)


def text_of(body: Any) -> str:
    """Return the paragraphs of a shape, a cell or a title, indented by their levels."""
    return "\n".join(
        "  " * int(attribute(paragraph.find("{*}pPr"), "lvl", "0")) + _paragraph(paragraph)
        for paragraph in (() if body is None else body.iter("{*}p"))
    )


def _paragraph(paragraph: Any) -> str:
    runs = ((style, "".join(map(_run, run))) for style, run in groupby(paragraph, _style))
    return "".join(styled(text, style) if style else text for style, text in runs)


def _run(run: Any) -> str:
    if equations := run.findall(".//{*}oMath"):
        return " ".join(map(equation, equations))
    return "\n" if str(run.tag).endswith("}br") else run.findtext("{*}t", "")


def _style(run: Any) -> Style | None:
    properties = run.find("{*}rPr")
    if attribute(properties, "strike", "noStrike") != "noStrike":
        return "struck"
    baseline = attribute(properties, "baseline").strip("0.%")
    return ("lowered" if baseline.startswith("-") else "raised") if baseline else None


def graphics(drawing: Any, related: Related, markers: Markers) -> Iterator[str]:
    """Yield the text or the marker of each picture, chart and so on in a drawing."""
    described = (attribute(e, "descr") for e in drawing.iter("{*}docPr", "{*}cNvPr"))
    description = next(filter(None, described), "")
    for _ in drawing.iter(*_RECORDINGS):
        yield markers.gap("recording", description)
        return
    for embedded in drawing.iter(*_OBJECTS):
        program = attribute(embedded, "progId") or attribute(embedded, "ProgID")
        yield markers.gap("embedded object", description or program)
        return
    for image in drawing.iter("{*}blip", "{*}imagedata"):
        data = related(attribute(image, "embed") or attribute(image, "id"))
        yield markers.image_file(data, description)
    readers = {"chart": ("chart", "id", _chart), "diagram": ("relIds", "dm", _diagram)}
    for kind, (tag, link, text) in readers.items():
        for found in drawing.iter(f"{{*}}{tag}"):
            try:
                shown = text(parse_xml(related(attribute(found, link))))
            except (etree.XMLSyntaxError, ValueError):  # it is no reason to refuse the document
                shown = ""
            yield shown or markers.gap(kind, description)


def sheet_drawings(archive: ZipFile, markers: Markers) -> Iterator[str]:
    """Yield what lies over a workbook's cells. The figures of a chart are in those already."""
    for name in filter(_SHEET_DRAWING.fullmatch, archive.namelist()):
        related = related_to(archive, name)
        for anchor in parse_xml(linked_part(archive, "", name)):
            yield text_of(anchor)
            if anchor.find(".//{*}chart") is None:
                yield from graphics(anchor, related, markers)
            else:
                yield markers.gap("chart")


def _chart(root: Any) -> str:
    """Give a chart's titles, and the figures that it was drawn from."""
    titles = (text_of(each) or each.findtext(".//{*}v", "") for each in root.iter("{*}title"))
    title, *axes = [" ".join(each.split()) for each in titles] or [""]
    rows: list[list[str]] = []
    heading = None
    for series in root.iter("{*}ser"):
        if (categories := _points(series, "cat", "xVal")) != heading:
            rows.append(["Chart", *(heading := categories)])
        name = series.findtext("{*}tx//{*}v") or "Values"
        rows.append([name, *_points(series, "val", "yVal")])
    if not any(row[1:] for row in rows):
        return ""
    named = ", ".join(filter(None, axes))
    return paragraphs(title and f"Chart: {title}", named and f"Axes: {named}", table(rows))


def _points(series: Any, *names: str) -> list[str]:
    """List a series' values or categories. A category of several levels names them all."""
    points: dict[int, str] = {}
    for point in (each for name in names for each in series.iterfind(f"{{*}}{name}//{{*}}pt")):
        index, value = int(point.get("idx", 0)), _shown(point)
        points[index] = f"{value} {points.get(index, '')}".strip()
    return [points.get(index, "") for index in range(max(points, default=-1) + 1)]


def _shown(point: Any) -> str:
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    value, form = point.findtext("{*}v", ""), point.getparent().findtext("{*}formatCode")
    try:
        if form and is_date_format(form):
            return str(from_excel(float(value))).removesuffix(" 00:00:00")
        if form:
            return f"{float(value) * 100:.12g}%" if "%" in form else f"{float(value):.15g}"
    except (ValueError, OverflowError):
        pass
    return str(value)


def _diagram(root: Any) -> str:
    """Give SmartArt as the nested list that it was typed as."""
    texts = {point.get("modelId"): text_of(point.find("{*}t")) for point in root.iter("{*}pt")}
    links = [link for link in root.iter("{*}cxn") if link.get("type", "parOf") == "parOf"]
    children: dict[str, list[str]] = {}
    for link in sorted(links, key=lambda link: int(link.get("srcOrd", 0))):
        children.setdefault(link.get("srcId"), []).append(link.get("destId"))

    def lines(point: str, depth: int) -> Iterator[str]:
        if text := " ".join(texts.pop(point, "").split()):
            yield f"{'  ' * depth}- {text}"
        for child in children.pop(point, ()):
            yield from lines(child, depth + bool(text))

    below = {link.get("destId") for link in links}
    tops = [point for point in texts if point not in below]
    return "\n".join(line for point in tops for line in lines(point, 0))
