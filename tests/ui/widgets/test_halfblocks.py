import pytest
from PIL import Image

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.ui.widgets.halfblocks import half_blocks, thumbnail


@pytest.mark.parametrize(
    ("size", "columns", "rows"),
    [
        ((400, 400), 10, 5),
        ((400, 100), 20, 3),
        ((1, 5000), 1, 5),
        ((5000, 1), 20, 1),
        ((1, 1), 10, 5),
    ],
)
def test_the_shape_is_kept_within_the_box(size, columns, rows):
    lines = half_blocks(Image.new("RGB", size), 20, 5)
    assert [len(line) for line in lines] == [columns] * rows


def test_a_cell_shows_the_upper_pixel_over_the_lower():
    image = Image.new("RGB", (1, 3), "red")
    image.putpixel((0, 1), (0, 0, 255))
    [[full], [half]] = half_blocks(image, 1, 2)
    assert (full.text, str(full.style), str(half.style)) == ("▀", "#ff0000 on #0000ff", "#ff0000")


def test_no_room_gives_no_lines():
    assert half_blocks(Image.new("RGB", (4, 4)), 0, 3) == []


def test_a_thumbnail_is_decoded_once(tmp_path):
    path = tmp_path / "green.png"
    Image.new("RGB", (600, 300), "lime").save(path)
    first = thumbnail(ImagePart("green.png", path), 8, 8)
    path.unlink()
    assert thumbnail(ImagePart("green.png", path), 8, 8) is first
    assert str(first[0][0].style) == "#00ff00 on #00ff00"


def test_a_file_that_is_no_image_is_refused():
    with pytest.raises(TermchatError):
        thumbnail(ImagePart("a.png", b"not an image"), 8, 8)
