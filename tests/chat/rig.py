"""A controller over a scripted engine, with what it has told its front."""

import time

from termchat.chat.controller import Chat
from termchat.chat.workspace import Flags, Workspace
from termchat.store.session_file import SessionFile
from tests.support.scripted import ScriptedEngine


class Rig:
    def __init__(self, session=None, *, hold_loads=False, start=True, **flags):
        self.engine, self.updates = ScriptedEngine(), []
        self.engine.hold_loads = hold_loads
        self.chat = Chat(Workspace(Flags(**flags)), session, start_engine=self.engine.start)
        self.chat.observer = self.updates.append
        if start:
            self.chat.start()
            self.chat.pump()

    @property
    def dialogue(self):
        return self.chat.dialogue

    @property
    def drafting(self):
        return self.dialogue.drafting

    @property
    def draft(self):
        return self.drafting.draft.text

    @property
    def branch(self):
        return self.dialogue.conversation.branch()

    @property
    def texts(self):
        return [message.text for message in self.branch]

    def told(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    def saved(self):
        return SessionFile(self.chat.path).read()

    def saved_texts(self):
        return [message.text for message in self.saved().messages.values()]

    def send(self, text, reply=None):
        if reply:
            self.engine.replies.append(reply)
        self.drafting.type(text)
        sent = self.chat.send()
        self.chat.pump()
        return sent

    def begin(self, text, reply="one two three four", released=2):
        """Leave a reply in mid-stream."""
        self.engine.hold_replies = True
        self.send(text, reply)
        self.engine.release(released)
        self.chat.pump()

    def finish(self, reason="stop"):
        self.engine.hold_replies = False
        self.engine.finish(reason)
        self.chat.pump()

    def attach(self, *paths):
        self.dialogue.attach(paths)
        self.until(lambda: not self.drafting.reading)

    def until(self, condition):
        """Keep the controller's heart beating until something holds."""
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            self.chat.pump(0.005)
            self.chat.tick()


def configure(folders, text):
    folders.config.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(text)
