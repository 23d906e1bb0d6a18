"""Brings any pixel mode to opaque sRGB with its tones intact."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

from PIL import ExifTags, Image, ImageChops

_BACKGROUNDS = ((255, 255, 255), (0, 0, 0), (128, 128, 128))
_VISIBLE_DIFFERENCE = 48
_TOLERATED_SHARE = 0.02
_SAMPLE_SIDE = 512
_USUAL_WHITES = (255, 2**16 - 1)


def eight_bit_converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Return a function that converts any part of `image` to 8-bit channels, fit for averaging."""
    if image.mode == "F" or image.mode.startswith("I"):
        black, white = _tonal_range(image)
        return lambda part: _grey(part, black, white)
    if image.has_transparency_data:
        return lambda part: part.convert("RGBA")
    mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return lambda part: part.convert(mode)


def to_rgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the colour profile to an 8-bit image, and flatten it onto a background."""
    if profile and image.mode != "L":
        image = _to_srgb(image, profile)
    if image.mode == "RGBA":
        result = Image.new("RGB", image.size, background_for(image))
        result.paste(image, mask=image)
    else:
        result = image.convert("RGB")
    result.info.clear()
    return result


def background_for(image: Image.Image) -> tuple[int, int, int]:
    """Choose white as the background, unless the content would vanish on it."""
    size = min(image.width, _SAMPLE_SIDE), min(image.height, _SAMPLE_SIDE)
    sample = image.resize(size, Image.Resampling.BOX).convert("RGBA")
    colours, alpha = sample.convert("RGB"), sample.getchannel("A")
    tolerated = _total(alpha) * _TOLERATED_SHARE

    def hidden(background: tuple[int, int, int]) -> float:
        channels = ImageChops.difference(colours, Image.new("RGB", size, background)).split()
        difference = reduce(ImageChops.lighter, channels)
        close = difference.point(lambda level: 255 * (level < _VISIBLE_DIFFERENCE))
        return max(_total(ImageChops.darker(close, alpha)), tolerated)

    return min(_BACKGROUNDS, key=hidden)


def _total(channel: Image.Image) -> int:
    return sum(level * count for level, count in enumerate(channel.histogram()))


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    # Viewers ignore a profile that is damaged or meant for other channels.
    with suppress(ImageCms.PyCMSError):
        mode = "RGBA" if image.mode == "RGBA" else "RGB"
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        target = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, target, outputMode=mode) or image
    return image


def _tonal_range(image: Image.Image) -> tuple[float, float]:
    """Find the values of black and white. Pillow's own conversion clips everything above 255."""
    import numpy as np

    if image.mode.startswith("I;16"):
        tags = getattr(image, "tag_v2", {})
        white = 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
        inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        return (white, 0) if inverted else (0, white)
    # These modes declare no range, so take the usual one that the values fit.
    values = np.asarray(image)
    finite = np.isfinite(values)
    low = float(values.min(initial=0, where=finite))
    high = float(values.max(initial=0, where=finite))
    if low < 0:
        return low, high
    whites = (1, *_USUAL_WHITES) if image.mode == "F" else (*_USUAL_WHITES, 2**31 - 1)
    # Resampling leaves floating-point pictures a little above their white.
    return 0, next((white for white in whites if high <= white * 1.1), high)


def _grey(part: Image.Image, black: float, white: float) -> Image.Image:
    import numpy as np

    values = np.asarray(part)
    levels = (np.nan_to_num(values).astype(np.float64) - black) * (255 / (white - black))
    grey = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if (clear := part.info.get("transparency")) is None:
        return grey
    alpha = Image.fromarray((values != clear).astype(np.uint8) * 255)
    return Image.merge("RGBA", (grey, grey, grey, alpha))
