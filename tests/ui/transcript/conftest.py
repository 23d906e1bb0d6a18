from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from textual.app import App
from textual.geometry import Region
from textual.widgets import Input

from termchat.ui.themes.palette import load_themes, textual_theme
from termchat.ui.transcript.widget import Transcript


class Stage(App):
    """A transcript above a one-line input, with ways to read what the terminal would show."""

    AUTO_FOCUS = "Input"
    CSS = "Input { height: 1; border: none; }"

    def __init__(self, themes, theme, folder):
        super().__init__()
        self.themes, self.reported, self.pilot = themes, [], None
        self.register_theme(textual_theme(themes[theme]))
        self.theme = theme

        def locate(attachment):
            path = folder / attachment.path
            return replace(attachment, source=path) if path.exists() else None

        self.transcript = Transcript(themes[theme], locate)

    def compose(self):
        yield self.transcript
        yield Input()

    def on_transcript_clicked(self, event):
        self.reported.append(event.target)

    def strips(self):
        return self.transcript.render_lines(Region(0, 0, *self.transcript.size))

    def lines(self):
        """Without the margins."""
        return [strip.text[2:-2].rstrip() for strip in self.strips()]

    def text(self):
        return "\n".join(self.lines())

    def under_cursor(self):
        return [strip.text[2:-2].rstrip() for strip in self.strips() if strip.text[0] == "▌"]

    def styled(self, test):
        segments = [segment for strip in self.strips() for segment in strip]
        return [segment.text for segment in segments if test(segment.style)]

    def at(self, text):
        """The cell on which some text starts."""
        for y, strip in enumerate(self.strips()):
            if text in strip.text:
                return strip.index_to_cell_position(strip.text.index(text)), y
        raise AssertionError(f"{text!r} is not in:\n{self.text()}")

    async def drag(self, start, end):
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=end)
        await self.pilot.mouse_up(offset=end)
        await self.pilot.pause()


@pytest.fixture
def stage(folders, tmp_path):
    @asynccontextmanager
    async def stage(messages, branches=None, size=(50, 13), theme="dark"):
        app = Stage(load_themes(folders.themes)[0], theme, tmp_path)
        async with app.run_test(size=size) as app.pilot:
            app.transcript.show(messages, branches or {}, fresh=True)
            await app.pilot.pause()
            yield app

    return stage
