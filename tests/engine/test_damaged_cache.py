"""Each kind of cache entry, damaged in each way: the work is done again, with the same result."""

import os
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.message import ImagePart, Message
from termchat.models.catalog.catalog import Catalog
from termchat.retrieval.cache import RetrievalCache
from termchat.store.library.library import SessionLibrary
from termchat.system.cache import Cache
from tests.support.driver import Driver, chat
from tests.support.samples import disc, encoded
from tests.support.tiny import tiny_model, tiny_projector


def reply(cache, model, prompt, mmproj=None, **details):
    with Driver(cache) as driver:
        driver.load(model, mmproj, threads=1)
        return driver.generate(prompt, max_tokens=4, temperature=0, **details).text


def snapshot(cache, folders):
    model = tiny_model(folders.models / "m.gguf")
    return lambda: reply(cache, model, chat("a long question " * 30, owner="first"))


def recording(cache, folders):
    model = tiny_model(folders.models / "m.gguf")
    return lambda: reply(cache, model, "hi", replay=True, n_probs=2)


def embedding(cache, folders):
    model = tiny_model(folders.models / "m.gguf", "gemma3")
    projector = tiny_projector(folders.models / "p.gguf", "gemma3")
    question = Message.of("user", "what", [ImagePart("a.png", encoded(disc("red")))])
    return lambda: reply(cache, model, chat(question), projector)


def headers(cache, folders):
    tiny_model(folders.models / "m.gguf")
    return lambda: [entry.header for entry in Catalog(folders.models, (), cache).entries()]


def summaries(cache, folders):
    folders.sessions.mkdir()
    (folders.sessions / "a.toml").write_text('[[messages]]\nrole = "user"\ntext = "Hello"')
    return lambda: SessionLibrary(folders, cache).summaries()


def note(cache, folders):
    def work():
        if (known := RetrievalCache(cache).note("key")) is None:
            RetrievalCache(cache).keep_note("key", "", "A note.")
        return known or "A note."

    return work


def flip(path, at, bit):
    data = bytearray(path.read_bytes())
    data[at % len(data)] ^= 1 << bit
    path.write_bytes(data)


def damages(cache, chance):
    yield lambda path: os.truncate(path, 0)
    yield lambda path: os.truncate(path, 4)
    yield lambda path: path.write_bytes(bytes(4))
    yield lambda path: os.truncate(path, chance.randrange(path.stat().st_size))
    yield lambda path: flip(path, chance.randrange(2**30), chance.randrange(8))
    yield lambda path: cache.write(path.stem, path.suffix[1:], [b"\xffanother version's format"])
    yield lambda path: (path.unlink(), (path / "inside").mkdir(parents=True))
    yield lambda path: (path.unlink(), os.mkfifo(path))
    yield lambda path: shutil.rmtree(path.parent)


@pytest.mark.parametrize("kind", [snapshot, recording, embedding, headers, summaries, note])
def test_a_damaged_entry_is_dropped_and_made_again(kind, cache, folders):
    folders.models.mkdir(parents=True)
    work = kind(cache, folders)
    expected = work()
    for damage in damages(cache, random.Random(kind.__name__)):
        (entry,) = folders.cache.glob("entries/*")
        damage(entry)
        assert work() == expected
        assert len(cache.read(entry.stem)) > 4


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        (snapshot, "engine.kv.snapshots._CODE"),
        (recording, "engine.scheduling.generation._CODE"),
        (embedding, "engine.chat_model.IMAGE_CODE"),
        (headers, "models.catalog.catalog._HEADERS_KEY"),
        (summaries, "store.library.index._CODE"),
    ],
)
def test_an_entry_that_other_code_wrote_is_made_again(kind, key, cache, folders, monkeypatch):
    folders.models.mkdir(parents=True)
    work = kind(cache, folders)
    expected = work()
    assert work() == expected and len(list(folders.cache.glob("entries/*"))) == 1
    monkeypatch.setattr(f"termchat.{key}", "upgraded")
    assert work() == expected and len(list(folders.cache.glob("entries/*"))) == 2


@given(st.binary(max_size=64), st.integers(0, 999), st.none() | st.integers(0, 7))
def test_no_cut_and_no_flipped_bit_passes(folders, content, at, bit):
    cache, path = Cache(folders.cache, keep_unsaved=True), folders.cache / "entries" / "key.shared"
    cache.write("key", "", [content])
    assert cache.read("key") == content
    os.truncate(path, at % path.stat().st_size) if bit is None else flip(path, at, bit)
    assert cache.read("key") is None and not path.exists()


def test_an_entry_under_another_key_does_not_pass(cache, folders):
    cache.write("a", "", [b"content"])
    (folders.cache / "entries" / "a.shared").rename(folders.cache / "entries" / "b.shared")
    assert cache.read("b") is None


def test_what_was_read_outlives_its_file(cache, folders):
    cache.write("a", "", [bytes(10**5)])
    content = cache.read("a")
    os.truncate(folders.cache / "entries" / "a.shared", 0)
    assert content == bytes(10**5)
