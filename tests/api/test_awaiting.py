"""The API inside a running event loop."""

import asyncio
import threading

import pytest

import termchat
from termchat.store.sessions.file import SessionFile
from tests.remote.driving import DONE, calling, chunk, saying
from tests.support.serving import STALL, Answer
from tests.support.settling import until


def saved(path):
    return [(message.text, message.finish) for message in SessionFile(path).read().branch()]


async def test_a_real_model_is_awaited_with_a_schema_a_retry_and_a_summary(text_model, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("The rent is 900 euros a month.")
    async with termchat.load(text_model.path, ctx=1024) as model:
        chat = model.chat(attach=[notes], temperature=0, max_tokens=24)
        assert "900" in "".join([piece async for piece in chat.send("Repeat the text.")])
        answer = await chat.send("Give it as a number.", schema={"type": "integer"}, max_tokens=8)
        assert answer.text.strip().lstrip("-").isdigit() and answer.usage.cached_tokens > 20
        again = await chat.retry(temperature=1, seed=1)
        assert again.seed == 1 and chat.messages[-1]["content"] == again.text
        assert (await chat.compact()).text


async def test_the_same_objects_serve_async_with_async_for_and_await(tiny):
    async with termchat.load(tiny, threads=1, ctx=512) as model:
        chat = model.chat(max_tokens=5)
        reply = chat.send("one")
        assert "".join([piece async for piece in reply]) == (await reply).text
        assert isinstance(answer := await chat.send("two"), termchat.Answer)
    assert len(answer.text) == 5
    with pytest.raises(termchat.TermchatError, match="closed"):
        await chat.send("three")


async def test_a_failed_load_is_raised_where_it_is_waited_for(remote):
    remote.answers["/v1/models"] = [Answer.whole({}, 401)]
    model = termchat.load(remote=remote.url)
    with pytest.raises(termchat.TermchatError, match="key"):
        await model.chat().send("Hi")
    with pytest.raises(termchat.TermchatError, match="key"):
        await model


async def test_the_callers_loop_runs_while_a_model_loads_and_replies(remote):
    listed, written = threading.Event(), threading.Event()
    remote.answers["/v1/models"][0].pieces.insert(0, listed)
    remote.replies(Answer([chunk("Yes"), written, chunk(finish="stop"), DONE]))
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(30):
        loop.call_later(0.05, listed.set)
        async with termchat.load(remote=remote.url) as model:
            loop.call_later(0.05, written.set)
            assert (await model.chat().send("Hi")).text == "Yes"


async def test_cancelling_stops_the_reply_and_keeps_it(remote, served, tmp_path):
    remote.replies(Answer([chunk("So far"), STALL]))
    chat = served.chat(session=tmp_path / "kept.toml")
    waiting = asyncio.ensure_future(reply := chat.send("Hi"))
    await until(lambda: chat.messages[-1:] == [{"role": "assistant", "content": "So far"}])
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert saved(tmp_path / "kept.toml") == [("Hi", None), ("So far", "cancelled")]
    assert (await reply).text == "So far" and remote.abandoned.wait(10)


async def test_leaving_async_for_stops_the_reply(remote, served):
    remote.replies(Answer([chunk("So far"), STALL]))
    reply = served.chat().send("Hi")
    async for _ in reply:
        break
    answer = await reply
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # the iterator's closing
    assert (answer.text, answer.finish_reason) == ("So far", "cancelled")


async def test_a_reply_that_is_stopped_before_its_turn_leaves_nothing(remote, served):
    remote.replies(Answer([chunk("One"), go := threading.Event(), DONE]))
    chat = served.chat()
    first, second = chat.send("one"), chat.send("two")
    second.stop()
    go.set()
    assert ((await first).text, (await second).finish_reason) == ("One", "cancelled")
    assert len(chat.messages) == 2


async def test_two_chats_go_on_together_under_gather(remote, served):
    both = threading.Event()
    remote.replies(Answer([both, chunk("Yes"), DONE]))
    answers = asyncio.gather(served.chat().send("one"), served.chat().send("two"))
    await until(lambda: sum("messages" in each.body for each in remote.requests) == 2)
    both.set()
    assert [answer.text for answer in await answers] == ["Yes", "Yes"]


async def test_functions_run_on_the_loop_that_waits(remote, served):
    loops = []

    def plain() -> str:
        loops.append(asyncio.get_running_loop())
        raise LookupError("No such city.")

    async def awaited() -> int:
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        return 7

    remote.replies(calling("plain", "awaited"), saying("Done"))
    answer = await served.chat(tools=[plain, awaited]).send("Go")
    assert [call.result for call in answer.tool_calls] == ["LookupError: No such city.", "7"]
    assert loops == [asyncio.get_running_loop()] * 2


async def test_cancelling_in_the_middle_of_a_function_stops_its_call(remote, served):
    async def slow() -> None:
        waiting.cancel()
        await asyncio.Event().wait()

    remote.replies(calling("slow"), saying("Done"))
    waiting = asyncio.ensure_future(reply := served.chat(tools=[slow]).send("Go"))
    await asyncio.wait([waiting])
    assert waiting.cancelled() and [call.error for call in (await reply).tool_calls] == ["stopped"]


async def test_the_blocking_calls_work_inside_a_running_loop(tiny, remote, served):
    async def seven() -> int:
        return 7

    with termchat.load(tiny, threads=1, ctx=512) as model:
        reply = model.chat(max_tokens=3).send("one")
        assert "".join(reply) == reply.answer().text != ""
        assert [len(answer.text) for answer in model.batch(["a", "b"], max_tokens=2)] == [2, 2]
    assert len(termchat.ask("one", model=str(tiny), threads=1, max_tokens=4).text) == 4
    remote.replies(calling("seven"), saying("Done"))
    assert served.chat(tools=[seven]).send("Go").answer().tool_calls[0].result == "7"
