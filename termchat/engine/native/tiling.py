"""Chooses the tiles in which SmolVLM and Idefics3 see a picture.

Left alone, mtmd enlarges even an icon to 16 tiles. Given a limit, it rounds the grid down and pads
the picture, so that small text is lost. So the picture is stretched to fill a grid, as in training.
"""

from dataclasses import dataclass
from typing import Self

from PIL import Image

from termchat.engine.units import Unit
from termchat.models.gguf.header import Header

_MOST_TILES = 6
_GRIDS = ((1, 1), (2, 2), (4, 1), (1, 4), (3, 2), (2, 3))
"""Across and down, smallest first. 1×1 is the overview alone; the rest are all that mtmd makes."""
_SHARP_ENOUGH = 0.8
"""The scale at which text of 14 pixels is still read."""
_OVERVIEW_UNITS = 4
"""The last tile shows the whole picture. It has two markers before it, and one after."""


@dataclass(frozen=True)
class Tiling:
    side: int
    """Of a tile, in pixels."""
    tile_tokens: int
    grids: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, projector: Header, detail: str) -> Self | None:
        """Return None where mtmd's own choice stands: for other projectors, and in full detail."""
        if detail == "full" or projector.text("clip.projector_type") != "idefics3":
            return None
        side = projector.number("vision.image_size")
        token_side = projector.number("vision.patch_size")
        token_side *= projector.number("vision.projector.scale_factor")
        if not 0 < token_side <= side:
            return None
        return cls(side, (side // token_side) ** 2, _GRIDS[:1] if detail == "fast" else _GRIDS)

    @property
    def token_limit(self) -> int:
        return _MOST_TILES * self.tile_tokens + 1  # or mtmd would round 2.999… tiles down

    def stretched(self, picture: Image.Image) -> Image.Image:
        """Fill the smallest grid that keeps the picture sharp, or else the one that blurs least."""

        def sharpness(size: tuple[int, int]) -> float:
            return min(size[0] / picture.width, size[1] / picture.height, _SHARP_ENOUGH)

        sizes = [(across * self.side, down * self.side) for across, down in self.grids]
        return picture.resize(max(sizes, key=sharpness), Image.Resampling.LANCZOS)

    def shown(self, units: list[Unit], size: tuple[int, int]) -> list[Unit]:
        """Leave out the tiles of a picture that its overview holds whole."""
        return units[-_OVERVIEW_UNITS:] if size == (self.side, self.side) else units
