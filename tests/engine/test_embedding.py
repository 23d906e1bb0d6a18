import itertools
import random
import string
import unicodedata

import numpy as np
import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions, LocalModel
from termchat.engine import hardware
from termchat.engine.embedding.model import EmbeddingContext
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from tests.support.driver import chat
from tests.support.tiny import WIDTH, tiny_bert, tiny_model

CLS, SEP = 2, 3


def load(driver, path, **options):
    spec = LocalModel(path.stem, path, None, LoadOptions(threads=1, **options), embedding=True)
    driver.embedder = spec
    return driver.run(lambda id_: p.Load(id_, spec)).end.info


def embed(driver, *inputs, watch=None, **options):
    return driver.run(
        lambda id_: p.Embed(id_, driver.embedder, inputs, **options), watch, p.Embedded
    ).end


def vectors(driver, *inputs, **options):
    return np.array(embed(driver, *inputs, **options).vectors)


def tokenize(driver, content, **options):
    return driver.run(
        lambda id_: p.Tokenize(id_, driver.embedder, content, **options), until=p.Tokenized
    ).end


@pytest.fixture
def bert(driver, tmp_path):
    driver.info = load(driver, tiny_bert(tmp_path / "bert.gguf"), ctx=4096)
    return driver


@pytest.mark.parametrize(
    ("kind", "pooling"), [("bert", 1), ("llama", 1), ("llama", 3), ("mamba", 3)]
)
def test_an_input_has_the_same_vector_in_a_batch_as_alone(
    driver, tmp_path, monkeypatch, kind, pooling
):
    path, chance = tmp_path / "model.gguf", random.Random(0)
    load(driver, tiny_bert(path) if kind == "bert" else tiny_model(path, kind, pooling=pooling))
    lengths = [*(chance.randint(1, 30) for _ in range(40)), 600, *[1] * 70]
    texts = ["".join(chance.choices(string.ascii_lowercase, k=length)) for length in lengths]
    alone = np.concatenate([vectors(driver, text) for text in texts])
    batches, real = [], EmbeddingContext.embed
    monkeypatch.setattr(EmbeddingContext, "embed", lambda c, b: (batches.append(b), real(c, b))[1])
    assert np.allclose(vectors(driver, *texts), alone, atol=0.01)
    assert np.allclose(np.linalg.norm(alone, axis=1), 1, atol=1e-5)
    assert alone[0] @ alone[1] < 0.99
    assert kind == "mamba" or len(batches) < len(texts) / 4


def test_an_input_read_in_slices_has_the_vector_of_one_read_whole(driver, tmp_path, monkeypatch):
    path, text = tiny_model(tmp_path / "last.gguf", pooling=3), string.ascii_lowercase * 30
    load(driver, path)
    sliced = vectors(driver, text)
    monkeypatch.setattr(fit, "embedding_batch", lambda _, ctx: ctx)
    load(driver, path, ctx=1024)
    assert np.allclose(vectors(driver, text), sliced, atol=0.01)


def test_the_context_never_exceeds_the_trained_positions(bert):
    assert (bert.info.context, bert.info.dimensions) == (64, WIDTH)


def test_a_long_input_is_cut_before_its_closing_mark_or_refused(bert):
    full = "a " * 62
    cut = embed(bert, full + "b " * 10**6)
    assert (cut.vectors, cut.tokens) == (embed(bert, full, truncate=False).vectors, 64)
    assert embed(bert, " " * 10**4 + full + "b").vectors == cut.vectors
    with pytest.raises(TermchatError, match=r"input\[1\] needs 65 tokens, .* holds 64") as refused:
        embed(bert, "a", full + "b", truncate=False)
    assert refused.value.kind == "context"


def test_tokens_are_embedded_as_their_text_is_with_the_marks_or_without(bert):
    marked = tokenize(bert, "ab c", marked=True).tokens
    assert (marked[0], marked[-1]) == (CLS, SEP)
    same = vectors(bert, "ab c", marked, marked[1:-1])
    assert np.allclose(same, same[0], atol=1e-3)
    assert b"".join(tokenize(bert, marked).pieces) == b"[CLS] ab c[SEP]"


@pytest.mark.parametrize("token", [-1, 10**4, 2**70])
def test_a_token_that_the_model_lacks_is_refused(bert, token):
    for attempt in (embed, tokenize):
        with pytest.raises(TermchatError, match=f"has the token {token}, which this model lacks"):
            attempt(bert, (5, token))


