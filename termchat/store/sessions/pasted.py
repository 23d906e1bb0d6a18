"""Stores which stretches of a message's text were pasted. They decide only what is shown folded."""

from typing import Any

import msgspec

from termchat.core.message import Message


class _SpanKeys(msgspec.Struct, forbid_unknown_fields=True):
    start: int
    end: int


def pasted_key(message: Message) -> dict[str, Any]:
    spans = [{"start": start, "end": end} for start, end in message.pasted]
    return {"pasted": spans} if spans else {}


def take_pasted(extra: dict[str, Any], text: str) -> tuple[tuple[int, int], ...]:
    """Remove the key from a table's unknown ones. Spans that an edit has spoilt are forgotten."""
    if "pasted" not in extra:
        return ()
    try:
        spans = msgspec.convert(extra["pasted"], list[_SpanKeys])
    except msgspec.ValidationError:  # somebody's own key, from before this one had a meaning
        return ()
    del extra["pasted"]
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(text)]
    in_order = edges == sorted(edges)
    return tuple((span.start, span.end) for span in spans if in_order and span.start < span.end)
