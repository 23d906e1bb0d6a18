"""Decodes an image to 8-bit RGB, as a person sees it."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.media.colour import background_for, eight_bit_converter, to_rgb
from termchat.media.files import content

MAX_PIXELS = 200 * 10**6
MAX_ASPECT = 50
"""Narrower images are padded, so that four pixels remain when the long side is scaled to 224."""
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_BAND_PIXELS = 2**21
_SIDEWAYS = (5, 6, 7, 8)
_HEIF = re.compile(rb"(?s).{4}ftyp(hei|hev|m[is]f1)")

# Pillow warns at its limit and refuses at twice that. Its warnings would land on the screen.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", module=r"PIL\.")


def load_image(file: Attachment, max_pixels: int) -> Image.Image:
    """Decode the first frame, upright and opaque, scaled down to at most `max_pixels`."""
    with _opened(file) as (image, orientation):
        size = _fitted_size(image.size, max_pixels)
        image.draft(None, size)  # JPEG decodes straight to a half, a quarter or an eighth
        scaled = _reduced(image, size).resize(size, Image.Resampling.LANCZOS)
        result = to_rgb(scaled, image.info.get("icc_profile"))
    result.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(result, in_place=True)
    return _padded(result)


def image_size(file: Attachment) -> tuple[int, int]:
    """Read from the header the width and height that the image has once upright."""
    with _opened(file) as (image, orientation):
        return (image.height, image.width) if orientation in _SIDEWAYS else image.size


def _add_heif_reader(file: Attachment) -> None:
    try:
        import pi_heif
    except ImportError:
        problem = f"{file.name} is a HEIC image, whose reader has no build for this Python."
        advice = "Save it as JPEG, or install termchat with Python 3.14."
        raise TermchatError("attachment", f"{problem} {advice}") from None
    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@contextmanager
def _opened(file: Attachment) -> Iterator[tuple[Image.Image, int]]:
    data = content(file)
    formats: tuple[str, ...] = FORMATS
    if _HEIF.match(data):
        _add_heif_reader(file)
        formats = ("HEIF", "AVIF")
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            yield image, _orientation(image, data)
    except Image.DecompressionBombError:
        problem = f"has more than the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."
    except UnidentifiedImageError:
        problem = (
            "is damaged, or is not a JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF image. "
            "Save it again as one of those."
        )
    except MemoryError:
        problem = "is too large for the memory that is free. Scale it down."
    except Exception as error:  # decoders report damage with almost any type of exception
        problem = f"is damaged or cut short ({str(error).strip()}). Copy or save it again."
    else:
        return
    raise TermchatError("attachment", f"{file.name} {problem}")


def _orientation(image: Image.Image, data: bytes) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # PNG's own method decodes every pixel, in case an EXIF chunk follows them.
        exif = image.getexif() if b"eXIf" in data else Image.Image.getexif(image)
        return int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken metadata is no reason to refuse the picture
        return 1


def _fitted_size(size: tuple[int, int], max_pixels: int) -> tuple[int, int]:
    """Find the largest size of the same shape that is within `max_pixels` once padded."""
    scale = min(1, math.sqrt(max_pixels / math.prod(_padded_size(size))))
    while True:
        fitted = max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
        if math.prod(_padded_size(fitted)) <= max_pixels or fitted == (1, 1):
            return fitted
        scale *= 0.99


def _padded_size(size: tuple[int, int]) -> tuple[int, int]:
    shortest = math.ceil(max(size) / MAX_ASPECT)
    return max(size[0], shortest), max(size[1], shortest)


def _padded(image: Image.Image) -> Image.Image:
    width, height = _padded_size(image.size)
    if (width, height) == image.size:
        return image
    canvas = Image.new("RGB", (width, height), background_for(image))
    canvas.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    return canvas


def _reduced(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Shrink to no less than twice `size`, in bands, so that no second full-size copy is made."""
    image.load()
    convert = eight_bit_converter(image)
    across, down = max(1, image.width // size[0] // 2), max(1, image.height // size[1] // 2)
    rows = down * max(1, _BAND_PIXELS // (image.width * down))
    mode = convert(image.crop((0, 0, 1, 1))).mode
    result = Image.new(mode, (math.ceil(image.width / across), math.ceil(image.height / down)))
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        result.paste(convert(band).reduce((across, down)), (0, top // down))
    return result