def test_accents_go_and_a_korean_syllable_keeps_all_its_letters(bert):
    assert embed(bert, "Éle\u0300ve").vectors == embed(bert, "eleve").vectors
    spelt = b"".join(tokenize(bert, "한").pieces).decode()
    assert spelt == " " + unicodedata.normalize("NFD", "한")


def test_the_spelling_of_a_mark_stays_text(bert):
    assert embed(bert, "[SEP]").vectors == embed(bert, "[ sep ]").vectors


def test_vectors_can_be_shortened_or_left_at_their_own_length(bert):
    [whole] = vectors(bert, "abc", normalise=False)
    assert np.linalg.norm(whole) > 2
    assert np.allclose(vectors(bert, "abc", dimensions=8), whole[:8] / np.linalg.norm(whole[:8]))
    with pytest.raises(TermchatError, match=f"has {WIDTH} dimensions"):
        embed(bert, "abc", dimensions=WIDTH + 1)


def test_no_inputs_or_an_empty_one_or_a_cancel_do_no_harm(bert):
    assert embed(bert).vectors == ()
    assert embed(bert, "", "\0\ud83d").tokens == 5
    stop = bert.after(1, p.PromptProgressed, p.Cancel)
    with pytest.raises(TermchatError, match="stopped"):
        embed(bert, *["abc"] * 1000, watch=stop)


def test_it_loads_beside_a_chat_model_even_when_memory_is_tight(tiny, tmp_path, monkeypatch):
    driver, unloaded = tiny(), []
    path = tiny_bert(tmp_path / "bert.gguf")
    monkeypatch.setattr(hardware, "free_memory", lambda _: FreeMemory(65 * 10**6))
    spec = driver.embedder = LocalModel("bert", path, embedding=True)
    driver.run(lambda id_: p.Load(id_, spec), unloaded.append)
    assert len(embed(driver, "a").vectors) == 1
    assert not [event for event in unloaded if isinstance(event, p.ModelUnloaded)]


def test_each_kind_of_model_refuses_the_work_of_the_other(bert, tiny):
    with pytest.raises(TermchatError, match="bert is an embedding model"):
        bert.run(lambda id_: p.Generate(id_, bert.embedder, chat("Hi")))
    bert.embedder = tiny().model
    with pytest.raises(TermchatError, match="tiny is a chat model"):
        embed(bert, "a")


def test_background_work_waits_for_a_reply_and_a_query_does_not(tiny, tmp_path):
    driver, order = tiny(), []
    spec = LocalModel("bert", tiny_bert(tmp_path / "bert.gguf"), embedding=True)
    reply = driver.command("Hi", {"ignore_eos": True})

    def watch(event):
        order.append(event)
        if len(order) == 1:
            driver.engine.submit(reply)
        elif isinstance(event, p.PromptAccepted):
            driver.engine.submit(p.Embed(1000, spec, ("query",)))

    driver.run(lambda id_: p.Embed(id_, spec, ("a" * 60,) * 5, background=True), watch, p.Embedded)
    turns = [id_ for id_, _ in itertools.groupby(event.id for event in order)]
    assert turns == [order[0].id, reply.id, 1000, reply.id, order[0].id]


def test_background_work_leaves_a_prompt_that_is_being_prepared_alone(tiny, tmp_path):
    driver, prompt = tiny(options={"batch": 16}), chat("one two three " * 8)
    spec = LocalModel("bert", tiny_bert(tmp_path / "bert.gguf"), embedding=True)
    driver.engine.submit(p.Prepare(1000, driver.model, prompt))
    driver.run(lambda id_: p.Embed(id_, spec, ("a",), background=True), until=p.Embedded)
    assert driver.generate(prompt, max_tokens=1).usage.cached_tokens > 50


def test_an_embedder_that_nobody_loaded_never_takes_a_chat_models_place(
    tiny, tmp_path, monkeypatch
):
    driver = tiny()
    driver.generate("Hi", max_tokens=1)
    driver.embedder = LocalModel("bert", tiny_bert(tmp_path / "bert.gguf"), embedding=True)
    monkeypatch.setattr(hardware, "free_memory", lambda _: FreeMemory(10**6))
    with pytest.raises(TermchatError, match="not enough memory for bert beside the chat model"):
        embed(driver, "a")
    assert driver.generate("Hi", max_tokens=1).usage.cached_tokens
