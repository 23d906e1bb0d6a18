"""Several replies at once, on real tiny models."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message
from termchat.engine.native.context import Context
from termchat.engine.scheduling import scheduler
from termchat.models.memory import fit
from termchat.system.cache import Cache
from tests.engine.test_reuse import assert_same, computed
from tests.support.driver import Driver, chat
from tests.support.samples import disc, encoded
from tests.support.serving import wait_for
from tests.support.tiny import tiny_model, tiny_projector

KINDS = ("llama", "gemma3", "qwen35", "mamba")
SYSTEM = "abc cab " * 25
texts = st.builds(str.__mul__, st.text("abc ", min_size=1, max_size=8), st.integers(1, 12))
requests = st.fixed_dictionaries(
    {
        "conversation": st.integers(0, 3),
        "keep": st.integers(0, 2),  # fewer exchanges than there are make it an edit
        "text": texts,
        "length": st.sampled_from([3, 25, 25, 300]),
        "start_after": st.integers(0, 25),
        "stop_after": st.none() | st.integers(1, 20),
    }
)


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "model.gguf"
    return tiny_model(path, request.param, says="abc")


def writers(driver):
    return [event.id for event in driver.order if isinstance(event, p.TokenGenerated)]


def interleave(driver, commands, plans):
    """Start and stop each command after so many of the engine's events."""
    due, ticks, seen, running = (
        list(zip(commands, plans, strict=True)),
        itertools.count(),
        {},
        set(),
    )
    stops = {command.id: plan["stop_after"] for command, plan in due}

    def start():
        command, _ = due.pop(0)
        running.add(command.id)
        driver.engine.submit(command)

    def watch(event):
        seen[event.id] = seen.get(event.id, 0) + 1
        if seen[event.id] == stops.get(event.id):
            driver.engine.submit(p.Cancel(event.id))
        if isinstance(event, p.ReplyFinished | p.RequestFailed):
            running.remove(event.id)
        tick = next(ticks)
        while due and (due[0][1]["start_after"] <= tick or not running):
            start()

    driver._watch = watch
    start()
    return driver.collect(command.id for command in commands)


@settings(max_examples=12)
@given(st.lists(st.lists(requests, min_size=2, max_size=5), min_size=2, max_size=3))
def test_each_sequence_matches_a_cold_run_under_any_interleaving(model, rounds):
    with (
        tempfile.TemporaryDirectory() as folder,
        Driver() as cold,
        Driver(Cache(Path(folder))) as warm,
    ):
        cold.load(model, threads=1, ctx=768, speculate=False, parallel=1)
        warm.load(model, threads=1, ctx=768, batch=32, parallel=3)
        histories, seeds = [[] for _ in range(4)], itertools.count()
        for plans in rounds:
            commands = []
            for plan in plans:
                number = plan["conversation"]
                turns = [*histories[number][: 2 * plan["keep"]], plan["text"]]
                prompt = chat(*turns, system=SYSTEM, owner=("", "", "two", "three")[number])
                asked = {"max_tokens": plan["length"], "n_probs": 20, "seed": next(seeds)}
                commands.append(warm.command(prompt, asked | {"temperature": 0.4}))
            for plan, command, reply in zip(
                plans, commands, interleave(warm, commands, plans), strict=True
            ):
                assert isinstance(reply.end, p.ReplyFinished)
                assert plan["stop_after"] or reply.end.reason in ("length", "context")
                assert_same(
                    reply, cold.generate(command.prompt, reuse=False, **vars(command.sampling))
                )
                said = [message.text for message in command.prompt.messages]
                histories[plan["conversation"]] = [*said, reply.text[:40] or "a"]


def test_replies_advance_in_one_batch_each_with_its_own_settings(tiny, batches):
    driver = tiny(options={"speculate": False})
    asked = [("go", {"seed": n, "max_tokens": 30}) for n in range(6)]
    asked += [("go", {"grammar": 'root ::= "z"{30}'}), ("go", {"seed": 0, "stop": ("a", "b", "c")})]
    together = driver.together(*asked)
    assert max(map(len, batches)) == 8
    alone = [driver.together(each)[0] for each in asked]
    assert [each.text for each in together] == [each.text for each in alone]
    assert len({each.text for each in together}) == 8


def test_a_reply_goes_on_while_a_long_prompt_is_read_and_a_short_one_overtakes_it(tiny):
    driver = tiny(options={"batch": 32, "speculate": False})
    first, long, short = driver.together(("go", {"max_tokens": 99}), "x" * 900, "hi")
    order = writers(driver)
    before = order[: order.index(long.end.id)]
    assert before.count(first.end.id) > 25 and before.count(short.end.id) == 20


def test_a_shared_prefix_is_read_once(driver, model):
    driver.load(model, threads=1)
    replies = driver.together(*(chat(f"{n} go", system=SYSTEM) for n in range(8)))
    assert sorted(computed(reply) < 30 for reply in replies) == [False] + [True] * 7


@pytest.mark.parametrize("owner", ["", "named"])
def test_the_latest_conversations_stay_warm_without_any_cache(driver, model, owner):
    driver.load(model, threads=1)
    turns = {letter: [f"{letter} " * 200] for letter in "abc"}
    for round_ in range(2):
        for letter, said in turns.items():
            reply = driver.generate(chat(*said, owner=owner and letter), max_tokens=5)
            said += [reply.text, "more"]
            assert (computed(reply) < 30) == bool(round_)


