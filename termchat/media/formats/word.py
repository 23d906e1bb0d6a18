"""Extracts a Word document. What mammoth would drop is first rewritten as what it keeps."""
# mypy: disable-error-code="import-untyped"

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any
from zipfile import ZipFile

import mammoth
from lxml import etree

from termchat.media.formats.drawings import (
    Related,
    attribute,
    choose_alternatives,
    graphics,
    parse_xml,
    related_to,
)
from termchat.media.formats.equations import equation
from termchat.media.formats.markers import Markers
from termchat.media.formats.markup import extract_html
from termchat.media.formats.numbering import Numbering
from termchat.media.formats.result import Piece, paragraphs

_STYLES = "comment-reference => sup\np[style-name='Title'] => h1:fresh"
_STORY = re.compile(r"word/(document|footnotes|endnotes|comments|header|footer)\d*\.xml")
_WRAPPERS = ("fldSimple", "dir", "bdo", "ruby", "rubyBase")
_MEANINGFUL = ("vertAlign", "strike", "dstrike")
_IGNORED = re.compile(r"An unrecognised element was ignored: .*?(\w+)$")
_MOST_COLUMNS = 63


def extract_word(archive: ZipFile, markers: Markers) -> list[Piece]:
    parts = {
        name: archive.read(name) for name in archive.namelist() if name.endswith((".xml", ".rels"))
    }
    numbering, styles = (
        parse_xml(parts.get(f"word/{name}.xml", b"")) for name in ("numbering", "styles")
    )
    stories = {found: parse_xml(parts[found[0]]) for found in map(_STORY.fullmatch, parts) if found}
    margins = []
    for found, root in stories.items():
        choose_alternatives(root)
        _rewrite_drawings(root, related_to(archive, found[0]), markers)
        _rewrite_text(root, styles, markers)
        _rewrite_layout(root, Numbering(numbering, styles))
        parts[found[0]] = etree.tostring(root)
        if found[1] in ("header", "footer"):
            margins += [
                f"Page {found[1]}: {text}" for text in map(_text, root.iter("{*}p")) if text
            ]
    with ZipFile(rewritten := io.BytesIO(), "w") as packed:
        for name, data in parts.items():
            packed.writestr(name, data)
    result = mammoth.convert_to_html(rewritten, style_map=_STYLES)
    html = re.sub(r' ?<a href="#[a-z]+-ref-\d+">↑</a>', "", result.value)
    warnings = [message.message for message in result.messages]
    return [
        *extract_html(html, markers),
        Piece("header and footer", paragraphs(*dict.fromkeys(margins))),
        Piece("left out", paragraphs(*_losses(warnings, list(stories.values()), markers))),
    ]


def _rewrite_drawings(root: Any, related: Related, markers: Markers) -> None:
    """Put text or a marker in place of each drawing. Text boxes follow their paragraph."""
    for box in reversed(list(root.iter("{*}txbxContent"))):
        for paragraph in list(box.iterancestors("{*}p"))[:1]:
            for block in reversed(box):
                paragraph.addnext(block)
    for drawing in list(root.iter(*_names(root, "drawing", "pict", "object"))):
        if next(drawing.iterancestors(*_names(root, "del", "moveFrom")), None) is None:
            text = "\n".join(graphics(drawing, related, markers))
            drawing.getparent().replace(
                drawing, _run(root, f"\n{text}\n" if "\n" in text else text)
            )


def _rewrite_text(root: Any, styles: Any, markers: Markers) -> None:
    etree.strip_elements(root, *_names(root, "rt", "rubyPr"))
    etree.strip_tags(root, *_names(root, *_WRAPPERS), "{*}oMathPara")
    for maths in list(root.iter("{*}oMath")):
        maths.getparent().replace(maths, _run(root, equation(maths)))
    for inserted in list(root.iter("{*}altChunk")):
        paragraph = _element(root, "p", _run(root, markers.gap("inserted file")))
        inserted.getparent().replace(inserted, paragraph)
    by_name = {attribute(style, "styleId"): style for style in styles.iter("{*}style")}
    for named in list(root.iter("{*}rStyle")):
        style = by_name.get(attribute(named, "val"))
        for found in () if style is None else style.iter(*_names(root, *_MEANINGFUL)):
            named.getparent().append(root.makeelement(found.tag, found.attrib))
    for double in list(root.iter("{*}dstrike")):
        if attribute(double, "val") not in ("0", "false"):
            double.getparent().insert(0, _element(root, "strike"))


def _rewrite_layout(root: Any, numbering: Numbering) -> None:
    """Write each number into its paragraph, and start each row in its own column."""
    for paragraph in root.iter(*_names(root, "p")):
        deleted = paragraph.find("{*}pPr/{*}rPr/{*}del") is not None
        if not deleted and (label := numbering.label(paragraph)) is not None:
            no_list = _element(root, "numPr", _element(root, "ilvl"), _element(root, "numId"))
            for each in no_list:
                each.set(*_names(root, "val"), "0")
            paragraph.find("{*}pPr").insert(0, no_list)
            paragraph.insert(1, _run(root, label and f"{label} "))
    for skipped in root.findall(".//{*}trPr/{*}gridBefore"):
        count = attribute(skipped, "val")
        for _ in range(min(int(count), _MOST_COLUMNS) if count.isdecimal() else 0):
            skipped.getparent().addnext(_element(root, "tc"))


def _losses(warnings: Sequence[str], stories: Sequence[Any], markers: Markers) -> Iterator[str]:
    """Mark what mammoth says that it ignored, unless that was only formatting."""
    for warning in warnings:
        if "w:sym" in warning:
            yield markers.gap("symbol", warning.partition(": ")[2])
        elif found := _IGNORED.match(warning):
            for element in (each for root in stories for each in root.iter(f"{{*}}{found[1]}")):
                if (text := _text(element)) or found[1] in ("contentPart", "subDoc"):
                    yield markers.gap("unknown part", text)


def _text(element: Any) -> str:
    return "".join(each.text or "" for each in element.iter("{*}t")).strip()


def _names(root: Any, *names: str) -> list[str]:
    return [f"{{{etree.QName(root).namespace}}}{name}" for name in names]


def _element(root: Any, name: str, *children: Any) -> Any:
    element = root.makeelement(*_names(root, name))
    element.extend(children)
    return element


def _run(root: Any, text: str) -> Any:
    run = _element(root, "r")
    for number, line in enumerate(text.split("\n")):
        run.extend([_element(root, "br")] * bool(number) + [_element(root, "t")])
        run[-1].text = line
    return run
