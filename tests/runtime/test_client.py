"""How an engine's events reach the event loop: in order, and tokens a frame at a time."""

import asyncio
import threading
import time

import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.runtime.client import EngineClient
from termchat.runtime.tasks import until_next
from tests.support.serving import Puppet


class Connection:
    def __init__(self):
        self.engine = Puppet()
        self.client = EngineClient(self.engine.start)
        self.request = self.client.request(p.Load, None)
        self.id = self.engine.expect(p.Load).id


@pytest.fixture
async def line():
    return Connection()


async def test_only_the_later_tokens_of_a_reply_wait_for_the_frame(line):
    line.client.frame_s = 10**9

    async def delivered_with(event):
        line.engine.post(event)
        await asyncio.sleep(0.01)
        return [await anext(line.request) for _ in range(line.request.deliveries.qsize())]

    first, second, third = (p.TokenGenerated(line.id, text) for text in "abc")
    accepted, finished = p.PromptAccepted(line.id, 1, 0), p.ReplyFinished(line.id, "stop")
    assert await delivered_with(accepted) == [accepted]
    assert await delivered_with(first) == [[first]]
    assert await delivered_with(second) == await delivered_with(third) == []
    assert await delivered_with(finished) == [[second, third], finished]


async def test_tokens_come_together_but_never_overtake_another_event(line):
    a, b, c = (p.TokenGenerated(line.id, text) for text in "abc")
    notice, finished = p.NoticeRaised(line.id, "Mind."), p.ReplyFinished(line.id, "stop")
    for event in (a, b, notice, c, finished):
        line.engine.post(event)
    assert [each async for each in line.request] == [[a, b], notice, [c], finished]


async def test_a_token_from_another_thread_wakes_the_loop_after_any_pause(line):
    for text, pause_s in zip("abc", (0, 0.01, 3 * line.client.frame_s), strict=True):
        token = p.TokenGenerated(line.id, text)
        threading.Timer(pause_s, line.engine.post, [token]).start()
        assert await asyncio.wait_for(anext(line.request), 10) == [token]


async def test_ticks_add_no_frames_to_a_stream(line):
    frames = []

    async def tick():
        while True:
            await asyncio.sleep(until_next(0.07))

    async def follow():
        async for _ in line.request:
            frames.append(time.monotonic())

    tasks = [asyncio.create_task(tick()), asyncio.create_task(follow())]
    while len(frames) < 23:
        line.engine.post(p.TokenGenerated(line.id, "a"))
        await asyncio.sleep(0.001)
    for task in tasks:
        task.cancel()
    assert (frames[22] - frames[2]) / 20 > 0.95 * line.client.frame_s


async def test_a_failure_is_raised_and_needs_no_cancel(line):
    line.engine.post(p.RequestFailed(line.id, TermchatError("engine", "It broke.")))
    with pytest.raises(TermchatError, match="It broke"):
        await line.request.result(p.ModelLoaded)
    assert line.engine.commands.empty()


async def test_cancelling_the_caller_cancels_the_command(line):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(line.request.result(p.ModelLoaded), 0.01)
    assert line.engine.expect(p.Cancel).id == line.id
