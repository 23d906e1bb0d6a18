"""Lays out the shown branch as one long column of rows, but only where somebody looks."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, takewhile
from operator import is_
from typing import NamedTuple

from termchat.core.calls import paired
from termchat.core.message import Attachment, Message
from termchat.ui.transcript.attachments import Locate
from termchat.ui.transcript.calls import RoundView
from termchat.ui.transcript.message_view import MessageView, ViewOptions

_KEPT_VIEWS = 256
_TYPICAL_WIDTH = 80


class RowPosition(NamedTuple):
    """A row of the branch. It stays valid when other messages change their height."""

    message: int
    """The message's index in the branch."""
    row: int


class BranchLayout:
    """Lays out a branch's messages on demand, and keeps the latest views."""

    def __init__(
        self, locate: Locate, request_thumbnail: Callable[[MessageView, Attachment], None]
    ) -> None:
        self.width = _TYPICAL_WIDTH
        self.messages: list[Message] = []
        """The branch less the tools' results, which show within the replies that made the calls."""
        self.results: dict[int, list[Message]] = {}
        self.unfolded_calls: dict[int, frozenset[int]] = {}
        self.branches: Mapping[int, tuple[int, int]] = {}
        self.streaming_id: int | None = None
        self.context_start: int | None = None
        self.unfolded: set[int] = set()
        self.as_source: set[int] = set()
        self.pointed_at: tuple[int | None, ...] = ()
        """The indices of the messages under the cursor and the mouse."""
        self._new_view = partial(MessageView, locate, request_thumbnail)
        self._views: OrderedDict[int, MessageView] = OrderedDict()
        self._rows_above = [0]
        """The estimated number of rows above each message, as far as it has been worked out."""

    def __len__(self) -> int:
        return len(self.messages)

    def replace(self, messages: Sequence[Message], *, fresh: bool) -> None:
        before, self.messages, self.results = self.messages, [], {}
        for message in messages:
            if message.role != "tool":
                self.messages.append(message)
            elif self.messages:
                self.results.setdefault(self.messages[-1].id, []).append(message)
        same = sum(takewhile(bool, map(is_, before[:-1], self.messages)))
        del self._rows_above[same + 1 :]
        if fresh:
            self._views.clear()
            self.unfolded.clear()
            self.unfolded_calls.clear()
            self.as_source.clear()

    def index_of(self, message_id: int) -> int | None:
        """Return a message's index. For a tool's result, return that of the reply that shows it."""
        owners = (
            id_ for id_, each in self.results.items() if any(r.id == message_id for r in each)
        )
        message_id, indices = next(owners, message_id), reversed(range(len(self)))
        return next((index for index in indices if self.messages[index].id == message_id), None)

    def view(self, index: int) -> MessageView:
        message = self.messages[index]
        view = self._views.pop(message.id, None) or self._new_view()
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
            round=self._round(index),
        )
        view.update(message, options)
        return view

    def height(self, index: int) -> int:
        return len(self.view(index).rows)

    def fraction_above(self, position: RowPosition) -> float:
        """Estimate how much of the branch lies above a position, from 0 to 1."""
        above = self._estimate_rows_above()
        start, end = above[position.message : position.message + 2]
        return (start + (end - start) * position.row / self.height(position.message)) / above[-1]

    def position_at(self, fraction: float) -> RowPosition:
        """Return the position that has this `fraction_above` it."""
        above = self._estimate_rows_above()
        target = fraction * above[-1]
        index = min(bisect_right(above, target), len(self)) - 1
        start, end = above[index : index + 2]
        return RowPosition(index, int(self.height(index) * (target - start) / (end - start)))

    def _round(self, index: int) -> RoundView:
        message, start = self.messages[index], index
        while self._continues_reply(start):
            start -= 1
        earlier = self.messages[start:index]
        _, calls = next(paired([message, *self.results.get(message.id, ())]))
        return RoundView(
            calls,
            self.unfolded_calls.get(message.id, frozenset()),
            first=start == index,
            last=not self._continues_reply(index + 1),
            earlier_tokens=sum(m.usage.completion_tokens for m in earlier if m.usage),
        )

    def _continues_reply(self, index: int) -> bool:
        """Tell whether a message is a further round of the reply before it."""
        if not 0 < index < len(self) or self.messages[index].role != "assistant":
            return False
        return bool(self.messages[index - 1].tool_calls)

    def _estimate_rows_above(self) -> list[int]:
        above = self._rows_above
        del above[len(self) :]  # the last message may have grown
        rest = map(_estimate_height, self.messages[len(above) - 1 :])
        above += accumulate(rest, initial=above.pop())
        return above


def _estimate_height(message: Message) -> int:
    return 3 + len(message.text) // _TYPICAL_WIDTH + message.text.count("\n")