def test_what_a_burst_leaves_is_moved_out_while_idle_and_stays_warm(driver, model, monkeypatch):
    copied, state = [], Context.state

    def recording(context, sequence, *, partial=False):
        copied.extend([sequence] * (not partial))
        return state(context, sequence, partial=partial)

    monkeypatch.setattr(Context, "state", recording)
    monkeypatch.setattr(scheduler, "IDLE_AFTER_S", 0.2)
    driver.load(model, threads=1, parallel=4)
    prompts = [f"{letter} " * 40 for letter in "abcd"]
    replies = driver.together(*((prompt, {"max_tokens": 20}) for prompt in prompts))
    wait_for(lambda: len(copied) >= 3)
    for prompt, reply in zip(prompts, replies, strict=True):
        assert driver.generate(chat(prompt, reply.text, "a"), max_tokens=1).usage.cached_tokens > 80


def test_a_reply_that_is_left_alone_gets_the_first_cells_back(tiny, monkeypatch):
    from termchat.engine.kv.sequence import CachedSequence

    adopted, adopt = [], CachedSequence.adopt
    monkeypatch.setattr(CachedSequence, "adopt", lambda s, x: (adopted.append(x), adopt(s, x))[1])
    asked = ("go", {"max_tokens": 80, "seed": 1})
    reply, _ = tiny().together(asked, ("x" * 500, {"max_tokens": 1}))
    assert len(adopted) == 1
    assert reply.text == tiny(name="again").together(asked)[0].text


def test_a_request_that_needs_the_whole_context_waits_and_gets_it(tiny):
    driver = tiny(options={"ctx": 1024})
    small, large, after = driver.together("a" * 100, "b" * 970, "c")
    assert [len(reply.text) for reply in (small, large, after)] == [20] * 3
    assert writers(driver) == sorted(writers(driver))
    assert computed(driver.generate("a" * 100, max_tokens=1)) == 1


def test_replies_that_outgrow_the_context_together_take_turns(driver, model):
    driver.load(model, threads=1, ctx=768)
    asked = [(text, {"max_tokens": -1, "seed": 1, "n_probs": 20}) for text in ("a", "b")]
    replies = driver.together(*asked)
    assert writers(driver) != sorted(writers(driver))
    for reply, (text, sampling) in zip(replies, asked, strict=True):
        assert reply.usage.prompt_tokens + reply.usage.completion_tokens == 768
        assert_same(reply, driver.generate(text, reuse=False, **sampling))


def test_with_parallel_1_replies_come_in_order(tiny):
    driver = tiny(options={"parallel": 1})
    driver.together("x" * 300, "b", "c")
    assert writers(driver) == sorted(writers(driver)) and len(writers(driver)) == 60


def test_stopping_or_failing_one_reply_leaves_the_others_whole(tiny):
    driver, asked = tiny(), ("go", {"seed": 1, "max_tokens": 40})
    impossible = ("go", {"grammar": 'root ::= "abc" "!"'})  # the model has no token for "!"
    stop_one = driver.after(6, p.PromptAccepted, p.Cancel)
    *others, failed, stopped = driver.together(*[asked] * 4, impossible, asked, watch=stop_one)
    assert ("grammar" in failed.end.error.message, stopped.end.reason) == (True, "cancelled")
    assert {reply.text for reply in others} == {driver.together(asked)[0].text}


def test_an_image_is_read_between_the_tokens_of_another_reply(driver, tmp_path):
    files = tiny_model(tmp_path / "m.gguf", "qwen2vl"), tiny_projector(tmp_path / "p.gguf")
    driver.load(*files, threads=1)
    picture = chat(Message.of("user", "look", [ImagePart("a.png", encoded(disc("red", (48, 32))))]))
    sampling = {"seed": 1, "n_probs": 20, "max_tokens": 20}
    prompts = (chat("go"), picture, picture)
    replies = driver.together(*((prompt, sampling) for prompt in prompts))
    for prompt, reply in zip(prompts, replies, strict=True):
        assert_same(reply, driver.generate(prompt, reuse=False, **sampling))
    assert computed(replies[2]) == 1


@pytest.fixture
def three(driver, tmp_path):
    """Loads three models, and gives each one's spec and the id of its load."""

    def load():
        for number in range(3):
            outcome = driver.load(tiny_model(tmp_path / f"{number}.gguf", seed=number), threads=1)
            yield driver.model, outcome.end.id

    return load


def room_for(monkeypatch, count):
    def beside(header, projector, options, loaded, memory):
        return fit.assess(header, projector, options, memory)[0], len(loaded) < count

    monkeypatch.setattr(fit, "assess_beside", beside)


def loads(driver):
    return {event.id for event in driver.order if isinstance(event, p.LoadProgressed)}


def test_models_stay_loaded_together_and_write_side_by_side(driver, three):
    replies = driver.together(*(("go", {"seed": 1}, spec) for spec, _ in list(three())))
    assert len({reply.text for reply in replies}) == 3 and not loads(driver)
    assert writers(driver) != sorted(writers(driver))


def test_the_least_recently_used_model_is_freed_and_comes_back(driver, three, monkeypatch):
    room_for(monkeypatch, 2)
    (first, _), (second, _), (third, third_load) = three()
    driver.together(("go", {}, second))
    assert not loads(driver)
    (reply,) = driver.together(("go", {}, first))
    assert loads(driver) == {reply.end.id} and len(reply.text) == 20
    assert p.ModelUnloaded(third_load) in driver.order and third != first


def test_a_model_waits_for_the_memory_of_one_that_is_writing(driver, three, monkeypatch):
    room_for(monkeypatch, 1)
    specs = [spec for spec, _ in three()]
    replies = driver.together(*(("go", {}, spec) for spec in specs))
    assert [len(reply.text) for reply in replies] == [20] * 3
    assert writers(driver) == sorted(writers(driver))
