import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, JpegImagePlugin

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.media.images import MAX_ASPECT, image_size, load_image
from tests.support import samples
from tests.support.samples import CORNERS, encoded, quadrants


def file(data):
    return ImagePart("photo.txt", data)


def load(data, max_pixels=10**6):
    image = load_image(file(data), max_pixels)
    assert image.mode == "RGB"
    return image


def corners(image):
    return [
        image.getpixel((image.width * x // 4, image.height * y // 4))
        for y in (1, 3)
        for x in (1, 3)
    ]


def near(found, expected, tolerance=24):
    return np.abs(np.array(found, int) - np.array(expected, int)).max() <= tolerance


@pytest.mark.parametrize("image_format", samples.IMAGE_FORMATS)
def test_each_format_opens_whatever_its_extension(image_format):
    assert near(corners(load(encoded(quadrants(), image_format))), CORNERS)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(image_format, orientation):
    data = samples.oriented(quadrants(), orientation, image_format)
    image = load(data)
    assert image.size == image_size(file(data)) == (64, 32)
    assert near(corners(image), CORNERS)


def test_a_heic_without_its_reader_is_refused_with_the_way_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(TermchatError, match=r"HEIC .* Save it as JPEG"):
        load(b"\0\0\0\x18ftypheic" + bytes(99))


def test_a_heic_is_turned_once():
    stored = quadrants().transpose(Image.Transpose.ROTATE_270)
    assert near(corners(load(samples.heic(stored, quarter_turns=1))), CORNERS)


def test_a_turned_tiff_keeps_its_shape_when_scaled():
    assert load(samples.oriented(quadrants((400, 200)), 6, "TIFF"), 5000).size == (100, 50)


def test_broken_exif_does_not_refuse_the_picture():
    data = encoded(quadrants(), "JPEG", exif=b"Exif\0\0nonsense")
    assert near(corners(load(data)), CORNERS)


@pytest.mark.parametrize(
    ("ink", "background"),
    [("black", 255), ("red", 255), ("yellow", 255), ("white", 0), ((240, 240, 240), 0)],
)
@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "GIF", "TIFF"])
def test_transparency_gets_a_background_that_shows_the_content(ink, background, image_format):
    image = load(encoded(samples.disc(ink, (64, 64), (0, 0, 0, 0), "RGBA"), image_format))
    assert near(image.getpixel((1, 1)), [background] * 3)
    assert near(image.getpixel((32, 32)), Image.new("RGB", (1, 1), ink).getpixel((0, 0)))


def test_black_and_white_content_both_stay_visible():
    logo = Image.new("LA", (30, 10))
    logo.paste((0, 255), (0, 0, 10, 10))
    logo.paste((255, 255), (20, 0, 30, 10))
    image = load(encoded(logo))
    assert [image.getpixel((x, 5))[0] for x in (5, 15, 25)] == [0, 128, 255]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "PA", "RGBA", "RGBX", "CMYK", "YCbCr", "LAB"])
def test_each_pixel_mode_keeps_its_tones(mode):
    ramp = Image.linear_gradient("L")
    stored = ramp.convert(mode) if mode in ("P", "PA") else ramp.convert("RGB").convert(mode)
    assert near(load(encoded(stored, "TIFF")), ramp.convert("RGB"), 3)


@pytest.mark.parametrize(
    ("dtype", "white", "image_format"),
    [
        ("<u2", 65535, "PNG"),
        ("<u2", 65535, "TIFF"),
        (">u2", 65535, "TIFF"),
        ("<i4", 255, "TIFF"),
        ("<i4", 65535, "TIFF"),
        ("<i4", 2**31 - 1, "TIFF"),
        ("<f4", 1, "TIFF"),
        ("<f4", 255, "TIFF"),
    ],
)
def test_deep_pixels_are_scaled_rather_than_clipped(dtype, white, image_format):
    levels = np.tile(np.arange(20, 220), (8, 1))
    stored = Image.fromarray((levels * (white / 255)).astype(dtype))
    assert near(np.asarray(load(encoded(stored, image_format)))[..., 0], levels, 1)


