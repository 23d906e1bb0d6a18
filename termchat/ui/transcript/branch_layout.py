"""The shown branch as one long column of rows, laid out only where somebody looks."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

from termchat.core.message import Attachment, Message
from termchat.ui.transcript.attachments import Locate
from termchat.ui.transcript.message_view import MessageView, ViewOptions

_KEPT_VIEWS = 256
_TYPICAL_WIDTH = 80


class RowPosition(NamedTuple):
    """A row of the branch. It stays valid when other messages change their height."""

    message: int
    """The index in the branch."""
    row: int


class BranchLayout:
    """Lays out a branch's messages on demand, and keeps the latest views."""

    def __init__(
        self, locate: Locate, request_picture: Callable[[MessageView, Attachment], None]
    ) -> None:
        self.width = _TYPICAL_WIDTH
        self.messages: list[Message] = []
        self.branches: Mapping[int, tuple[int, int]] = {}
        self.streaming_id: int | None = None
        self.context_start: int | None = None
        self.unfolded: set[int] = set()
        self.as_source: set[int] = set()
        self.pointed_at: tuple[int | None, ...] = ()
        """The indices of the messages under the cursor and the mouse."""
        self._locate = locate
        self._request_picture = request_picture
        self._views: OrderedDict[int, MessageView] = OrderedDict()
        self._rows_above: list[int] = []

    def __len__(self) -> int:
        return len(self.messages)

    def replace(self, messages: list[Message], *, fresh: bool) -> None:
        self.messages = messages
        self._rows_above = []
        if fresh:
            self._views.clear()
            self.unfolded.clear()
            self.as_source.clear()

    def index_of(self, message_id: int) -> int | None:
        indices = reversed(range(len(self)))
        return next((index for index in indices if self.messages[index].id == message_id), None)

    def view(self, index: int) -> MessageView:
        message = self.messages[index]
        view = self._views.pop(message.id, None) or MessageView(self._locate, self._request_picture)
        self._views[message.id] = view
        if len(self._views) > _KEPT_VIEWS:
            self._views.popitem(last=False)
        latest_reply = index == len(self) - 1 and message.role == "assistant"
        options = ViewOptions(
            self.width,
            self.branches.get(message.id),
            streaming=message.id == self.streaming_id,
            unfolded=message.id in self.unfolded,
            starts_context=message.id == self.context_start,
            as_source=message.id in self.as_source,
            with_buttons=latest_reply or index in self.pointed_at,
        )
        view.update(message, options)
        return view

    def height(self, index: int) -> int:
        return len(self.view(index).rows)

    def fraction_above(self, place: RowPosition) -> float:
        """Roughly how much of the branch lies above a place, from 0 to 1."""
        above = self._estimates()
        start, end = above[place.message : place.message + 2]
        return (start + (end - start) * place.row / self.height(place.message)) / above[-1]

    def position_at(self, fraction: float) -> RowPosition:
        """The inverse of `fraction_above`."""
        above = self._estimates()
        target = fraction * above[-1]
        index = min(bisect_right(above, target), len(self)) - 1
        start, end = above[index : index + 2]
        return RowPosition(index, int(self.height(index) * (target - start) / (end - start)))

    def _estimates(self) -> list[int]:
        if not self._rows_above:
            self._rows_above = [0, *accumulate(map(_estimate, self.messages))]
        self._rows_above[-1] = self._rows_above[-2] + _estimate(self.messages[-1])
        return self._rows_above


def _estimate(message: Message) -> int:
    return 3 + len(message.text) // _TYPICAL_WIDTH + message.text.count("\n")
