from dataclasses import replace

import pytest
from rich.color import Color
from rich.style import Style
from textual.app import App
from textual.widgets import Button, Input, Label, OptionList, TextArea

from termchat.ui.themes.palette import load_themes, textual_theme

BUILT_IN = ["dark", "ember", "high-contrast", "light", "paper", "terminal"]


@pytest.fixture
def load(folders):
    def load(**files):
        folders.themes.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            (folders.themes / f"{name}.toml").write_bytes(data)
        return load_themes(folders.themes)

    return load


def contrast(*colours):
    """The ratio that WCAG 2 defines."""

    def luminance(colour):
        channels = Color.parse(colour).get_truecolor().normalized
        r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    darker, lighter = sorted(map(luminance, colours))
    return lighter / darker


def test_the_built_in_themes_need_no_user_folder(folders):
    themes, problems = load_themes(folders.themes)
    assert (list(themes), problems) == (BUILT_IN, [])
    for palette in themes.values():
        assert all(Style.parse(colour) for colour in palette.colours().values())


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "terminal"])
def test_built_in_text_is_legible(load, name):
    colours = load()[0][name].colours()
    background, surface, selection, _ = map(
        colours.pop, ["background", "surface", "selection", "border"]
    )
    least = 7 if name == "high-contrast" else 4.5
    for key, colour in colours.items():
        assert min(contrast(colour, background), contrast(colour, surface)) >= least, key
    assert contrast(colours["text"], selection) >= least


def test_the_terminal_theme_brings_no_colours_of_its_own(load):
    palette = load()[0]["terminal"]
    assert not any(colour.startswith("#") for colour in palette.colours().values())
    assert textual_theme(palette).ansi


@pytest.mark.parametrize(
    ("name", "text", "base", "changes"),
    [
        ("mine", 'accent = "#ff0000"', "dark", {"accent": "#ff0000"}),
        ("mine", 'background = "#fff"', "light", {"background": "#ffffff"}),
        ("mine", "dark = false", "light", {}),
        ("mine", 'base = "High-Contrast"', "high-contrast", {}),
        ("paper", 'user = "red"', "paper", {"user": "red"}),
    ],
)
def test_a_user_theme_takes_the_rest_from_a_built_in_one(load, name, text, base, changes):
    expected = replace(load()[0][base], name=name, **changes)
    assert load(**{name: text})[0][name] == expected


@pytest.mark.parametrize(
    ("typed", "colour"),
    [
        ("#ABC", "#aabbcc"),
        (" 82AEFC ", "#82aefc"),
        ("Bright Blue", "bright_blue"),
        ("ansi_red", "red"),
        ("rgb(1, 2, 3)", "#010203"),
        ("orange1", "#ffaf00"),
    ],
)
def test_colours_are_read_in_any_clear_spelling(load, typed, colour):
    assert load(mine=f'Code-String = "{typed}"')[0]["mine"].code_string == colour


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_choose_the_encoding(load, encoding):
    themes, _ = load(mine='# Mine\r\ntext = "red"\r\n'.encode(encoding))
    assert themes["mine"].text == "red"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('acent = "red"', "Did you mean accent?"),
        ('accent = "bluish"', "accent must be a colour"),
        ('accent = "rgb(1,2,300)"', "accent must be a colour"),
        ('accent = ""', "accent must be a colour"),
        ("accent = [1]", "accent must be"),
        ('base = "none"', "base must be one of"),
        ("accent = #ff0000", "line 1"),
    ],
)
def test_a_bad_file_is_named_and_hides_no_other(load, text, named):
    themes, [problem] = load(bad=text, good='text = "red"')
    assert "bad.toml" in problem and named in problem
    assert list(themes) == [*BUILT_IN, "good"]


def test_a_file_in_place_of_the_folder_is_reported(tmp_path):
    (tmp_path / "themes").touch()
    themes, [problem] = load_themes(tmp_path / "themes")
    assert list(themes) == BUILT_IN
    assert str(tmp_path / "themes") in problem


async def test_every_theme_styles_an_app_with_its_variables(load):
    themes, _ = load(**{"My Theme!": 'accent = "red"', "clear": 'background = "default"'})

    class Sample(App):
        CSS = (
            "Label { color: $muted; border: round $line; background: $user; tint: $assistant 1%; }"
        )

        def __init__(self):
            super().__init__()
            for palette in themes.values():
                self.register_theme(textual_theme(palette))
            self.theme = "dark"

        def compose(self):
            yield from (Label("a"), Input(), TextArea(), Button(), OptionList("a"))

    async with Sample().run_test() as pilot:
        for name, palette in themes.items():
            pilot.app.theme = name
            await pilot.pause()
            shown = pilot.app.query_one(Label).styles.color.rich_color
            assert shown.get_truecolor() == Color.parse(palette.muted).get_truecolor()
    assert "my-theme" in themes
