"""Generates images, PDFs and text in the forms that people have them."""

import io
import re
import struct
import sys
import zlib
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from termchat.core.message import DocumentPart
from termchat.media.packs import as_folder

IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIC", "AVIF")
CORNERS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0))
"""The colours of `quadrants`, in reading order."""
TEXTS = {
    "cp1250": "Příliš žluťoučký kůň úpěl ďábelské ódy. Zítra ráno se sejdeme před nádražím.",
    "cp1251": "Привет! Завтра утром мы встречаемся у вокзала, не забудь взять билеты.",
    "cp1252": "Le café coûte 3 €, et la crème brûlée “maison” était déjà épuisée.",
    "cp1253": "Καλημέρα! Αύριο το πρωί θα συναντηθούμε στον σταθμό, μην ξεχάσεις τα εισιτήρια.",
    "cp1254": "Günaydın! Yarın sabah istasyonda buluşacağız, biletleri almayı unutma.",
    "cp1255": "בוקר טוב! מחר בבוקר ניפגש בתחנת הרכבת, אל תשכח להביא את הכרטיסים.",
    "cp1256": "صباح الخير! سنلتقي غدا في محطة القطار، لا تنس أن تحضر التذاكر معك.",
    "cp932": "おはようございます。明日の朝、駅の前で会いましょう。切符を忘れないでください。",
    "cp936": "早上好！我们明天早上在火车站见面，请不要忘记带上车票和身份证。",
    "cp949": "좋은 아침입니다. 내일 아침에 기차역 앞에서 만나요. 표를 잊지 마세요.",
    "cp950": "早安！我們明天早上在火車站見面，請不要忘記帶上車票和身分證。",
}
"""A sentence for each Windows code page."""
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def circle(path: Path, colour, size=(256, 256)) -> Path:
    """A filled circle on white, in the format that the suffix names."""
    image = disc(colour, size)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".heic":
        path.write_bytes(heic(image))
    else:
        image.save(path, Image.registered_extensions().get(path.suffix.lower(), "PNG"))
    return path


def disc(colour, size=(256, 256), background="white", mode="RGB") -> Image.Image:
    image = Image.new(mode, size, background)
    ImageDraw.Draw(image).circle((size[0] / 2, size[1] / 2), min(size) * 0.4, fill=colour)
    return image


def quadrants(size=(64, 32)) -> Image.Image:
    """A picture in which any turn or flip shows."""
    image = Image.new("RGB", (2, 2))
    image.putdata(CORNERS)
    return image.resize(size, Image.Resampling.NEAREST)


