"""Whatever is reused, the model must say what it would have said from cold."""

import tempfile
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message
from termchat.system.cache import Cache
from tests.support.driver import Driver, chat
from tests.support.samples import disc, encoded
from tests.support.tiny import KINDS, TEMPLATE, THINKING_TEMPLATE, tiny_model, tiny_projector

PICTURES = [ImagePart(f"{c}.png", encoded(disc(c, (48, 32)))) for c in ("red", "blue")]
# Up to several times the sliding window's whole cache, and repetitive enough to invite drafts.
texts = st.builds(str.__mul__, st.text("abc ", min_size=1, max_size=12), st.integers(1, 30))
turn = st.integers(0, 5)
steps = st.one_of(
    st.tuples(st.just("send"), texts, st.sampled_from([(), (), PICTURES[:1], PICTURES])),
    st.tuples(st.just("stop"), texts, st.sampled_from([p.PromptProgressed, p.TokenGenerated])),
    st.tuples(st.just("retry"), turn),
    st.tuples(st.just("edit"), turn, texts),
    st.tuples(st.just("type"), texts),
    st.tuples(st.sampled_from(["continue", "resume"])),
)


@pytest.fixture(scope="module", params=KINDS)
def files(request, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("tiny")
    template = THINKING_TEMPLATE if kind == "qwen35" else TEMPLATE
    projector = {"qwen2vl": "qwen2vl", "qwen35": "qwen2vl", "gemma3": "gemma3"}.get(kind)
    model = tiny_model(folder / "model.gguf", kind, template=template, says="abc")
    return model, projector and tiny_projector(folder / "mmproj.gguf", projector)


def start(files, cache=None):
    driver = Driver(cache)
    driver.load(*files, threads=1, batch=32)
    return driver


def conversation(turns):
    return chat(*turns, owner="owner", think=False)


def assert_same(warm, cold):
    for ours, theirs in zip(warm.probabilities, cold.probabilities, strict=False):
        softmax_at = [[chance for _, chance in each.top] for each in (ours, theirs)]
        assert softmax_at[0] == pytest.approx(softmax_at[1], rel=0.02)
        if ours.token != theirs.token:  # a draw on the very edge; the contexts differ from here
            break


@settings(max_examples=25)
@given(st.lists(steps, min_size=3, max_size=9))
def test_probabilities_match_a_cold_evaluation_after_any_history(files, script):
    with tempfile.TemporaryDirectory() as folder, Driver() as cold:
        cold.load(*files, threads=1, speculate=False)
        cache = Cache(Path(folder))
        warm, turns = start(files, cache), []
        for number, (step, *details) in enumerate([("send", "abc " * 70, ()), *script]):
            watch = None
            if step == "resume":
                warm.engine.close()
                warm = start(files, cache)
                continue
            if step == "type":
                draft = conversation([*turns, Message.of("user", details[0])])
                warm.run(
                    lambda id_, given=(warm.model, draft): p.Prepare(id_, *given),
                    until=p.PromptAccepted,
                )
                continue
            if step in ("retry", "edit"):
                turns = turns[: 2 * (details[0] % (len(turns) // 2)) + 1]
            if step == "edit":
                turns[-1] = Message.of(
                    "user", turns[-1].text[:40] + details[1], turns[-1].attachments
                )
            elif step == "send":
                turns.append(Message.of("user", details[0], tuple(details[1]) if files[1] else ()))
            elif step == "stop":
                turns.append(Message.of("user", details[0]))
                watch = warm.after(2, details[1], p.Cancel)
            asked = {"max_tokens": 24, "n_probs": 20, "seed": number}
            reply = warm.generate(conversation(turns), watch=watch, **asked)
            assert_same(reply, cold.generate(conversation(turns), reuse=False, **asked))
            begun = turns.pop().text if step == "continue" else ""
            turns.append(Message.of("assistant", begun + reply.text or "a"))
        warm.engine.close()


def computed(outcome):
    return outcome.usage.prompt_tokens - outcome.usage.cached_tokens


def test_every_kind_of_model_computes_little_for_a_follow_up_a_retry_an_edit_or_a_resume(
    files, cache
):
    first = Message.of("user", "abc " * 150, tuple(PICTURES) if files[1] else ())
    with start(files, cache) as driver:
        turns = [first, driver.generate(conversation([first]), max_tokens=10).text, "And then?"]
        follow_up = driver.generate(conversation(turns), max_tokens=10)
        retry = driver.generate(conversation(turns), max_tokens=10)
        turns[-1] = "Or else?"
        edit = driver.generate(conversation(turns), max_tokens=10)
    with start(files, cache) as driver:
        resumed = driver.generate(conversation([*turns, edit.text, "Go on."]), max_tokens=1)
    assert follow_up.usage.prompt_tokens > 600
    assert max(map(computed, (follow_up, retry, edit, resumed))) < 70


def test_a_reply_is_kept_as_it_was_sampled_even_if_it_would_tokenize_otherwise(tiny):
    driver = tiny(says=["A", "B", "AB"])
    reply = driver.generate("go", max_tokens=60, seed=1, temperature=5, min_p=0, top_p=1, n_probs=1)
    tokens = [each.token for each in reply.probabilities]
    assert ("A", "B") in pairwise(tokens)  # the tokenizer would say AB
    follow_up = driver.generate(chat("go", reply.text, "more"), max_tokens=1)
    assert follow_up.usage.cached_tokens >= reply.usage.prompt_tokens + 59


def test_work_done_while_typing_is_not_done_again(tiny):
    driver, draft = tiny(), "a long draft " * 40
    driver.prepare(chat(draft))
    assert computed(driver.generate(draft + "and its end", max_tokens=1)) < 30


def test_preparing_yields_to_a_request(tiny):
    driver, seen = tiny(options={"batch": 32}), []

    def interrupt(event):
        seen.append(event)
        if isinstance(event, p.PromptProgressed) and len(seen) == 3:
            driver.engine.submit(p.Unload(event.id + 1000, driver.model))

    driver.run(
        lambda id_: p.Prepare(id_, driver.model, chat("x" * 2000)),
        interrupt,
        until=p.PromptAccepted,
    )
    driver.unload(interrupt)
    assert sum(isinstance(event, p.PromptProgressed) for event in seen) <= 2


def test_stop_takes_effect_between_batches_and_keeps_what_was_read(tiny):
    driver, text = tiny(options={"batch": 32}), "x" * 1000
    stopped = driver.generate(text, watch=driver.after(3, p.PromptProgressed, p.Cancel))
    assert (stopped.end.reason, len(stopped.of(p.PromptProgressed))) == ("cancelled", 3)
    assert driver.generate(text, max_tokens=1).usage.cached_tokens == 3 * 32


def test_stop_takes_effect_between_tokens(tiny):
    driver = tiny()
    stopped = driver.generate("go", watch=driver.after(5, p.TokenGenerated, p.Cancel))
    assert (stopped.end.reason, len(stopped.text)) == ("cancelled", 5)


@pytest.mark.parametrize("kind", ["qwen35", "gemma3"])
def test_pauses_in_typing_cost_no_checkpoint_that_an_edit_needs(tiny, kind):
    driver, turns = tiny(kind), ["abc " * 200]
    for question in ("And then?", "Or else?"):
        turns += [driver.generate(conversation(turns), max_tokens=5).text, question]
    before = turns[:-1]
    for pause in range(1, 31):
        driver.prepare(conversation([*before, "Some more words. " * pause]))
    assert computed(driver.generate(conversation([*before[:2], "Why?"]), max_tokens=1)) < 70


def test_a_correction_after_a_long_paste_does_not_read_the_paste_again(tiny):
    driver, paste = tiny("qwen35"), "abc " * 200
    for typed in ("", "Summarise this", "Summarise this for mr"):
        driver.prepare(conversation([paste + typed]))
    reply = driver.generate(conversation([paste + "Translate it"]), max_tokens=1)
    assert computed(reply) < 70


def test_many_short_turns_leave_the_checkpoint_after_a_long_one(tiny):
    driver, turns = tiny("qwen35"), ["abc " * 200]
    for _ in range(14):
        turns += [driver.generate(conversation(turns), max_tokens=2).text, "On."]
    assert computed(driver.generate(conversation([*turns[:2], "Why?"]), max_tokens=1)) < 70
