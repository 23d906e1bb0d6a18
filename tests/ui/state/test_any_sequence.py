import itertools
import shutil

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from termchat.core.errors import TermchatError
from termchat.system.folders import Folders
from tests.ui.state.rig import Rig, others_killed

ANY = st.integers(0, 50)


class Chatting(RuleBasedStateMachine):
    """Each sent text is unique, so that it can be looked for."""

    def __init__(self):
        super().__init__()
        folders = Folders.locate()
        for folder in (folders.sessions, folders.state):
            shutil.rmtree(folder, ignore_errors=True)
        self.numbers, self.sent = itertools.count(), set()
        self.begin(None)

    def begin(self, path):
        self.rig = Rig(path, model="plain", hold_loads=True)
        self.rig.engine.hold_replies = True

    def teardown(self):
        self.rig.state.close()

    @rule()
    def send(self):
        text = f"<{next(self.numbers)}>"
        self.rig.send(self.rig.draft + text)
        self.sent.add(text)

    @rule(step=st.sampled_from(["token", "stop", "stop", "length", "context", "fail"]))
    def let_the_engine_work(self, step):
        engine = self.rig.engine
        if engine.loading:
            engine.finish_load()
        elif engine.replying and step == "fail":
            engine.fail(TermchatError("engine", "Failed."))
        elif engine.replying:
            engine.release()
            if step != "token":
                engine.finish(step)

    @rule(where=st.sampled_from(["refusals", "load_errors"]))
    def refuse_the_next(self, where):
        getattr(self.rig.engine, where).append(TermchatError("engine", "Refused."))

    @rule(action=st.sampled_from(["stop", "unload", "tick"]))
    def control(self, action):
        getattr(self.rig.state, action)()

    @precondition(lambda self: self.rig.branch)
    @rule(action=st.sampled_from(["retry", "resume", "edit", "switch"]), index=ANY)
    def act_on_a_message(self, action, index):
        message = self.rig.branch[index % len(self.rig.branch)]
        arguments = (message.id, 1) if action == "switch" else (message,)
        getattr(self.rig.chat, action)(*arguments)

    @precondition(lambda self: self.rig.branch)
    @rule(index=ANY, undone=st.booleans())
    def delete(self, index, undone):
        self.rig.state.stop()
        before = self.texts()
        if self.rig.branch:
            self.rig.chat.delete(self.rig.branch[index % len(self.rig.branch)].id)
            if undone:
                assert self.rig.chat.undo_delete()
                assert sorted(self.texts()) == sorted(before)
            self.sent = {t for t in self.sent if t not in str(before) or t in str(self.texts())}

    @precondition(lambda self: not self.rig.chat.replying)
    @rule()
    def ask_for_variants(self):
        text = f"<{next(self.numbers)}>"
        self.rig.state.variants(f"2 {self.rig.draft}{text}")
        self.sent.add(text)

    @rule(action=st.sampled_from(["choose", "pick"]), index=st.integers(0, 1))
    def take_a_variant(self, action, index):
        getattr(self.rig.chat.comparer, action)(index)

    @precondition(lambda self: self.rig.engine.replying and self.rig.chat.saver.path)
    @rule(step=st.sampled_from(["token", "stop", "fail"]))
    def look_elsewhere_meanwhile(self, step):
        self.rig.state.open(None)
        self.let_the_engine_work(step)
        self.rig.state.pump.deliver()
        self.rig.state.open(self.rig.state.chats.previous)

    @rule()
    def undo(self):
        self.rig.chat.undo_delete()

    @rule(value=st.sampled_from([0, 1, None]))
    def tune(self, value):
        self.rig.chat.settings.set("temperature", value)

    @rule(orderly=st.booleans())
    def restart(self, orderly):
        if orderly:
            self.rig.state.close()
        with others_killed():
            self.begin(self.rig.chat.saver.path)

    @invariant()
    def the_file_equals_memory_and_no_sent_text_is_lost(self):
        self.rig.state.pump.deliver()
        self.rig.chat.saver.flush()
        conversation = self.rig.chat.conversation
        if self.rig.chat.saver.path:
            assert self.rig.saved() == conversation
        else:
            assert not conversation.messages
        kept = str([self.texts(), self.rig.composer.unsent.text])
        assert [text for text in self.sent if text not in kept] == []

    def texts(self):
        return [message.text for message in self.rig.chat.conversation.messages.values()]


def test_no_sequence_of_actions_loses_a_sent_text_or_leaves_the_file_behind(plain):
    run_state_machine_as_test(Chatting, settings=settings(max_examples=40, stateful_step_count=30))
