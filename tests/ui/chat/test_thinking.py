import time
from types import SimpleNamespace

from termchat.core import protocol as p
from termchat.runtime.saving import reply
from termchat.store.sessions.file import SessionFile


async def test_f2_ends_the_thinking_and_the_reply_says_how_long_it_took(launch, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    monkeypatch.setattr(reply, "time", clock)
    async with launch() as user:
        user.engine.hold_replies = True
        user.engine.replies.append("hm… hm… Forty-two")
        await user.enter("12 + 30?")
        await user.until(lambda: user.engine.replying)
        user.engine.release()
        await user.sees("Thinking…", "F2 answer now")
        clock.now += 65
        user.engine.release()
        await user.sees("Thinking… 1 min 5 s")
        await user.press("f2")
        await user.enter("/set temperature 0.3")
        assert [each.sampling.think_budget for each in user.engine.of(p.Retune)] == [0, 0]
        user.engine.finish()
        await user.sees("Thought for 1 min 5 s", "3 tokens")
        assert "answer now" not in user.screen
        user.engine.hold_replies = False
        await user.ask("Again?")
        assert user.engine.of(p.Generate)[-1].sampling.think_budget == -1
        await user.press("f2")
        await user.sees("The model is not thinking.")
    assert SessionFile(user.state.chat.saver.path).read().branch()[1].timings.thinking_s == 65


async def test_the_budget_has_a_slider_and_the_effort_a_command(launch):
    async with launch() as user:
        await user.enter("/set think high")
        user.main.perform("sampling", "think_budget")
        await user.settle()
        await user.press("right", "right", "escape")
        await user.ask("Hello")
        sampling = user.engine.of(p.Generate)[-1].sampling
        assert (sampling.think_budget, sampling.reasoning_effort) == (128, "high")
