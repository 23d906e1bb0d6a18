"""Draws the photos and screenshots that the benchmarks ask about, with their right answers."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.measure import sized

_PHOTO, _SCREEN = sized((4032, 3024), (64, 48)), sized((1920, 1080), (64, 36))
_COLOURS = {"red": "#d22", "blue": "#24d", "yellow": "#ed2", "purple": "#829", "orange": "#f80"}
_CORNERS = {"triangle": 3, "square": 4, "circle": 90}
_WORDS = ("HARBOUR", "BAKERY", "MUSEUM", "STATION", "LIBRARY", "MARKET", "SCHOOL", "GARDEN")
_FIELDS = ("Order number", "Room number", "Error code", "Total", "Port", "Ticket", "Postcode")
_MENU = ("Inbox", "Orders", "Customers", "Reports", "Settings", "Help")
_TEXT_HEIGHTS = (14, 16, 20)
"""In pixels: as a program draws its text at a scale of 100% to 125%."""


class Picture(NamedTuple):
    path: Path
    questions: dict[str, str]
    """Each with the text that a right answer holds."""


def photo(folder: Path, seed: int) -> Picture:
    """A phone's 12 megapixels: a shape on a grainy field, and a small sign."""
    pick, (width, height) = random.Random(seed), _PHOTO
    rows = np.linspace((170, 200, 225), (95, 130, 80), height)[:, None]
    grain = np.random.default_rng(seed).normal(0, 8, (height, width, 1))
    image = Image.fromarray((rows + grain).clip(0, 255).astype(np.uint8))
    draw, colour, shape = ImageDraw.Draw(image), pick.choice([*_COLOURS]), pick.choice([*_CORNERS])
    circle = (width * pick.uniform(0.25, 0.75), height * pick.uniform(0.55, 0.7), height * 0.22)
    draw.regular_polygon(circle, _CORNERS[shape], fill=_COLOURS[colour])
    word, font = pick.choice(_WORDS), ImageFont.load_default(height * 0.03)
    place = (width * pick.uniform(0.1, 0.7), height * pick.uniform(0.08, 0.25))
    left, top, right, bottom = draw.textbbox(place, word, font)
    margin = height * 0.015
    draw.rectangle((left - margin, top - margin, right + margin, bottom + margin), "white")
    draw.text(place, word, "black", font)
    image.save(path := folder / f"photo-{seed}.jpg", quality=90)
    questions = {
        "What colour is the shape?": colour,
        "What shape is in the picture?": shape,
        "What does the sign say?": word,
    }
    return Picture(path, questions)


def screenshot(folder: Path, seed: int) -> Picture:
    """A full screen: a window with a menu, and a form in small text."""
    pick, (width, height) = random.Random(seed), _SCREEN
    image = Image.new("RGB", _SCREEN, "white")
    draw, size = ImageDraw.Draw(image), _TEXT_HEIGHTS[seed % len(_TEXT_HEIGHTS)]
    font = ImageFont.load_default(size)
    draw.rectangle((0, 0, width * 0.12, height), "#e8eaee")
    draw.rectangle((0, 0, width, height * 0.04), "#2b3a55")
    for row, entry in enumerate(_MENU):
        draw.text((width * 0.01, height * 0.08 + row * size * 2.4), entry, "#333", font)
    values = {field: str(pick.randrange(1000, 10000)) for field in pick.sample(_FIELDS, 6)}
    left, top = width * pick.uniform(0.16, 0.7), height * pick.uniform(0.1, 0.6)
    for row, (field, value) in enumerate(values.items()):
        draw.text((left, top + row * size * 2), f"{field}: {value}", "black", font)
    image.save(path := folder / f"screenshot-{seed}.png")
    asked = pick.sample([*values], 3)
    return Picture(path, {f"What is the {field.lower()}?": values[field] for field in asked})
