"""Works the whole app as a user does, and reads what the terminal would show."""

import asyncio
import re
import time

from textual import events
from textual.keys import _character_to_key

from termchat.ui.settings.state.editor import SettingsEditor


def start_tasks_as_the_app_does():
    """Textual makes tasks eager where Python can, but not under `run_test`."""
    asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))


class User:
    def __init__(self, app, pilot, engine):
        self.app, self._pilot, self.engine = app, pilot, engine
        self.state, self.main = app.state, app.main

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def texts(self):
        return [message.text for message in self.state.chat.conversation.branch()]

    @property
    def draft(self):
        return self.main.composer.text

    @property
    def attached(self):
        return [each.name for each in self.state.chat.composer.draft.attachments]

    @property
    def settings(self):
        return SettingsEditor(self.state)

    @property
    def in_dialog(self):
        return self.app.screen is not self.main

    def line(self, text):
        return next((strip.text for strip in self.strips if text in strip.text), "")

    def at(self, text):
        """The cell on which some text starts."""
        y, strip = next((y, s) for y, s in enumerate(self.strips) if text in s.text)
        return strip.index_to_cell_position(strip.text.index(text)), y

    async def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.005)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def reads(self, phrase):
        """For a message that holds a temporary path, and so may wrap anywhere."""
        await self.until(lambda: phrase in " ".join(re.sub("[│▌]", " ", self.screen).split()))

    async def loses_sight_of(self, text):
        await self.until(lambda: text not in self.screen)

    async def settle(self):
        await self._pilot.pause(0)
        await self.app.input.drained()
        await self.until(lambda: not self.state.runtime.writes.running)
        await self._pilot.pause(0)

    async def press(self, *keys):
        # `Pilot.press` waits for the processor to fall idle, which is slow on a busy machine.
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
            await self.settle()

    async def burst(self, *keys):
        """All at once, as over a slow connection."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.settle()

    async def type(self, text):
        for character in text:
            key = "space" if character == " " else _character_to_key(character)
            self.app.post_message(events.Key(key, character))
        await self.settle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def enter(self, text):
        await self.type(text)
        await self.press("enter")

    async def ask(self, text, reply="A"):
        self.engine.replies.append(reply)
        await self.enter(text)
        await self.until(lambda: self.texts[-1:] == [reply] and not self.state.chat.turn)
        await self.settle()

    async def begin(self, text, reply="one two three four"):
        """Leave a reply in mid-stream."""
        self.engine.hold_replies = True
        self.engine.replies.append(reply)
        await self.enter(text)
        await self.until(lambda: self.engine.replying)
        self.engine.release(2)
        await self.until(lambda: self.texts[-1])

    async def click(self, text, right=0):
        await self.sees(text)
        x, y = self.at(text)
        await self.mouse(events.MouseDown, x + right, y)
        await self.mouse(events.MouseUp, x + right, y)

    async def mouse(self, kind, x, y):
        """As a terminal reports it: `Pilot` would name the screen as the widget under it."""
        self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        await self.settle()
