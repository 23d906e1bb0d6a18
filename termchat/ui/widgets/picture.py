"""An image in half-blocks, decoded off the UI's thread."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.runtime.tasks import in_thread
from termchat.ui.jobs import job
from termchat.ui.widgets.halfblocks import thumbnail


class Picture(Widget):
    ALLOW_SELECT = False

    def __init__(self, file: Attachment | None = None) -> None:
        super().__init__()
        self._file = file
        self._rows: list[list[Segment]] = []

    def show(self, file: Attachment | None) -> None:
        self._file, self._rows = file, []
        self.refresh()
        self._decode()

    def on_resize(self) -> None:
        self._decode()

    def render_line(self, y: int) -> Strip:
        row = Strip(self._rows[y] if y < len(self._rows) else []).apply_style(self.rich_style)
        return row.text_align(self.size.width, "center").apply_style(self.rich_style)

    @job
    async def _decode(self) -> None:
        if self._file and self.size:
            try:
                self._rows = await in_thread(thumbnail, self._file, *self.size)
            except TermchatError:  # attaching the file will say what is wrong with it
                self._rows = []
            self.refresh()
