"""An image at the size of the window."""

import functools
from contextlib import suppress
from typing import Any

from textual.app import App, ComposeResult, SuspendNotSupported
from textual.containers import Container

from termchat.core.message import Attachment
from termchat.runtime.tasks import in_thread
from termchat.ui.dialogs.base import Dialog
from termchat.ui.jobs import reporting
from termchat.ui.widgets.graphics import graphics_protocol
from termchat.ui.widgets.picture import Picture

_MAX_PIXELS = 4 * 10**6


class Preview(Dialog[None]):
    DEFAULT_CLASSES = "full"

    def __init__(self, app: App[Any], file: Attachment) -> None:
        super().__init__(file.name)
        self._file, self._sharp = file, _has_graphics(app)
        self._frame = Container(id="frame")

    def content(self) -> ComposeResult:
        yield self._frame

    async def on_mount(self) -> None:
        from termchat.media.images import load_image

        with reporting(self):
            if self._sharp:
                from textual_image.widget import Image

                image = await in_thread(load_image, self._file, _MAX_PIXELS)
                await self._frame.mount(Image(image, classes="sharp"))
            else:
                await self._frame.mount(Picture(self._file))


@functools.cache
def _has_graphics(app: App[Any]) -> bool:
    """Ask the terminal only at the first preview, so that no launch waits for its answer."""
    with suppress(SuspendNotSupported), app.suspend():
        return graphics_protocol() is not None
    return False
