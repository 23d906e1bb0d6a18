"""Extracts a mail: its headers, its text, and the text of what is attached."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.message import MIMEPart
from typing import Any

from termchat.core.text import one_line, valid_unicode
from termchat.media.decoding import decode
from termchat.media.formats.markers import Markers
from termchat.media.formats.markup import extract_html
from termchat.media.formats.result import Piece, paragraphs

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
ExtractFile = Callable[[bytes, str], list[Piece]]


def extract_mail(data: bytes, markers: Markers, extract_file: ExtractFile) -> list[Piece]:
    """`extract_file` is given the content and the name of each attachment."""
    if not re.search(rb"\n\r?\n", data):  # an editor has changed the line that ends the headers
        data = b"\n".join(line.rstrip() for line in data.splitlines())
    mail = message_from_bytes(data, policy=policy.default)
    headers = [f"{name}: {value}" for name in _HEADERS for value in mail.get_all(name, ())]
    texts, attached = ["\n".join(headers)], []
    parts = list(_parts(mail))
    by_link = {f"cid:{str(part['Content-ID']).strip('<>')}": part for part in parts}
    placed = set()

    def linked(link: str) -> bytes:
        placed.add(id(part := by_link.get(link)))
        return b"" if part is None else _content(part)

    for part in (each for each in parts if id(each) not in placed):
        name, kind = one_line(part.get_filename() or ""), part.get_content_type()
        if kind == "text/html":
            pieces = extract_html(_text(part), markers, linked, page=True)
        elif kind == "text/plain":
            pieces = [Piece("", _text(part))]
        else:
            name = name or kind
            pieces = extract_file(_content(part), name)
        if name:
            attached.append(Piece(name, f"## Attachment: {name}"))
            attached += [replace(p, where=f"{name}, {p.where}".removesuffix(", ")) for p in pieces]
        else:
            texts += [piece.text for piece in pieces]
    return [Piece("mail", valid_unicode(paragraphs(*texts))), *attached]


def _parts(part: Any) -> Iterator[MIMEPart]:
    """Yield the parts that a mail program shows. Of alternatives, that is the richest."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    inner = list(part.iter_parts())
    if part.get_content_subtype() == "alternative":
        usual = ("text/plain", "text/html")
        shown = [each for each in inner if each.is_multipart() or each.get_content_type() in usual]
        inner = shown[-1:] + [each for each in inner if each not in shown]
    for each in inner:
        yield from _parts(each)


def _content(part: Any) -> bytes:
    """A forwarded mail has no bytes of its own, as it is parsed with the one around it."""
    if part.is_multipart():
        return b"".join(each.as_bytes() for each in part.get_payload())
    return part.get_payload(decode=True) or b""


def _text(part: MIMEPart) -> str:
    data = _content(part)
    try:
        return data.decode(part.get_content_charset("utf-8"))
    except (LookupError, ValueError):  # the charset is unknown, or wrong
        return decode(data).text
