"""The app's state over a scripted engine, with what it has told its front."""

import asyncio
import inspect
import time
from unittest import mock

from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions import drafts
from termchat.store.sessions.file import SessionFile
from termchat.ui.chat.state.app import AppState
from termchat.ui.history.state import SavedChats
from termchat.ui.settings.state.editor import SettingsEditor
from tests.support.scripted import ScriptedEngine
from tests.support.settling import settle
from tests.ui.driving import start_tasks_as_the_app_does

_open_rigs = []


class Rig:
    """Each coroutine returns once all that it has set off has happened."""

    def __init__(self, session=None, *, hold_loads=False, **flags):
        self.engine, self.updates = ScriptedEngine(), []
        self.engine.hold_loads = hold_loads
        self.state = AppState(Workspace(Flags(**flags)), session, start_engine=self.engine.start)
        self.saved_chats = SavedChats(self.state)
        self.state.observer = self.updates.append

    @property
    def session(self):
        return self.chat.session

    @property
    def settings(self):
        return SettingsEditor(self.state)

    @property
    def chat(self):
        return self.state.chat

    @property
    def composer(self):
        return self.chat.composer

    @property
    def draft(self):
        return self.composer.draft.text

    @property
    def branch(self):
        return self.chat.conversation.branch()

    @property
    def texts(self):
        return [message.text for message in self.branch]

    def told(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    def saved(self):
        return SessionFile(self.chat.saver.path).read()

    def saved_texts(self):
        return [message.text for message in self.saved().messages.values()]

    async def settle(self):
        await settle(self.state.runtime)

    async def do(self, action):
        """Await an action, if it is a coroutine, and return its result."""
        result = await action if inspect.isawaitable(action) else action
        await self.settle()
        return result

    async def tick(self):
        await self.do(self.state.tick())

    async def send(self, text, reply=None):
        if reply:
            self.engine.replies.append(reply)
        self.composer.type(text)
        return await self.do(self.state.send())

    async def begin(self, text, reply="one two three four", released=2):
        """Leave a reply in mid-stream."""
        self.engine.hold_replies = True
        await self.send(text, reply)
        await self.do(self.engine.release(released))

    async def finish(self, reason="stop"):
        self.engine.hold_replies = False
        await self.do(self.engine.finish(reason))

    async def attach(self, *paths):
        self.chat.attacher.start(paths)
        await self.until(lambda: not self.chat.attacher.progress)

    async def until(self, condition):
        """Tick until something holds."""
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            await asyncio.sleep(0.002)
            await self.tick()


async def open_rig(session=None, *, start=True, **options):
    start_tasks_as_the_app_does()
    _open_rigs.append(rig := Rig(session, **options))
    if start:
        await rig.do(rig.state.start())
    return rig


async def close_rigs():
    while _open_rigs:
        await _open_rigs.pop().state.close()


def others_killed():
    return mock.patch.object(drafts, "is_running", lambda _: False)


async def after_a_crash(session=None):
    """Open a window as if all the others have been killed."""
    with others_killed():
        return await open_rig(session)


def configure(folders, text):
    folders.config.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(text)
