import asyncio
import threading
import time

from termchat.core.protocol import PromptAccepted, ReplyFinished, TokenGenerated
from termchat.runtime.client import EngineClient
from termchat.runtime.pump import EventPump
from tests.support.serving import Puppet


def test_a_front_rests_only_between_the_tokens_of_a_reply():
    pump, engine = EventPump(), Puppet()
    pump.frame_s = 60
    request = EngineClient(pump, engine.start).request(lambda id_: id_, lambda _: None)

    def rest_before(event):
        engine.post(event)
        rest = pump.rest_s
        pump.deliver()
        return rest

    assert rest_before(PromptAccepted(request, 1, 0)) == 0
    assert rest_before(TokenGenerated(request, "first")) == 0
    assert rest_before(TokenGenerated(request, "second")) > 30
    assert rest_before(ReplyFinished(request, "stop")) == 0


def test_a_deferred_call_is_made_once_after_all_that_has_arrived():
    pump, calls = EventPump(), []

    def last():
        calls.append("last")

    for number in range(2):
        pump.post(lambda number=number: (calls.append(number), pump.defer(last)))
    pump.deliver()
    assert calls == [0, 1, "last"]


async def test_on_an_event_loop_calls_are_made_on_its_thread_and_ticks_go_on():
    pump, heard = EventPump(), asyncio.Queue()
    pump.on_tick = lambda: heard.put_nowait("tick")
    task = asyncio.create_task(pump.run())
    pump.background(lambda: None, lambda _: heard.put_nowait(threading.current_thread()))
    assert {await heard.get(), await heard.get()} == {threading.current_thread(), "tick"}
    task.cancel()


async def test_ticks_add_no_frames_to_a_stream(monkeypatch):
    monkeypatch.setattr("termchat.runtime.pump.TICK_S", 0.07)
    pump, frames = EventPump(), []
    pump.on_frame = lambda: frames.append(time.monotonic())
    running = asyncio.create_task(pump.run())
    while len(frames) < 12:
        pump.post(lambda: None, urgent=False)
        await asyncio.sleep(0.001)
    running.cancel()
    assert (frames[-1] - frames[1]) / 10 > 0.95 * pump.frame_s
