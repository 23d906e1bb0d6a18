"""The shown branch as one long sheet of rows, laid out only where somebody looks."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

from termchat.core.conversation import Message
from termchat.core.prompt import File
from termchat.ui.transcript.attachments import Locate
from termchat.ui.transcript.entry import Entry, Look

_KEPT_ENTRIES = 256
_TYPICAL_WIDTH = 80


class Place(NamedTuple):
    """A row of the sheet. It stays valid when other messages change their height."""

    message: int
    """The index in the branch."""
    row: int


class Sheet:
    def __init__(self, locate: Locate, request_picture: Callable[[Entry, File], None]) -> None:
        self.width = _TYPICAL_WIDTH
        self.messages: list[Message] = []
        self.branches: Mapping[int, tuple[int, int]] = {}
        self.streaming_id: int | None = None
        self.context_start: int | None = None
        self.unfolded: set[int] = set()
        self._locate = locate
        self._request_picture = request_picture
        self._entries: OrderedDict[int, Entry] = OrderedDict()
        self._rows_above: list[int] = []

    def __len__(self) -> int:
        return len(self.messages)

    def replace(self, messages: list[Message], *, fresh: bool) -> None:
        self.messages = messages
        self._rows_above = []
        if fresh:
            self._entries.clear()
            self.unfolded.clear()

    def index_of(self, message_id: int) -> int | None:
        indices = reversed(range(len(self)))
        return next((index for index in indices if self.messages[index].id == message_id), None)

    def entry(self, index: int) -> Entry:
        message = self.messages[index]
        entry = self._entries.pop(message.id, None) or Entry(self._locate, self._request_picture)
        self._entries[message.id] = entry
        if len(self._entries) > _KEPT_ENTRIES:
            self._entries.popitem(last=False)
        look = Look(
            self.width,
            self.branches.get(message.id),
            streaming=message.id == self.streaming_id,
            unfolded=message.id in self.unfolded,
            starts_context=message.id == self.context_start,
        )
        entry.update(message, look)
        return entry

    def height(self, index: int) -> int:
        return len(self.entry(index).rows)

    def fraction_above(self, place: Place) -> float:
        """Roughly how much of the sheet lies above a place, from 0 to 1."""
        above = self._estimates()
        start, end = above[place.message : place.message + 2]
        return (start + (end - start) * place.row / self.height(place.message)) / above[-1]

    def place_at(self, fraction: float) -> Place:
        """The inverse of `fraction_above`."""
        above = self._estimates()
        target = fraction * above[-1]
        index = min(bisect_right(above, target), len(self)) - 1
        start, end = above[index : index + 2]
        return Place(index, int(self.height(index) * (target - start) / (end - start)))

    def _estimates(self) -> list[int]:
        if not self._rows_above:
            self._rows_above = [0, *accumulate(map(_estimate, self.messages))]
        self._rows_above[-1] = self._rows_above[-2] + _estimate(self.messages[-1])
        return self._rows_above


def _estimate(message: Message) -> int:
    return 3 + len(message.text) // _TYPICAL_WIDTH + message.text.count("\n")
