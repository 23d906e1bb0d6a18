"""What the index keeps, for whom, and what it erases."""

import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import StoppedError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.file_texts import FileText
from termchat.retrieval import database
from termchat.retrieval.database import IndexLostError
from termchat.retrieval.index import DocumentIndex
from termchat.system.cache import Cache
from tests.support.samples import folder_of

WORDS = ["anchor", "bollard", "capstan", "davit", "ensign"]


def stored(folder, text, name=""):
    (path := folder / (name or f"{text[:20]}.txt")).write_text(text)
    return DocumentPart(path.name, path, path.name)


def corpus(index, *documents, **options):
    """Return it, and whether anything had to be indexed."""
    steps = []
    return index.corpus(documents, steps.append, **options), bool(steps)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def test_a_text_is_indexed_once_whatever_its_name_and_process(tmp_path, cache):
    assert corpus(DocumentIndex(cache), stored(tmp_path, "a pier", "a.txt"))[1]
    renamed, built = corpus(DocumentIndex(cache), stored(tmp_path, "a pier", "b.txt"))
    assert (built, renamed.extent(0).section.name) == (False, "b.txt")
    assert corpus(DocumentIndex(cache), stored(tmp_path, "no pier", "a.txt"))[1]


def test_an_unsaved_conversation_uses_the_index_and_adds_nothing_to_it(tmp_path, cache):
    corpus(DocumentIndex(cache), stored(tmp_path, "a pier"))
    before, index = on_disk(tmp_path / "cache"), DocumentIndex(cache)
    assert not corpus(index, DocumentPart("a", b"a pier"))[1]
    both, _ = corpus(
        index, folder_of([Section("a", "", "a pier", 1), Section("b", "", "pier pier", 1)])
    )
    both.add_vectors("model", [0, 1], np.eye(2, dtype=np.float32))
    assert both.frequencies("pier").tolist() == [1, 2]
    assert on_disk(tmp_path / "cache") == before


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(WORDS)), max_size=8))
def test_it_holds_the_words_of_the_copies_that_exist_and_of_no_others(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("home")
    index, held = DocumentIndex(Cache(folder / "cache")), {}
    for adding, word in steps:
        if adding:
            held[word] = stored(folder, f"{word} and rope")
            corpus(index, held[word])
        elif word in held:
            held.pop(word).source.unlink()
            index.sweep()
        data = on_disk(folder / "cache")
        assert {each for each in WORDS if each[1:].encode() in data} == set(held)
        for each, document in held.items():
            found, built = corpus(index, document)
            assert not built
            assert [found.frequencies(w).tolist() for w in (each, "rope")] == [[1], [1]]


def test_a_vector_serves_every_file_with_its_passage_and_goes_with_the_last(tmp_path, cache):
    index, shared = DocumentIndex(cache), "The same long paragraph. " * 20
    first = stored(tmp_path, f"{shared}\n\n{'One ending. ' * 20}", "1.txt")
    second = stored(tmp_path, f"{shared}\n\n{'Another ending. ' * 20}", "2.txt")
    corpus(index, first)[0].add_vectors("model", [0, 1], np.eye(2, dtype=np.float32))
    edited = corpus(index, second)[0]
    assert (edited.unembedded("model", [0, 1]), edited.unembedded("other", [0, 1])) == ([1], [0, 1])
    for document, left in ((first, 1), (second, 0)):
        document.source.unlink()
        index.sweep()
        with sqlite3.connect(cache.index_file) as connection:
            assert connection.execute("SELECT count(*) FROM vectors").fetchone() == (left,)
        connection.close()


def test_a_stored_vector_gives_nearly_the_exact_cosine(cache):
    vectors = np.random.default_rng(1).normal(size=(3, 384)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found, _ = corpus(DocumentIndex(cache), folder_of([Section(w, "", w) for w in WORDS[:3]]))
    found.add_vectors("model", [0, 1], vectors[:2])
    cosines = found.cosines("model", vectors[2:], np.arange(3))[:, 0]
    assert np.allclose(cosines, [*(vectors[:2] @ vectors[2]), np.nan], atol=0.002, equal_nan=True)


def test_other_code_indexes_the_words_again_and_keeps_the_vectors(tmp_path, cache, monkeypatch):
    document = stored(tmp_path, "a pier")
    corpus(DocumentIndex(cache), document)[0].add_vectors("model", [0], np.ones((1, 2), np.float32))
    monkeypatch.setattr(database, "_CODE", 1)
    DocumentIndex(cache).sweep()
    found, built = corpus(DocumentIndex(cache), document)
    assert (built, found.frequencies("pier").tolist(), found.unembedded("model", [0])) == (
        True,
        [1],
        [],
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_index_is_replaced(tmp_path, cache, seed):
    document = stored(tmp_path, "a pier")
    corpus(DocumentIndex(cache), document)
    data, rng = cache.index_file.read_bytes(), random.Random(seed)
    kept = data[: rng.choice([0, 50, 4096, len(data) // 2])]
    cache.index_file.write_bytes(kept + rng.randbytes(len(data) - len(kept)) * (seed % 2))
    index = DocumentIndex(cache)
    try:
        found = corpus(index, document)[0].frequencies("pier")
    except IndexLostError:
        found = corpus(index, document)[0].frequencies("pier")
    assert found.tolist() == [1]
    assert corpus(DocumentIndex(cache), document)[0].frequencies("pier").tolist() == [1]


def test_indexing_that_was_stopped_is_not_taken_for_finished(tmp_path, cache):
    def stop(share):
        if share:
            raise StoppedError

    document = stored(tmp_path, "Rope and tar.\n" * 20_000 + "A pier.")
    with pytest.raises(StoppedError):
        DocumentIndex(cache).corpus([document], stop)
    assert corpus(DocumentIndex(cache), document)[0].frequencies("pier").sum() == 1


def test_past_its_limit_the_oldest_goes_but_not_what_was_requested(tmp_path):
    index = DocumentIndex(Cache(tmp_path / "cache", 10**6))
    documents = [stored(tmp_path, f"{word} " * 20_000) for word in WORDS]
    corpus(index, requested := replace(documents[0], origin="/notes"), requested=True)
    for document in documents[1:]:
        corpus(index, document)
    built = [corpus(index, each)[1] for each in (documents[-1], requested, documents[1])]
    assert built == [False, False, True]


def test_an_index_that_is_locked_is_deleted_only_for_a_purge(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_S", 0)
    corpus(DocumentIndex(cache), stored(tmp_path, "a pier"))
    with closing(sqlite3.connect(cache.index_file)) as other:
        other.execute("BEGIN IMMEDIATE")
        DocumentIndex(cache).sweep()
        assert cache.index_file.exists()
        DocumentIndex(cache).sweep(unsaved=True)
        assert not cache.index_file.exists()


def test_what_was_read_on_request_outlasts_a_stop_and_what_an_attachment_read_does_not(cache):
    index = DocumentIndex(cache)
    texts = {word: FileText((Section("", "", word, 1),)) for word in WORDS}
    for word in WORDS[:2]:
        index.text_cache(saved=True, requested="/notes").keep_texts({word: texts[word]})
    with pytest.raises(StoppedError), index.reading(saved=True) as reading:
        reading.keep_texts({"davit": texts["davit"]})
        raise StoppedError
    assert sorted(index.text_cache(saved=True).texts(WORDS)) == WORDS[:2]
