"""The tables of a session file that record what a reply was given of its documents."""

from typing import Annotated, Any

from msgspec import Meta

from termchat.core.passages import Passage, ReadingPart, ReadMode
from termchat.store.entry import Entry, Shape, listed

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _ReadingKeys(Shape):
    mode: ReadMode
    documents: Any = None
    read: _Count = 0
    total: _Count = 0
    passages: Any = None
    in_view: Any = None


class _PassageKeys(Shape):
    text: str
    name: str = ""
    where: str = ""


def reading_table(reading: ReadingPart) -> dict[str, Any]:
    table = {
        "mode": reading.mode,
        "documents": list(reading.documents),
        "read": reading.read,
        "total": reading.total,
        "passages": [vars(passage) for passage in reading.passages],
        "in_view": [vars(passage) for passage in reading.in_view],
    }
    return {key: value for key, value in table.items() if value}


def parse_readings(message: Entry, value: object) -> list[ReadingPart]:
    readings = []
    for number, raw in enumerate(listed(value), 1):
        entry = message.child(raw, f"documents_read {number}")
        keys = entry.read(_ReadingKeys)
        names = tuple(listed(keys.documents))
        if not all(isinstance(name, str) for name in names):
            raise entry.wrong("documents", keys.documents, "a list of names in quotes")
        passages, in_view = _passages(entry, keys.passages), _passages(entry, keys.in_view)
        readings.append(ReadingPart(keys.mode, names, passages, in_view, keys.read, keys.total))
    return readings


def _passages(entry: Entry, value: object) -> tuple[Passage, ...]:
    tables = (entry.child(raw, f"passage {n}") for n, raw in enumerate(listed(value), 1))
    keys = (table.read(_PassageKeys) for table in tables)
    return tuple(Passage(each.name, each.where, each.text) for each in keys)
