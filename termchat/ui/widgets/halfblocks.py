"""Images drawn with text, two pixels to a cell, which works in any terminal with colour."""

from functools import lru_cache
from typing import TYPE_CHECKING

from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from termchat.core.message import Attachment

if TYPE_CHECKING:
    from PIL.Image import Image

# An image is decoded this much larger than its box, so that an odd shape still has enough pixels.
_OVERSAMPLING = 64


def half_blocks(image: "Image", columns: int, rows: int) -> list[list[Segment]]:
    """Draw an image at the largest size that fits, with one segment for each cell."""
    from PIL.Image import Resampling

    if columns < 1 or rows < 1:
        return []
    scale = min(columns / image.width, 2 * rows / image.height)
    width, height = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    pixels = image.convert("RGB").resize((width, height), Resampling.HAMMING).tobytes()
    colours = [Color.from_rgb(*pixels[i : i + 3]) for i in range(0, len(pixels), 3)]
    return [
        [
            Segment(
                "▀", Style.from_color(colours[i], colours[i + width] if y + 1 < height else None)
            )
            for i in range(y * width, (y + 1) * width)
        ]
        for y in range(0, height, 2)
    ]


@lru_cache(64)
def thumbnail(file: Attachment, columns: int, rows: int) -> list[list[Segment]]:
    """Decode and draw a file, on a thread. Raise TermchatError if it is not an image."""
    from termchat.media.images import load_image

    return half_blocks(load_image(file, max(columns * 2 * rows, 1) * _OVERSAMPLING), columns, rows)