def test_signed_values_and_gaps_are_shown():
    values = np.array([[-10, 0, 10, np.nan, np.inf]], np.float32)
    image = load(encoded(Image.fromarray(values), "TIFF"))
    assert near(np.asarray(image)[0, :, 0], [0, 128, 255, 128, 255], 1)


def test_sixteen_bit_colour_keeps_its_tones():
    data = samples.raw_png(2, 2, 16, 2, b"\x80\x80\x40\x40\xff\xff" * 2)
    assert load(data).getpixel((0, 0)) == (128, 64, 255)


def test_sixteen_bit_grey_keeps_its_transparent_level():
    stored = Image.fromarray(np.array([[0, 0x4040]], np.uint16))
    image = load(encoded(stored, transparency=0))
    assert np.asarray(image)[0, :, 0].tolist() == [255, 64]


def test_a_fine_one_bit_pattern_scales_to_grey():
    board = Image.fromarray(np.indices((400, 400)).sum(0) % 2 == 0)
    assert near(load(encoded(board), 100), 128, 4)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    data = encoded(Image.new("RGB", (4, 4), "red"), icc_profile=swapped)
    assert near(load(data).getpixel((0, 0)), (0, 0, 255))


def test_a_damaged_colour_profile_is_ignored():
    assert near(corners(load(encoded(quadrants(), icc_profile=b"nonsense"))), CORNERS)


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF", "MPO"])
def test_an_animation_gives_its_first_frame(image_format):
    later = [Image.new("RGB", (64, 32), "purple")]
    data = encoded(quadrants(), image_format, save_all=True, append_images=later)
    assert near(corners(load(data)), CORNERS)


def test_a_48_megapixel_photo_is_never_decoded_whole(monkeypatch):
    data = encoded(Image.new("L", (8000, 6000), 90), "JPEG")
    decoded = []
    prepare = JpegImagePlugin.JpegImageFile.load_prepare
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile,
        "load_prepare",
        lambda image: (decoded.append(image.size), prepare(image)),
    )
    image = load(data, 800 * 600)
    assert (image.size, decoded) == ((800, 600), [(1000, 750)])
    assert near(image, 90, 2)


def test_a_picture_reduced_in_bands_has_no_seams():
    ramp = Image.linear_gradient("L").resize((1501, 3001))
    image = load(encoded(ramp, "BMP"), 20_000)
    assert near(image, ramp.resize(image.size).convert("RGB"), 2)


def test_a_single_pixel_stays_as_it_is():
    assert load(encoded(Image.new("RGB", (1, 1), "red"))).tobytes() == b"\xff\0\0"


@settings(max_examples=60)
@given(st.integers(1, 4000), st.integers(1, 60), st.booleans(), st.integers(1, 10**5))
def test_any_shape_fits_the_budget_and_no_side_can_vanish(long, short, tall, max_pixels):
    size = (short, long) if tall else (long, short)
    image = load(encoded(Image.new("RGB", size, "red"), "BMP"), max_pixels)
    assert image.width * image.height <= max_pixels
    assert max(image.size) <= min(max(size), MAX_ASPECT * min(image.size))
    assert (255, 0, 0) in {colour for _, colour in image.getcolors()}


@pytest.mark.parametrize("image_format", ["EPS", "PPM", "ICO", "TGA"])
def test_other_formats_are_not_opened(image_format):
    with pytest.raises(TermchatError, match=r"photo\.txt is damaged, or is not a JPEG"):
        load(encoded(quadrants(), image_format))


@pytest.mark.parametrize("image_format", samples.IMAGE_FORMATS)
def test_a_file_cut_short_is_refused_by_name(image_format):
    data = encoded(Image.effect_noise((64, 64), 60).convert("RGB"), image_format)
    with pytest.raises(TermchatError, match=r"photo\.txt is damaged") as raised:
        load(data[: len(data) // 2])
    assert raised.value.kind == "attachment"
