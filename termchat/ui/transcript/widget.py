"""The transcript: shows one branch of a conversation, and reports what the user wants of it."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset, clamp
from textual.message import Message as Event

from termchat.core.message import Message
from termchat.core.text import printable
from termchat.ui.markdown.code import CodeButton
from termchat.ui.markdown.inline import Link
from termchat.ui.markdown.rows import Row, width_of
from termchat.ui.transcript.attachments import OpenAttachment
from termchat.ui.transcript.branch_layout import RowPosition
from termchat.ui.transcript.buttons import MessageButton
from termchat.ui.transcript.calls import ToggleCall
from termchat.ui.transcript.canvas import Canvas
from termchat.ui.transcript.context_notes import OpenSource
from termchat.ui.transcript.message_view import SwitchBranch, ToggleFold
from termchat.ui.transcript.painter import LEFT_MARGIN
from termchat.ui.transcript.selection import Point, character_at, line_at, matches, word_at

_WHEEL_ROWS = 3
_PAGE_OVERLAP = 2


class Transcript(Canvas, can_focus=True):
    """The conversation widget: adds keys, the mouse and a message cursor to the canvas."""

    # Selecting text or opening a link should not take the keyboard from the composer.
    FOCUS_ON_CLICK = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)", "Previous message", show=False, id="transcript.up"),
        Binding("down", "step(1)", "Next message", show=False, id="transcript.down"),
        Binding("pageup", "page(-1)", "Page up", show=False, id="transcript.page_up"),
        Binding("pagedown", "page(1)", "Page down", show=False, id="transcript.page_down"),
        Binding("home", "first", "First message", show=False, id="transcript.first"),
        Binding("end", "last", "Last message", show=False, id="transcript.last"),
    ]

    @dataclass
    class Clicked(Event):
        target: Hashable
        """The action of the span that was clicked. A `CodeButton` comes paired with its block."""

    _pressed_at: Offset | None = None

    @property
    def streaming_id(self) -> int | None:
        return self._branch.streaming_id

    @property
    def following(self) -> bool:
        return self._viewport.following

    @property
    def cursor(self) -> Message | None:
        """The message under the cursor, which shows with the focus or after `reveal`."""
        return None if self._cursor is None else self._branch.messages[self._cursor]

    def show(
        self,
        messages: Sequence[Message],
        branches: Mapping[int, tuple[int, int]],
        *,
        fresh: bool = False,
    ) -> None:
        """Show a branch. `branches` has the position and count of each message with siblings."""
        shown = (message for message in messages if message.role != "tool")
        pairs = enumerate(zip(self._branch.messages, shown, strict=False))
        fork = None if fresh else next((i for i, (old, new) in pairs if old.id != new.id), None)
        if fork is not None:
            # Siblings are compared from their first row, however long they are.
            self._viewport.move_to(min(self._viewport.top(), RowPosition(fork, 0)))
        if fresh or fork is not None:
            self._select(None)
        self._branch.replace(messages, fresh=fresh)
        self._branch.branches = branches
        if self._cursor is not None or self.has_focus:
            self._set_cursor(len(messages) if self._cursor is None else self._cursor)
        if fresh:
            self.follow()
        else:
            self._redraw()

    def stream(self, message: Message) -> None:
        """Redraw the last message, which has grown, unless another branch is being shown."""
        messages = self._branch.messages
        if messages and messages[-1].id == message.id:
            messages[-1] = message
            self._redraw()

    def set_streaming(self, message_id: int | None) -> None:
        self._branch.streaming_id = message_id
        self._redraw()

    def set_context_start(self, message_id: int | None) -> None:
        """Draw a rule above the first message that the model sees."""
        self._branch.context_start = message_id
        self._redraw()

    def follow(self) -> None:
        """Jump to the end, and keep to it until the user scrolls up."""
        self._viewport.follow()
        self._set_cursor(len(self._branch) if self.has_focus else None)
        self._redraw()

    def scroll_rows(self, rows: int) -> None:
        self._viewport.scroll(rows)
        self._after_scrolling()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_rows(pages * max(self._viewport.height - _PAGE_OVERLAP, 1))

    def move_cursor(self, delta: int) -> None:
        self._set_cursor(len(self._branch) if self._cursor is None else self._cursor + delta)
        if self._cursor is not None:
            self._viewport.scroll_into_view(*self._row_range(self._cursor))
        self._redraw()

    def highlight(self, *texts: str) -> None:
        """Mark where the texts occur, in any letter case. With none, clear the marks."""
        either = "|".join(re.escape(printable(text)) for text in texts if text)
        self._pattern = re.compile(either, re.IGNORECASE) if either else None
        self._redraw()

    def reveal(self, message_id: int) -> None:
        """Put the cursor on a message, and scroll to it or to the first highlight within it."""
        index = self._branch.index_of(message_id)
        if index is None:
            return
        self._cursor = index
        first, last = self._row_range(index)
        match = self._first_match(index)
        if not self._viewport.top() <= first <= last <= self._viewport.bottom():
            self._viewport.move_to(first)
        if match and match > self._viewport.bottom():
            self._viewport.move_to(self._viewport.moved(match, -(self._viewport.height // 3)))
        self._redraw()

    def toggle_thinking(self, message_id: int) -> None:
        index = self._branch.index_of(message_id)
        if index is not None and self._branch.messages[index].folded:
            self._keep_in_view(RowPosition(index, 0))
            self._branch.unfolded ^= {message_id}
            self._redraw()

    def toggle_calls(self, message: Message) -> None:
        """Unfold all of a reply's calls, or fold them if any is unfolded."""
        index, unfolded = self._branch.index_of(message.id), self._branch.unfolded_calls
        if index is not None and message.tool_calls:
            self._keep_in_view(RowPosition(index, 0))
            count = 0 if unfolded.get(message.id) else len(message.tool_calls)
            unfolded[message.id] = frozenset(range(count))
            self._redraw()

    def toggle_source(self, message_id: int) -> None:
        """Show a message as it was written, or formatted again."""
        self._branch.as_source ^= {message_id}
        self._select(None)
        self._redraw()

    def action_step(self, delta: int) -> None:
        """Move the cursor, once all of its message has been scrolled through."""
        if self._cursor is not None:
            first, last = self._row_range(self._cursor)
            top, bottom = self._viewport.top(), self._viewport.bottom()
            if first < top <= last if delta < 0 else first <= bottom < last:
                hidden = top.row if delta < 0 else last.row - bottom.row
                self.scroll_rows(delta * min(hidden, self._viewport.height // 4 + 1))
                return
        self.move_cursor(delta)

    def action_page(self, pages: int) -> None:
        self.scroll_pages(pages)

    def action_first(self) -> None:
        self._set_cursor(0)
        self._viewport.move_to(RowPosition(0, 0))
        self._redraw()

    def action_last(self) -> None:
        self.follow()

    def on_focus(self) -> None:
        visible = self._visible_messages()
        if visible and self._cursor not in visible:
            self._cursor = visible[-1]
        self.call_next(self._redraw)  # by then, has_focus is up to date

    def on_blur(self) -> None:
        if self.app.app_focus:  # the cursor outlasts a visit to another window
            self._cursor = None
        self.call_next(self._redraw)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(_WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._pressed_at = event.offset

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Show a hovered message's buttons, and scroll when a selection is dragged to an edge."""
        before, self._mouse_y = self._hovered(), event.y
        if self._hovered() != before:
            self._redraw()
        if event.button and self.text_selection and event.y in (0, self._viewport.height - 1):
            self.scroll_rows(1 if event.y else -1)

    def on_leave(self) -> None:
        self._mouse_y = None
        self._redraw()

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # a double click would select every message
        dragged = event.offset != self._pressed_at
        if dragged or event.button != 1 or event.y >= len(self._positions):
            return
        if event.x == self.size.width - 1 and not self.following:
            self._viewport.move_to(self._branch.position_at(event.y / max(self.size.height - 1, 1)))
            self._after_scrolling()
            return
        position, row = self._positions[event.y], self._drawn[event.y].row
        if self.has_focus:
            self._cursor = position.message
            self._redraw()
        cell = event.x - LEFT_MARGIN
        repeated = event.chain > 1
        if not self._perform_click(_action_at(row, cell), position, repeated=repeated) and repeated:
            point = Point(position, character_at(row, cell - width_of(row.lead)))
            unit_at = word_at if event.chain == 2 else line_at
            self._select(unit_at(point, self._branch.view(position.message).rows))

    def _perform_click(self, action: Hashable, position: RowPosition, *, repeated: bool) -> bool:
        match action:
            case SwitchBranch():
                self.post_message(self.Clicked(action))
            case ToggleFold(message_id):
                self.toggle_thinking(message_id)
            case ToggleCall(message_id, index):
                self._keep_in_view(position)
                unfolded = self._branch.unfolded_calls
                unfolded[message_id] = unfolded.get(message_id, frozenset()) ^ {index}
                self._redraw()
            case CodeButton() if not repeated:
                if block := self._branch.view(position.message).code_block(position.row):
                    self.post_message(self.Clicked((action, block)))
            case MessageButton() | OpenAttachment() | OpenSource() | Link() if not repeated:
                self.post_message(self.Clicked(action))
            case _:
                return False
        return True

    def _keep_in_view(self, position: RowPosition) -> None:
        """Keep a position in view while the rows below it are folded or unfolded."""
        self._viewport.move_to(min(self._viewport.top(), position))
        self._select(None)

    def _set_cursor(self, index: int | None) -> None:
        if index is None or not self._branch:
            self._cursor = None
        else:
            self._cursor = clamp(index, 0, len(self._branch) - 1)

    def _after_scrolling(self) -> None:
        """Bring the cursor along, so that no key acts on a message out of sight."""
        if self._cursor is not None and (visible := self._visible_messages()):
            self._cursor = clamp(self._cursor, visible[0], visible[-1])
        self._redraw()

    def _visible_messages(self) -> list[int]:
        """Return the indices of the messages of which more is visible than the gap around them."""
        return [
            index
            for index, rows in self._viewport.visible()
            if rows.start < (own := self._branch.view(index).own_rows).stop
            and own.start < rows.stop
        ]

    def _row_range(self, index: int) -> tuple[RowPosition, RowPosition]:
        return RowPosition(index, 0), RowPosition(index, self._branch.height(index) - 1)

    def _first_match(self, index: int) -> RowPosition | None:
        if self._pattern is None:
            return None
        message = self._branch.messages[index]
        if self._pattern.search(message.folded):
            self._branch.unfolded.add(message.id)
        if any(self._pattern.search(r.text) for r in self._branch.results.get(message.id, ())):
            self._branch.unfolded_calls[message.id] = frozenset(range(len(message.tool_calls)))
        found = next(matches(self._pattern, self._branch.view(index).rows), None)
        return RowPosition(index, found[0]) if found else None


def _action_at(row: Row, cell: int) -> Hashable:
    for span in (*row.lead, *row.spans):
        if 0 <= cell < (width := width_of([span])):
            return span.action
        cell -= width
    return None
