"""Colour themes, read from TOML files."""

import re
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import tomli
from rich.color import ANSI_COLOR_NAMES, ColorParseError, ColorType
from rich.color import Color as RichColor
from textual.color import Color
from textual.theme import Theme

from termchat.core.errors import TermchatError
from termchat.core.text import normal_key, printable
from termchat.store.entry import Entry, Shape
from termchat.store.toml_file import load_entry

_PACKAGE = Path(__file__).parents[2]
_TERMINAL_COLOURS = {number: name for name, number in ANSI_COLOR_NAMES.items() if number < 16}


@dataclass(frozen=True)
class Palette:
    """Each colour is `#rrggbb`, the name of one of the terminal's sixteen, or `default`."""

    name: str
    dark: bool
    background: str
    surface: str
    """Behind code and panels."""
    selection: str
    """Behind selected text; `default` reverses it instead."""
    border: str
    text: str
    muted: str
    accent: str
    user: str
    assistant: str
    success: str
    warning: str
    error: str
    code_inline: str
    code_keyword: str
    code_string: str
    code_number: str
    code_comment: str
    code_function: str
    code_type: str

    def colours(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in COLOUR_KEYS}


COLOUR_KEYS = tuple(field.name for field in fields(Palette) if field.name not in ("name", "dark"))
_KEY_TYPES = {"base": str | None, "dark": bool | None} | dict.fromkeys(COLOUR_KEYS, str | None)
_ThemeKeys: Any = msgspec.defstruct(
    "ThemeKeys", [(key, kind, None) for key, kind in _KEY_TYPES.items()], bases=(Shape,)
)


def load_themes(user_folder: Path) -> tuple[dict[str, Palette], list[str]]:
    """Load the built-in themes and the user's, with a message for each file that was left out."""
    packaged = _PACKAGE / "themes"
    built_in = {
        path.stem: _built_in(path)
        for path in _theme_files(packaged if packaged.is_dir() else _PACKAGE.parent / "themes")
    }
    themes, problems = dict(built_in), []
    try:
        paths = _theme_files(user_folder)
    except FileNotFoundError:
        paths = []
    except OSError as error:
        paths = []
        problems.append(f"Cannot list {user_folder}: {error.strerror}. Make it a readable folder.")
    for path in paths:
        try:
            palette = _user_theme(path, built_in)
            themes[palette.name] = palette
        except TermchatError as error:
            problems.append(error.message)
    return themes, [printable(problem) for problem in problems]


def textual_theme(palette: Palette) -> Theme:
    """Make a Textual theme, adding the CSS variables $muted, $line, $user and $assistant."""
    css = {
        key: colour if colour.startswith("#") else f"ansi_{colour}"
        for key, colour in palette.colours().items()
    }
    ansi = any(colour.startswith("ansi_") for colour in css.values())
    # On a terminal's unknown background, only its black is sure to be legible on a colour.
    on_accent = "ansi_black" if palette.background == "default" else css["background"]
    shaded = palette.selection != "default"
    selected, selection = (css["text"], css["selection"]) if shaded else (on_accent, css["accent"])
    variables = {
        "muted": css["muted"],
        "line": css["border"],
        "user": css["user"],
        "assistant": css["assistant"],
        "surface": css["surface"],
        "text-muted": css["muted"],
        "border": css["accent"],
        "border-blurred": css["border"],
        "block-cursor-foreground": on_accent,
        "block-cursor-background": css["accent"],
        "input-selection-foreground": selected,
        "input-selection-background": selection,
        "screen-selection-foreground": selected,
        "screen-selection-background": selection,
        "scrollbar": css["border"],
        "scrollbar-hover": css["muted"],
        "scrollbar-active": css["accent"],
        "scrollbar-background": css["background"],
        "scrollbar-background-hover": css["background"],
        "scrollbar-background-active": css["background"],
        # Textual's own widgets refer to these two, but it leaves them for an ANSI theme to define.
        "ansi-background": "ansi_black" if palette.dark else "ansi_white",
        "ansi-foreground": "ansi_white" if palette.dark else "ansi_black",
    }
    return Theme(
        name=palette.name,
        primary=css["accent"],
        secondary=css["assistant"],
        accent=css["accent"],
        success=css["success"],
        warning=css["warning"],
        error=css["error"],
        foreground=css["text"],
        background=css["background"],
        surface=css["surface"],
        panel=css["surface"],
        dark=palette.dark,
        ansi=ansi,
        variables=variables,
    )


def _theme_files(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.suffix.lower() == ".toml" and path.name[0] != "."]


def _built_in(path: Path) -> Palette:
    """Load a theme as UTF-8, so that a launch need not import the detector of encodings."""
    entry = Entry(tomli.loads(path.read_text("utf-8")), "config", str(path))
    keys = entry.parse(_ThemeKeys)
    return Palette(path.stem, keys.dark, **_colours(entry, keys))


def _user_theme(path: Path, built_in: dict[str, Palette]) -> Palette:
    """Load a theme. What it omits comes from its `base`, its namesake, or else dark or light."""
    entry = load_entry(path, "config")
    keys = entry.parse(_ThemeKeys)
    colours, dark = _colours(entry, keys), keys.dark
    # Textual makes a CSS class of the name.
    name = re.sub(r"[^a-z0-9_]+", "-", path.stem.lower()).strip("-")
    if not name:
        raise entry.error("a theme's name needs a Latin letter or a digit. Rename the file.")
    if dark is None and colours.get("background", "").startswith("#"):
        dark = Color.parse(colours["background"]).brightness < 0.5
    bases = {normal_key(key): palette for key, palette in built_in.items()}
    usual = bases.get(normal_key(name)) or bases["light" if dark is False else "dark"]
    base = usual if keys.base is None else bases.get(normal_key(keys.base))
    if base is None:
        raise entry.wrong("base", keys.base, "one of " + ", ".join(bases))
    return replace(base, name=name, dark=base.dark if dark is None else dark, **colours)


def _colours(entry: Entry, keys: Shape) -> dict[str, str]:
    typed = {key: getattr(keys, key) for key in COLOUR_KEYS}
    return {key: _colour(entry, key, text) for key, text in typed.items() if text is not None}


def _colour(entry: Entry, key: str, text: str) -> str:
    word = normal_key(text).removeprefix("ansi_")
    if match := re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", word):
        return "#" + (match[1] or "".join(digit * 2 for digit in match[2]))
    with suppress(ColorParseError, ValueError):
        colour = RichColor.parse(word.replace(",_", ","))
        if colour.type == ColorType.DEFAULT:
            return "default"
        if colour.number in _TERMINAL_COLOURS:
            return _TERMINAL_COLOURS[colour.number]
        return colour.get_truecolor().hex
    raise entry.wrong(key, text, 'a colour such as "#82aefc", "bright_blue" or "default"')