def encoded(image: Image.Image, image_format="PNG", **options) -> bytes:
    if image_format == "HEIC":
        return heic(image)
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def oriented(image: Image.Image, orientation: int, image_format="JPEG") -> bytes:
    """As a camera stores it: turned, with the tag that says how to turn it back."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = image.transpose(_UNDO_ORIENTATION[orientation]) if orientation > 1 else image
    return encoded(stored, image_format, exif=exif)


def png_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def raw_png(width: int, height: int, depth: int, colour_type: int, row: bytes, rows=None) -> bytes:
    """A PNG that repeats one row, in depths and sizes that Pillow cannot write cheaply."""
    packer = zlib.compressobj(1)
    data = b"".join(packer.compress(b"\0" + row) for _ in range(rows or height)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def png_bomb() -> bytes:
    """A few bytes that claim 3,600 megapixels."""
    return raw_png(60_000, 60_000, 8, 0, bytes(60_000), rows=1)


def pdf(*pages: str, encrypted=False) -> bytes:
    """A PDF with one page for each text."""
    streams = []
    for text in pages:
        lines = b" T* ".join(
            b"<%s> Tj" % line.encode("cp1252").hex().encode() for line in text.split("\n")
        )
        streams.append(zlib.compress(b"BT /F 12 Tf 14 TL 72 720 Td %s ET" % lines))
    return _pdf(streams, encrypted)


def pdf_bomb(megabytes: int) -> bytes:
    """A small PDF whose page inflates to this size."""
    packer = zlib.compressobj(1)
    parts = [packer.compress(b" " * 10**6) for _ in range(megabytes)]
    return _pdf([b"".join(parts) + packer.flush()], encrypted=False)


def scanned_pdf(*pages: Image.Image) -> bytes:
    return encoded(pages[0], "PDF", save_all=True, append_images=pages[1:])


def _pdf(streams: list[bytes], encrypted: bool) -> bytes:
    kids = b" ".join(b"%d 0 R" % (4 + 2 * n) for n in range(len(streams)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(streams), kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for stream in streams:
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R>>" % (len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        ]
    return pdf_of(objects, encrypted)


def pdf_of(objects: list[bytes], encrypted=False) -> bytes:
    """The first object is the catalogue."""
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    lock = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>" % (
        (b"x" * 32,) * 2
    )
    trailer = b"trailer<</Size %d/Root 1 0 R%s>>" % (len(objects) + 1, lock * encrypted)
    return body + table + trailer + b"\nstartxref\n%d\n%%%%EOF\n" % len(body)


def heic(image: Image.Image, quarter_turns=0) -> bytes:
    """A 32 x 32 HEIC. pi-heif only decodes, so this writes HEVC's one uncompressed block."""
    if sys.version_info >= (3, 15):
        pytest.skip("pi-heif has no build for this Python")
    luma, blue, red = image.resize((32, 32)).convert("YCbCr").split()
    samples = luma.tobytes() + blue.reduce(2).tobytes() + red.reduce(2).tobytes()
    # Around the samples: the arithmetic coder's "raw block follows" and "end of slice".
    picture = _nal(19, _bits("1 0 1 011 1") + b"\x86\x80" + samples + b"\xfe\x80")
    profile = b"\x01\x60\0\0\0\x90\0\0\0\0\0\x1e"  # Main, level 1
    video = _nal(32, b"\x0c\x01\xff\xff" + profile + _bits("1 111 000000 1 0 0"))
    shape = "1 010 00000100001 00000100001 0 1 1 1 1 111"  # 4:2:0, 32 x 32, 8 bits
    blocks = "011 1 1 00100 1 1 000 1 0111 0111 011 1 1 1 00000"  # one raw 32 x 32 block
    sequence = _nal(33, b"\x01" + profile + _bits(shape + blocks))
    parameters = _nal(34, _bits("1 1 0 0 000 0 0 1 1 1 000 1 1 000000 0 1 0 1 0 0 1 0 0"))
    configuration = b"\x01" + profile + b"\xf0\0\xfc\xfd\xf8\xf8\0\0\x0f\x03"
    for unit in (video, sequence, parameters):
        configuration += struct.pack(">BHH", 0x80 | unit[0] >> 1, 1, len(unit)) + unit
    properties = (
        _box(b"hvcC", configuration)
        + _box(b"ispe", struct.pack(">III", 0, 32, 32))
        + _box(b"colr", b"nclx" + struct.pack(">HHHB", 1, 13, 6, 0x80))
        + _box(b"irot", bytes([quarter_turns]))
    )
    links = _box(b"ipma", struct.pack(">IIH5B", 0, 1, 1, 4, 0x81, 2, 3, 0x84))
    data = struct.pack(">I", len(picture)) + picture

    def head(offset: int) -> bytes:
        return _box(b"ftyp", b"heic\0\0\0\0mif1heic") + _box(
            b"meta",
            bytes(4)
            + _box(b"hdlr", bytes(8) + b"pict" + bytes(13))
            + _box(b"pitm", struct.pack(">IH", 0, 1))
            + _box(b"iloc", struct.pack(">I5HII", 0, 0x4400, 1, 1, 0, 1, offset, len(data)))
            + _box(b"iinf", b"\0\0\0\0\0\x01" + _box(b"infe", b"\x02\0\0\0\0\x01\0\0hvc1\0"))
            + _box(b"iprp", _box(b"ipco", properties) + links),
        )

    return head(len(head(0)) + 8) + _box(b"mdat", data)


def _box(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content) + 8) + name + content


def _bits(text: str) -> bytes:
    return np.packbits([int(bit) for bit in text.replace(" ", "") + "1"]).tobytes()


def _nal(unit_type: int, content: bytes) -> bytes:
    return bytes([unit_type << 1, 1]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", content)


def folder_of(sections) -> DocumentPart:
    """A folder with these sections, as if it had been attached to an unsaved conversation."""
    return as_folder("folder/", [tuple(run) for _, run in groupby(sections, lambda s: s.name)])
