"""Choosing the embedder that documents are searched with, and getting vectors from it."""

import asyncio
import shutil
import sys
from contextlib import asynccontextmanager

import numpy as np
import psutil
import pytest

from termchat.core.errors import TermchatError
from termchat.models.catalog.starters import EMBEDDER
from termchat.runtime.models.embedder import find_embedder
from termchat.runtime.runtime import Runtime
from termchat.runtime.workspace import Flags, Workspace
from tests.support.peers import find_peer
from tests.support.scripted import install
from tests.support.serving import Answer, llama_server, scripted_remote, server_over
from tests.support.tiny import tiny_bert

NOTES = ["The flat costs 900 a month.", "Our cat eats twice a day.", "", "long " * 5000]


@pytest.fixture
def embedder_of(folders):
    @asynccontextmanager
    async def configured(name="", url="http://unused.invalid"):
        folders.config_file.parent.mkdir(parents=True, exist_ok=True)
        folders.config_file.write_text(f"embedder = '{name}'\n[remotes.box]\nurl = '{url}'")
        runtime = Runtime(Workspace(Flags(loading={"threads": 1, "lora": ("chat.gguf",)})))
        try:
            yield find_embedder(runtime.resolver, runtime.client)
        finally:
            await runtime.close()

    return configured


def bert_in(folder, name="model"):
    folder.mkdir(parents=True, exist_ok=True)
    return tiny_bert(folder / f"{name}.gguf")


async def test_only_the_recommended_embedder_is_used_unasked(embedder_of, folders):
    bert_in(folders.models, "other")
    async with embedder_of() as embedder:
        assert embedder is None
    bert_in(folders.models / EMBEDDER.reference / "Q8_0", "model-Q8_0")
    async with embedder_of() as embedder:
        assert embedder.name == f"{EMBEDDER.reference}:Q8_0"


async def test_a_part_of_a_name_means_the_embedder_among_chat_models(embedder_of, folders):
    install(folders.models, "granite-chat")
    bert_in(folders.models, "granite-search")
    async with embedder_of("granite") as embedder:
        assert embedder.name == "granite-search"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "No model is named absent"),
        ("chatty", "is a chat model"),
        ("model@elsewhere", "a remote that you have not named"),
    ],
)
async def test_an_embedder_that_cannot_be_used_is_an_error(embedder_of, folders, name, cause):
    install(folders.models, "chatty")
    with pytest.raises(TermchatError, match=f"The embedder in .*config.toml.*{cause}"):
        async with embedder_of(name):
            pass


async def test_the_key_changes_with_the_file_and_with_the_remote(embedder_of, tmp_path):
    async def key(*details):
        async with embedder_of(*details) as embedder:
            return embedder.key

    path = bert_in(tmp_path)
    keys = [await key(path), await key("a@box"), await key("b@box"), await key("a@box", "http://b")]
    assert await key(path) == keys[0]
    tiny_bert(path, positions=32)
    assert len({*keys, await key(path)}) == 5


async def test_the_recommended_one_matches_across_languages_in_little_memory(
    embedder_of, search_model
):
    async with embedder_of(search_model.path) as embedder:
        queries = await embedder.embed(["Wie hoch ist die Miete?", "猫什么时候吃饭"], query=True)
        before = psutil.Process().memory_info().rss
        notes = await embedder.embed(NOTES, query=False)
        grown = psutil.Process().memory_info().rss - before
    assert (queries @ notes[:2].T).argmax(1).tolist() == [0, 1]
    assert notes.dtype == np.float32
    assert np.linalg.norm(notes, axis=1) == pytest.approx(1, abs=1e-4)
    assert grown < 50 * 10**6 or sys.platform != "linux"


async def test_it_is_loaded_again_after_an_unload_or_a_cancelled_request(embedder_of, tmp_path):
    async with embedder_of(bert_in(tmp_path)) as embedder:
        first = await embedder.embed(["a b"], query=True)
        abandoned = asyncio.create_task(embedder.embed(["c"] * 10_000, query=False))
        await asyncio.sleep(0)
        abandoned.cancel()
        embedder.unload()
        assert await embedder.embed(["a b"], query=False) == pytest.approx(first)


def answer(*vectors):
    rows = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return Answer.whole({"data": rows[::-1]})


async def test_a_remote_gets_the_prefixes_of_its_family_and_no_empty_text(embedder_of):
    with scripted_remote() as remote:
        remote.answers["/v1/embeddings"] = [answer([3, 4], [0, 2])]
        async with embedder_of("nomic-embed-text:v1.5@box", remote.url) as embedder:
            assert not remote.requests
            vectors = await embedder.embed(["Rent", " "], query=False)
            await embedder.embed(["Rent?", "Cat?"], query=True)
    assert vectors == pytest.approx(np.array([[0.6, 0.8], [0, 1]]))
    assert [request.body["input"] for request in remote.requests] == [
        ["search_document: Rent", "search_document: ."],
        ["search_query: Rent?", "search_query: Cat?"],
    ]


@pytest.mark.parametrize(
    "vectors",
    [[], [[1, 2]], [[1, 2], [1]], [[1, 2], [1, None]], [[1, 2], [0, 0]], ["AA==", "AA=="]],
)
async def test_a_remote_that_gives_no_vector_for_each_text_is_an_error(embedder_of, vectors):
    with scripted_remote() as remote:
        remote.answers["/v1/embeddings"] = [answer(*vectors)]
        async with embedder_of("m@box", remote.url) as embedder:
            with pytest.raises(TermchatError, match="m@box did not give a vector for each text"):
                await embedder.embed(["a", "b"], query=False)


@pytest.fixture(params=["termchat", "llama-server"])
def served(request, embedding_model, tmp_path):
    """The URL of a real server that has the model under the name `m`."""
    if request.param != "termchat" and not find_peer(request.param):
        pytest.skip(f"{request.param} is not installed")
    path = shutil.copy(embedding_model.path, tmp_path / "m.gguf")
    if request.param == "termchat":
        with server_over(None, model=str(path), threads=1, ctx=128) as url:
            yield url
    else:
        with llama_server(tmp_path, path, "--embeddings", "-t", "1", "-ub", "128") as url:
            yield url


async def test_a_real_server_takes_texts_of_any_length(embedder_of, served):
    async with embedder_of("m@box", served) as embedder:
        notes = await embedder.embed(NOTES, query=False)
        query = await embedder.embed(["How much is the rent?"], query=True)
    assert notes.shape == (4, 384)
    assert (notes @ query[0]).argmax() == 0
