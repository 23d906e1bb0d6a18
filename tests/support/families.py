"""Tiny models of the starter families, with their architectures, vocabularies and templates."""

import struct
from pathlib import Path

import pytest

from tests.support.tiny import model_with_vocabulary

_SOURCES = {
    "qwen35": ("ggml-vocab-qwen35.gguf", "Qwen3.5-4B.jinja"),
    "gemma4": ("ggml-vocab-gemma-4.gguf", "google-gemma-4-31B-it.jinja"),
}
# llama.cpp's file has Qwen3.5's rules for splitting text, but padding in place of these tokens.
_QWEN_MARKERS = ("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
_QWEN_MARKERS += ("<think>", "</think>")
_USER_DEFINED = 4


@pytest.fixture(scope="session", params=_SOURCES)
def family_model(request, llama_source, tmp_path_factory) -> Path:
    """It writes only a few words, so that its replies are text and soon repeat themselves."""
    kind, (vocabulary, template) = request.param, _SOURCES[request.param]
    keys = _tokenizer_keys(llama_source / vocabulary)
    tokens = keys["tokens"]
    if kind == "qwen35":
        first = tokens.index("<|im_end|>") + 1
        tokens[first : first + len(_QWEN_MARKERS)] = _QWEN_MARKERS
        keys["token_type"][first : first + len(_QWEN_MARKERS)] = [_USER_DEFINED] * 6
        keys["eos_token_id"] = first - 1
    words = {space + word for space in "Ġ▁" for word in ("red", "green", "blue")}
    keys["suppress_tokens"] = [id_ for id_, token in enumerate(tokens) if token not in words]
    path = tmp_path_factory.mktemp("family") / f"{kind}.gguf"
    return model_with_vocabulary(path, kind, keys, (llama_source / template).read_text("utf-8"))


def _tokenizer_keys(path: Path) -> dict:
    """gguf's own reader would take half a minute over these."""
    data, at = path.read_bytes(), 0

    def take(code):
        nonlocal at
        at += struct.calcsize(code)
        return struct.unpack_from(f"<{code}", data, at - struct.calcsize(code))[0]

    def value(kind):
        if kind == 9:
            item = take("I")
            return [value(item) for _ in range(take("Q"))]
        return take(f"{take('Q')}s").decode() if kind == 8 else take("BbHhIif?  Qqd"[kind])

    take("16s")
    found = {value(8): value(take("I")) for _ in range(take("Q"))}
    return {key.split(".")[2]: v for key, v in found.items() if key.startswith("tokenizer.ggml.")}
