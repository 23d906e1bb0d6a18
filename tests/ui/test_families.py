"""The whole app on tiny models of the starter families, with the real engine behind it."""

from contextlib import asynccontextmanager

import pytest

from termchat.engine.native.context import Context
from termchat.runtime.workspace import Flags, Workspace
from termchat.ui.app import TermchatApp
from termchat.ui.chat.state.app import AppState
from tests.ui.driving import User

# Longer than the sliding window, and than what is worth a snapshot.
FIRST = "Is it red green blue, or blue green red? " * 30 + "Say."
SAMPLING = {"temperature": 0.0, "max_tokens": 40, "think_budget": 8}


@pytest.fixture
def start(family_model):
    @asynccontextmanager
    async def start(session=None, *, cache=True, **loading):
        loading |= {"ctx": 2048, "threads": 1}
        flags = Flags(str(family_model), loading=loading, sampling=SAMPLING, cache=cache)
        state = AppState(Workspace(flags), session)
        try:
            async with (app := TermchatApp(state)).run_test() as pilot:
                yield (user := User(app, pilot, None))
                await user.settle()
        finally:
            await state.close()

    return start


async def reply_to(user, text, *, paste=False):
    conversation = user.state.chat.conversation
    before = set(conversation.messages)
    await (user.paste(text) if paste else user.type(text))
    await user.press("enter")
    await user.until(lambda: conversation.head not in {0, *before} and not user.state.chat.turn)
    reply = conversation.messages[conversation.head]
    assert reply.finish == "length" and reply.text, reply
    return reply


def computed(reply):
    return reply.usage.prompt_tokens - reply.usage.cached_tokens


async def test_retry_edit_and_resume_read_little_and_change_nothing(start):
    async with start() as user:
        first = await reply_to(user, FIRST, paste=True)
        second = await reply_to(user, "And now?")
        retried = await reply_to(user, "/retry")
        await user.press("shift+tab", "up", "e")
        edited = await reply_to(user, " Or then?")
        assert user.texts[2] == "And now? Or then?"
        path = user.state.chat.saver.path
    async with start(path) as user:
        resumed = await reply_to(user, "Last.")
    async with start(path, cache=False, speculate=False) as user:
        cold = await reply_to(user, "/retry")
    assert computed(first) > 300 and cold.usage.cached_tokens == 0
    assert max(map(computed, (second, edited, resumed))) < 70 and computed(retried) < 20
    assert (retried.text, cold.text) == (second.text, resumed.text)


async def test_speculation_saves_batches_and_changes_nothing(start, monkeypatch):
    sizes, decode, replies = [], Context.decode, {}
    monkeypatch.setattr(Context, "decode", lambda c, runs: (sizes.append(runs), decode(c, runs)))
    monkeypatch.setitem(SAMPLING, "max_tokens", 200)
    for speculate in (False, True):
        sizes.clear()
        async with start(cache=False, speculate=speculate) as user:
            replies[speculate] = (await reply_to(user, FIRST, paste=True)).text, len(sizes)
    assert replies[True][0] == replies[False][0]
    assert replies[True][1] < replies[False][1]
