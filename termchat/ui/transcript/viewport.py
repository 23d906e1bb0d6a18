"""Tracks which rows of the branch are in the window."""

from termchat.ui.transcript.branch_layout import BranchLayout, RowPosition


class Viewport:
    """The scroll position. It measures only the messages that it shows or passes over."""

    def __init__(self, branch: BranchLayout, height: int) -> None:
        self.height = height
        self._branch = branch
        self._top: RowPosition | None = None

    @property
    def following(self) -> bool:
        """Whether the window keeps to the end of the branch as that grows."""
        return self._top is None

    def follow(self) -> None:
        self._top = None

    def move_to(self, top: RowPosition) -> None:
        """Scroll to a position and stay there, or follow if the end can be seen from there."""
        self._top = top

    def top(self) -> RowPosition:
        end = RowPosition(len(self._branch), 0)
        if self._top is not None and self._top < end:
            index, row = self._top
            self._top = RowPosition(index, min(row, self._branch.height(index) - 1))
            if self.moved(self._top, self.height) < end:
                return self._top
        self._top = None
        return self.moved(end, -self.height)

    def scroll(self, rows: int) -> None:
        self.move_to(self.moved(self.top(), rows))

    def visible(self) -> list[tuple[int, range]]:
        """Return the index of each message in the window, with the range of its visible rows."""
        index, first = self.top()
        parts = []
        room = self.height
        while room > 0 and index < len(self._branch):
            rows = range(first, min(self._branch.height(index), first + room))
            parts.append((index, rows))
            index, first, room = index + 1, 0, room - len(rows)
        return parts

    def bottom(self) -> RowPosition:
        return self.moved(self.top(), self.height - 1)

    def scroll_into_view(self, first: RowPosition, last: RowPosition) -> None:
        """Scroll as little as will show a range of rows, or as much of it as fits."""
        top = self.top()
        with_last_at_the_bottom = self.moved(last, 1 - self.height)
        lowest, highest = sorted([first, with_last_at_the_bottom])
        self.move_to(min(max(top, lowest), highest))

    def moved(self, position: RowPosition, rows: int) -> RowPosition:
        """Return the position some rows further down, but not beyond the start or the end."""
        index, row = position.message, position.row + rows
        while row < 0 and index > 0:
            index -= 1
            row += self._branch.height(index)
        while index < len(self._branch) and row >= (height := self._branch.height(index)):
            index, row = index + 1, row - height
        return RowPosition(index, max(row, 0) if index < len(self._branch) else 0)
