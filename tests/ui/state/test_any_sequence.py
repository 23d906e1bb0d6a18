import asyncio
import functools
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
from tests.ui.state.rig import close_rigs, open_rig, others_killed

ANY = st.integers(0, 50)
HURRIED = st.sampled_from(
    [
        *("send", "send", "engine", "tick", "stop", "unload", "undo"),
        *("choose", "pick", "variants", "retry", "resume", "edit", "switch"),
    ]
)


def awaited(method):
    @functools.wraps(method)
    def run(self, **arguments):
        self.runner.run(method(self, **arguments))

    return run


class Chatting(RuleBasedStateMachine):
    """Each sent text is unique, so that it can be looked for."""

    def __init__(self):
        super().__init__()
        folders = Folders.locate()
        for folder in (folders.sessions, folders.state):
            shutil.rmtree(folder, ignore_errors=True)
        self.numbers, self.sent, self.runner = itertools.count(), set(), asyncio.Runner()
        self.runner.run(self.begin(None))

    async def begin(self, path):
        self.rig = await open_rig(path, model="plain", hold_loads=True)
        self.rig.engine.hold_replies = True

    def teardown(self):
        with self.runner:
            self.runner.run(close_rigs())

    @rule()
    @awaited
    async def send(self):
        await self.send_a_text()

    @rule(step=st.sampled_from(["token", "stop", "stop", "length", "context", "fail"]))
    @awaited
    async def let_the_engine_work(self, step):
        self.advance_engine(step)

    @rule(where=st.sampled_from(["refusals", "load_errors"]))
    def refuse_the_next(self, where):
        getattr(self.rig.engine, where).append(TermchatError("engine", "Refused."))

    @rule(action=st.sampled_from(["stop", "unload", "tick"]))
    @awaited
    async def control(self, action):
        await self.act(action, 0)

    @precondition(lambda self: self.rig.branch)
    @rule(action=st.sampled_from(["retry", "resume", "edit", "switch"]), index=ANY)
    @awaited
    async def act_on_a_message(self, action, index):
        await self.act(action, index)

    @rule(steps=st.lists(st.tuples(HURRIED, ANY, st.integers(0, 4)), min_size=2, max_size=6))
    @awaited
    async def hurry(self, steps):
        """Start each action a few turns of the loop after the last, whether or not that is done."""
        async with asyncio.TaskGroup() as actions:
            for action, index, pause in steps:
                actions.create_task(self.act(action, index))
                for _ in range(pause):
                    await asyncio.sleep(0)

    @precondition(lambda self: self.rig.branch)
    @rule(index=ANY, undone=st.booleans())
    @awaited
    async def delete(self, index, undone):
        await self.rig.state.stop()
        before = self.texts()
        if self.rig.branch:
            await self.rig.session.delete(self.rig.branch[index % len(self.rig.branch)].id)
            if undone:
                assert await self.rig.session.undo_delete()
                assert sorted(self.texts()) == sorted(before)
            self.sent = {t for t in self.sent if t not in str(before) or t in str(self.texts())}

    @precondition(lambda self: not self.rig.session.busy)
    @rule()
    @awaited
    async def ask_for_variants(self):
        await self.act("variants", 0)

    @rule(action=st.sampled_from(["choose", "pick"]), index=st.integers(0, 1))
    @awaited
    async def take_a_variant(self, action, index):
        await self.act(action, index)

    @precondition(lambda self: self.rig.engine.replying and self.rig.chat.saver.path)
    @rule(step=st.sampled_from(["token", "stop", "fail"]))
    @awaited
    async def look_elsewhere_meanwhile(self, step):
        self.rig.state.open(None)
        self.advance_engine(step)
        await self.rig.settle()
        self.rig.state.open(self.rig.state.chats.previous)

    @rule()
    @awaited
    async def undo(self):
        await self.act("undo", 0)

    @rule(value=st.sampled_from([0, 1, None]))
    @awaited
    async def tune(self, value):
        self.rig.settings.set("temperature", value)

    @rule(orderly=st.booleans())
    @awaited
    async def restart(self, orderly):
        if orderly:
            await self.rig.state.close()
        with others_killed():
            await self.begin(self.rig.chat.saver.path)

    @invariant()
    @awaited
    async def the_file_equals_memory_and_no_sent_text_is_lost(self):
        await self.rig.settle()
        await self.rig.chat.saver.flush()
        conversation = self.rig.chat.conversation
        if self.rig.chat.saver.path:
            assert self.rig.saved() == conversation
        else:
            assert not conversation.messages
        kept = str([self.texts(), self.rig.composer.unsent.text])
        assert [text for text in self.sent if text not in kept] == []
        assert self.rig.session.comparison or len(self.rig.session.turns) <= 1

    async def act(self, action, index):
        state, chat, session = self.rig.state, self.rig.chat, self.rig.session
        message = self.rig.branch[index % len(self.rig.branch)] if self.rig.branch else None
        match action:
            case "send":
                await self.send_a_text()
            case "engine":
                self.advance_engine(["token", "stop", "fail"][index % 3])
            case "tick":
                state.tick()
            case "stop" | "unload":
                await getattr(state, action)()
            case "undo":
                await session.undo_delete()
            case "choose" | "pick":
                await chat.choose_reply(index % 2, pick=action == "pick")
            case "variants" if not session.busy:
                self.sent.add(text := f"<{next(self.numbers)}>")
                await state.variants(f"2 {self.rig.draft}{text}")
            case "retry" if message:
                await session.retry(message)
            case "resume" | "edit" if message:
                await getattr(chat, action)(message)
            case "switch" if message:
                await session.switch(message.id, 1)

    async def send_a_text(self):
        self.sent.add(text := f"<{next(self.numbers)}>")
        self.rig.composer.type(self.rig.draft + text)
        await self.rig.state.send()

    def advance_engine(self, step):
        engine = self.rig.engine
        if engine.loading:
            engine.finish_load()
        elif engine.replying and step == "fail":
            engine.fail(TermchatError("engine", "Failed."))
        elif engine.replying:
            engine.release()
            if step != "token":
                engine.finish(step)

    def texts(self):
        return [message.text for message in self.rig.chat.conversation.messages.values()]


def test_no_sequence_of_actions_loses_a_sent_text_or_leaves_the_file_behind(plain):
    run_state_machine_as_test(Chatting, settings=settings(max_examples=40, stateful_step_count=30))
