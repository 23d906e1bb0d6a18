"""The app's state over a scripted engine, with what it has told its front."""

import time
from unittest import mock

from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions import drafts
from termchat.store.sessions.file import SessionFile
from termchat.ui.state.app import AppState
from termchat.ui.state.saved_chats import SavedChats
from tests.support.scripted import ScriptedEngine


class Rig:
    def __init__(self, session=None, *, hold_loads=False, start=True, **flags):
        self.engine, self.updates = ScriptedEngine(), []
        self.engine.hold_loads = hold_loads
        self.state = AppState(Workspace(Flags(**flags)), session, start_engine=self.engine.start)
        self.saved_chats = SavedChats(self.state)
        self.state.observer = self.updates.append
        if start:
            self.state.start()
            self.state.pump.deliver()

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

    def send(self, text, reply=None):
        if reply:
            self.engine.replies.append(reply)
        self.composer.type(text)
        sent = self.state.send()
        self.state.pump.deliver()
        return sent

    def begin(self, text, reply="one two three four", released=2):
        """Leave a reply in mid-stream."""
        self.engine.hold_replies = True
        self.send(text, reply)
        self.engine.release(released)
        self.state.pump.deliver()

    def finish(self, reason="stop"):
        self.engine.hold_replies = False
        self.engine.finish(reason)
        self.state.pump.deliver()

    def attach(self, *paths):
        self.chat.attach(paths)
        self.until(lambda: not self.chat.attacher.progress)

    def until(self, condition):
        """Deliver and tick until something holds."""
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            self.state.pump.deliver(0.005)
            self.state.tick()


def others_killed():
    return mock.patch.object(drafts, "is_running", lambda _: False)


def after_a_crash(session=None):
    """A window that opens once all the others have been killed."""
    with others_killed():
        return Rig(session)


def configure(folders, text):
    folders.config.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(text)
