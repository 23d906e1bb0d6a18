"""The API under Ctrl+C, across processes, and at exit."""

import copy
import importlib
import pickle
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from termchat.core import errors
from termchat.store.sessions.file import SessionFile
from tests.remote.driving import calling, chunk, saying
from tests.support.serving import STALL, Answer

PRELUDE = """
import asyncio, multiprocessing, os, signal, sys, threading, time
import termchat

def press_ctrl_c_once(condition):
    def watch():
        while not condition():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
"""
ARGUMENTS = {
    "ContextOverflowError": (900, 512),
    "TextOnlyError": ("tiny", "red.png"),
    "RefusalError": (404, "No such model.", "model_not_found"),
    "UnsavedError": (errors.TermchatError("disk", "It is full."), Path("rescue.toml")),
    "ChangedOnDiskError": (Path("chat.toml"),),
}


def output(script, *arguments):
    """Run a program that has to end well, and with nothing on stderr."""
    command = [sys.executable, "-c", PRELUDE + dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def error_types(base=errors.TermchatError):
    for module in ("server.errors", "remote.engine", "runtime.documents.planner"):
        importlib.import_module(f"termchat.{module}")
    return [base, *(each for kind in base.__subclasses__() for each in error_types(kind))]


@pytest.mark.parametrize("kind", error_types(), ids=lambda kind: kind.__name__)
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))]
)
def test_every_error_pickles_and_copies(kind, duplicate):
    error = kind(*ARGUMENTS.get(kind.__name__, ("model", "It broke.")))
    twin = duplicate(error)
    assert (type(twin), str(twin), repr(vars(twin))) == (kind, str(error), repr(vars(error)))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_pool_returns_answers_and_raises_a_workers_error(tiny, start):
    script = """
        from functools import partial
        ask = partial(termchat.ask, model=sys.argv[1], threads=1, max_tokens=3)
        with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
            print([len(answer.text) for answer in pool.map(ask, ["a", "b"])])
            try:
                pool.map(ask, [""])
            except termchat.TermchatError as error:
                print(error.kind)
    """
    assert output(script, tiny, start) == ["[3, 3]", "setting"]


def test_a_model_is_refused_after_a_fork_and_the_child_loads_its_own(tiny):
    script = """
        model = termchat.load(sys.argv[1], threads=2, ctx=256)
        chat = model.chat(max_tokens=3)
        chat.send("one").answer()

        def child():
            for use in (lambda: chat.send("a"), lambda: model.batch("a"), lambda: model.embed("a")):
                try:
                    use()
                except termchat.TermchatError as error:
                    print("after a fork" in error.message)
            model.close()
            print(len(termchat.ask("two", model=sys.argv[1], threads=2, max_tokens=4).text))

        (process := multiprocessing.get_context("fork").Process(target=child)).start()
        process.join()
        print(len(chat.send("three").answer().text))
    """
    assert output(script, tiny) == ["True", "True", "True", "4", "3"]


@pytest.mark.parametrize("where", ["local", "remote"])
def test_a_reply_that_is_under_way_at_exit_is_kept(tiny, remote, where, tmp_path):
    script = """
        tiny, url, where, path = sys.argv[1:]
        model = termchat.load(tiny, threads=1) if where == "local" else termchat.load(remote=url)
        pieces = iter(model.chat(session=path).send("Go", ignore_eos=True))
        print(next(pieces))
    """
    remote.replies(Answer([chunk("So far"), STALL]))
    (first,) = output(script, tiny, remote.url, where, tmp_path / "kept.toml")
    question, reply = SessionFile(tmp_path / "kept.toml").read().branch()
    assert (question.text, reply.finish) == ("Go", "cancelled") and reply.text.startswith(first)


def test_a_program_ends_though_nobody_waits_for_its_load_or_its_function(tiny, remote):
    script = """
        def unused() -> None:
            print("called")

        chat = termchat.load(remote=sys.argv[2]).chat(tools=[unused])
        chat.send("Go")
        time.sleep(0.3)

        async def main():
            termchat.load(sys.argv[1], threads=1).chat().send("Go")

        asyncio.run(main())
    """
    remote.replies(calling("unused"))
    assert output(script, tiny, remote.url) == []


@pytest.mark.parametrize(
    "wait", ["reply.answer()", "list(reply)", "chat.send('More')", "asyncio.run(awaited())"]
)
def test_ctrl_c_stops_the_reply_and_keeps_it(remote, wait):
    script = f"""
        async def awaited():
            await reply

        with termchat.load(remote=sys.argv[1]) as model:
            chat = model.chat()
            reply, soon = chat.send("Go"), time.monotonic() + 0.2
            press_ctrl_c_once(lambda: chat.messages[-1]["content"] and time.monotonic() > soon)
            try:
                {wait}
            except KeyboardInterrupt:
                print(reply.answer().finish_reason, [each["content"] for each in chat.messages])
    """
    remote.replies(Answer([chunk("So far"), STALL]))
    assert output(script, remote.url) == ["cancelled ['Go', 'So far']"]


def test_ctrl_c_gives_what_there_is_of_ask_and_of_a_batch(remote):
    script = """
        with termchat.load(remote=sys.argv[1], parallel=1) as model:
            soon = time.monotonic() + 1
            press_ctrl_c_once(lambda: time.monotonic() > soon)
            print([(each.text, each.finish_reason) for each in model.batch(["a", "b", "c"])])
        soon = time.monotonic() + 1
        press_ctrl_c_once(lambda: time.monotonic() > soon)
        print(termchat.ask("d", remote=sys.argv[1]).text)
    """
    remote.replies(saying("Yes"), Answer([chunk("So far"), STALL]))
    batch = [("Yes", "stop"), ("So far", "cancelled"), ("", "cancelled")]
    assert output(script, remote.url) == [str(batch), "So far"]


def test_ctrl_c_in_a_function_stops_its_call(remote, served):
    def slow() -> None:
        raise KeyboardInterrupt

    remote.replies(calling("slow"), saying("Done"))
    reply = served.chat(tools=[slow]).send("Go")
    with pytest.raises(KeyboardInterrupt):
        reply.answer()
    answer = reply.answer()
    assert (answer.finish_reason, answer.tool_calls[0].error) == ("cancelled", "stopped")
