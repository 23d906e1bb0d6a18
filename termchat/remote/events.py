"""Reads server-sent events from bytes that may be split anywhere.

Not httpx-sse: that drops llama-server's `error:` field, and buffers an endless line without limit.
"""

import codecs
import re

from termchat.core.errors import TermchatError

MAX_EVENT = 2**24
# Not `splitlines`, which httpx uses: that also breaks at U+2028 and others that JSON may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


class EventReader:
    """Collects the pieces of a response, and gives the data of each event once it is whole."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line = ""
        self._data = ""
        self._after_return = False

    def feed(self, piece: bytes) -> list[str]:
        """The data of each event that `piece` completes."""
        text = self._decoder.decode(piece)
        if not text:
            return []
        fresh = text.removeprefix("\n") if self._after_return else text
        self._after_return = text.endswith("\r")
        lines = _LINE_END.split(fresh)
        lines[0] = self._line + lines[0]
        self._line = lines.pop()
        if len(self._line) + len(self._data) > MAX_EVENT:
            raise TermchatError("remote", "The server sent an event without end. Check its log.")
        return [data for line in lines if (data := self._take(line))]

    def flush(self) -> list[str]:
        """A last event whose lines are whole, but which no blank line followed."""
        return list(filter(None, [self._take("")]))

    def _take(self, line: str) -> str:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data += value + "\n"
        elif name == "error":  # how older builds of llama-server report a failure
            self._data += f'{{"error": {value}}}\n'
        elif not line:
            data, self._data = self._data[:-1], ""
            return data
        return ""
