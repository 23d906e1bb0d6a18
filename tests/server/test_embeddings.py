import base64

import numpy as np
import pytest

from termchat.core.errors import TermchatError
from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.workspace import Flags, Workspace
from termchat.server.embedding_routes import MOST_INPUTS
from tests.support.tiny import WIDTH

TEXTS, TOO_LONG = ["ab", "cd e"], "a " * 100


def test_every_route_and_format_gives_the_same_vectors(live):
    floats = live.post("/v1/embeddings", json={"input": TEXTS}).json()
    vectors = np.array([item["embedding"] for item in floats["data"]])
    assert [item["index"] for item in floats["data"]] == [0, 1]
    assert (vectors.shape, floats["model"]) == ((2, WIDTH), "bert")
    assert floats["usage"] == {"prompt_tokens": 9, "total_tokens": 9}
    packed = live.post("/v1/embeddings", json={"input": TEXTS, "encoding_format": "base64"}).json()
    assert np.array_equal(
        [np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in packed["data"]],
        vectors,
    )
    ollama = live.post("/api/embed", json={"model": "bert", "input": TEXTS}).json()
    assert (ollama["embeddings"], ollama["prompt_eval_count"]) == (vectors.tolist(), 9)
    single = np.array(live.post("/api/embeddings", json={"prompt": "ab"}).json()["embedding"])
    assert np.linalg.norm(single) > 2
    assert np.allclose(single / np.linalg.norm(single), vectors[0], atol=1e-3)
    tokens = live.post("/tokenize", json={"model": "bert", "content": "ab"}).json()["tokens"]
    [given] = live.post("/v1/embeddings", json={"input": tokens}).json()["data"]
    assert np.allclose(given["embedding"], vectors[0], atol=1e-3)
    short = live.post("/api/embed", json={"input": "ab", "dimensions": 4}).json()["embeddings"]
    assert np.shape(short) == (1, 4)


def test_a_long_input_is_cut_or_refused_as_each_protocol_says(live):
    assert live.post("/api/embed", json={"input": TOO_LONG}).json()["prompt_eval_count"] == 64
    for route, body in [
        ("/api/embed", {"input": TOO_LONG, "truncate": False}),
        ("/api/embeddings", {"prompt": TOO_LONG}),
        ("/v1/embeddings", {"input": ["a", TOO_LONG]}),
    ]:
        refused = live.post(route, json=body)
        assert refused.status_code == 400
        assert "needs 102 tokens, but the context holds 64" in refused.text


def test_each_bad_request_names_its_cause_and_the_next_one_works(live):
    for body, said in [
        ({}, "must be a string"),
        ({"input": []}, "is empty"),
        ({"input": ["a", ""]}, "empty item"),
        ({"input": ["a", None]}, "must be a string"),
        ({"input": [True]}, "must be a string"),
        ({"input": [[10**6]]}, "which this model lacks"),
        ({"input": ["a"] * (MOST_INPUTS + 1)}, "items at most"),
        ({"input": "a", "dimensions": -1}, "Ask for 1 to 64"),
        ({"input": "a", "encoding_format": "hex"}, "float or base64"),
        ({"input": "a", "model": "talker"}, "talker is a chat model"),
    ]:
        refused = live.post("/v1/embeddings", json=body)
        assert refused.status_code == 400
        assert said in refused.json()["error"]["message"]
    chatted = live.post("/api/generate", json={"model": "bert", "prompt": "Hi"})
    assert (chatted.status_code, "is an embedding model" in chatted.text) == (400, True)
    assert live.post("/v1/embeddings", content='{"input": "a \\ud83d"}').is_success


def test_an_embedding_model_is_listed_last_and_loaded_beside_a_chat_model(live):
    def loaded():
        return [model["name"] for model in live.get("/api/ps").json()["models"]]

    listed = {model["id"]: model["meta"] for model in live.get("/v1/models").json()["data"]}
    assert [(name, "embedding" in meta) for name, meta in listed.items()] == [
        ("talker", False),
        ("bert", True),
    ]
    assert live.post("/api/generate", json={}).json()["model"] == "talker"
    assert live.post("/api/embed", json={"input": ""}).json()["embeddings"] == []
    assert loaded() == ["talker", "bert"]
    live.post("/api/generate", json={"model": "bert", "keep_alive": 0})
    assert live.post("/api/embed", json={"input": "a", "keep_alive": 0}).json()["embeddings"]
    assert loaded() == ["talker"]


def test_a_front_that_chats_is_never_given_an_embedding_model(live):
    resolver = ModelResolver(Workspace(Flags()))
    assert resolver.usual() == "talker"
    with pytest.raises(TermchatError, match="is an embedding model"):
        resolver.resolve("bert")
