"""Turns a byte-level BPE, WordPiece or Unigram tokenizer into GGUF metadata."""

import base64
from pathlib import Path
from typing import Any

from gguf import TokenType

from termchat.models.convert.plan import Json, Setting, read_json
from termchat.models.convert.sources import UnsupportedError

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    r"\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows ways of splitting text only by name, and the wrong one degrades a model unseen.
_SPLITTERS: dict[tuple[str, ...], str] = {
    ("words",): "gpt-2",
    ("digits", "words"): "smollm",
    (_WORDS % r"\p{N}{1,3}", "bytes"): "llama-bpe",
    (_WORDS % r"\p{N}", "bytes"): "qwen2",
}
_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
_ENCODER_ROLES = {"cls": "bos", "sep": "eos", "unk": "unknown", "pad": "padding"}
_BERT_ROLES = _ENCODER_ROLES | {"sep": "seperator"}  # as GGUF spells it
_UNKNOWN_SPLITTING = "its tokenizer splits text in a way that the import does not know"


def vocabulary_metadata(folder: Path, config: Json, size: int) -> dict[str, Setting]:
    tokenizer = read_json(folder, "tokenizer.json")
    settings = read_json(folder, "tokenizer_config.json")
    splitter = _splitter(tokenizer)
    tokens, types = _tokens(tokenizer, tokenizer["model"]["vocab"], size)
    merges = tokenizer["model"]["merges"]
    metadata: dict[str, Setting] = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": splitter,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in merges],
        "tokenizer.ggml.add_bos_token": _adds_bos(tokenizer, settings),
        "tokenizer.chat_template": _template(folder, settings),
    }
    for role, key in _ROLES.items():
        token = _special_token_id(
            tokens, settings.get(f"{role}_token"), config.get(f"{role}_token_id")
        )
        if token is not None:
            metadata[f"tokenizer.ggml.{key}_token_id"] = token
    end = metadata.get("tokenizer.ggml.eos_token_id")
    if end is None:
        raise UnsupportedError("its tokenizer names no token that ends a reply")
    metadata.setdefault("tokenizer.ggml.bos_token_id", end)  # llama.cpp would assume token 11
    return metadata


def encoder_vocabulary_metadata(folder: Path, size: int) -> dict[str, Setting]:
    tokenizer = read_json(folder, "tokenizer.json")
    settings = read_json(folder, "tokenizer_config.json")
    match (tokenizer.get("model") or {}).get("type"):
        case "WordPiece":
            tokens, metadata = _wordpiece(tokenizer, size)
            roles = _BERT_ROLES
        case "Unigram":
            tokens, metadata = _unigram(tokenizer, size)
            roles = _ENCODER_ROLES
        case _:
            raise UnsupportedError("its tokenizer is neither WordPiece nor Unigram")
    for role, key in roles.items():
        named = settings.get(f"{role}_token") or f"[{role.upper()}]"
        if (token := _special_token_id(tokens, named, None)) is None:
            raise UnsupportedError(f"its tokenizer has no {role}_token")
        metadata[f"tokenizer.ggml.{key}_token_id"] = token
    return metadata


def _wordpiece(tokenizer: Json, size: int) -> tuple[list[str], dict[str, Setting]]:
    model, normaliser = tokenizer["model"], tokenizer.get("normalizer") or {}
    if model["continuing_subword_prefix"] != "##" or not normaliser.get("handle_chinese_chars"):
        raise UnsupportedError(_UNKNOWN_SPLITTING)
    tokens, types = _tokens(tokenizer, model["vocab"], size)
    lowercase, strips = bool(normaliser["lowercase"]), normaliser["strip_accents"]
    return tokens, {
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.tokens": _distinct(list(map(_with_start_mark, tokens, types))),
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.normalizer.lowercase": lowercase,
        "tokenizer.ggml.normalizer.strip_accents": lowercase if strips is None else bool(strips),
    }


def _unigram(tokenizer: Json, size: int) -> tuple[list[str], dict[str, Setting]]:
    """Describe SentencePiece as XLM-RoBERTa has it: a table of characters, then merged spaces."""
    model, normaliser = tokenizer["model"], tokenizer.get("normalizer") or {}
    splitter = tokenizer.get("pre_tokenizer") or {}
    normalisers = normaliser.get("normalizers", [normaliser])
    table, *steps, last = normalisers + splitter.get("pretokenizers", [splitter])
    marks_start = last.get("add_prefix_space", last.get("prepend_scheme") != "never")
    if (
        (table.get("type"), last.get("type"), marks_start) != ("Precompiled", "Metaspace", True)
        or not (steps and all(map(_merges_spaces, steps)))
        or model.get("byte_fallback")
    ):
        raise UnsupportedError(_UNKNOWN_SPLITTING)
    pieces = _distinct([piece for piece, _ in model["vocab"]])
    tokens, types = _tokens(tokenizer, {piece: n for n, piece in enumerate(pieces)}, size)
    scores = [float(score) for _, score in model["vocab"]]
    return tokens, {
        "tokenizer.ggml.model": "t5",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": types,
        # Rows that pad the table score so low that no text is ever spelt with them.
        "tokenizer.ggml.scores": scores + [-1e9] * (size - len(scores)),
        "tokenizer.ggml.precompiled_charsmap": base64.b64decode(table["precompiled_charsmap"]),
        "tokenizer.ggml.add_space_prefix": True,
        "tokenizer.ggml.remove_extra_whitespaces": True,
        "tokenizer.ggml.add_bos_token": True,
        "tokenizer.ggml.add_eos_token": True,
    }


def _merges_spaces(step: Json) -> bool:
    return step["type"] in ("WhitespaceSplit", "Strip") or step.get("pattern") == {"Regex": " {2,}"}


def _with_start_mark(token: str, kind: int) -> str:
    """Respell a token: WordPiece marks pieces that continue a word, llama.cpp those that start."""
    if kind != TokenType.NORMAL:
        return token
    return token[2:] if token.startswith("##") and token[2:] else f"▁{token}"


def _splitter(tokenizer: Json) -> str:
    model, splitter = tokenizer.get("model") or {}, tokenizer.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    byte_level = any(step.get("type") == "ByteLevel" for step in steps)
    if model.get("type") != "BPE" or model.get("byte_fallback") or not byte_level:
        raise UnsupportedError("its tokenizer is not byte-level BPE")
    known = _SPLITTERS.get(tuple(map(_step, steps)))
    if known is None:
        raise UnsupportedError(_UNKNOWN_SPLITTING)
    # Both names split alike, but "llama-bpe" takes a word in the vocabulary whole, without merging.
    return "dbrx" if known == "llama-bpe" and model.get("ignore_merges") is False else known


def _step(step: Json) -> str:
    if step["type"] == "ByteLevel" and not step.get("add_prefix_space"):
        return "words" if step.get("use_regex", True) else "bytes"
    if step["type"] == "Digits" and step.get("individual_digits"):
        return "digits"
    return str(step.get("pattern", {}).get("Regex", ""))


def _tokens(tokenizer: Json, ids: dict[str, int], size: int) -> tuple[list[str], list[int]]:
    tokens = [f"[PAD{number}]" for number in range(size)]
    types = [int(TokenType.UNUSED)] * size
    entries = [(t, n, TokenType.NORMAL) for t, n in ids.items()]
    for added in tokenizer.get("added_tokens") or []:
        text = added["content"]
        control = added.get("special") or (text.startswith("<|") and text.endswith("|>"))
        entries.append(
            (text, added["id"], TokenType.CONTROL if control else TokenType.USER_DEFINED)
        )
    for text, number, kind in entries:
        if not 0 <= number < size:
            raise UnsupportedError("its tokenizer has more tokens than the model")
        tokens[number], types[number] = text, int(kind)
    return _distinct(tokens), types


def _distinct(tokens: list[str]) -> list[str]:
    if len(set(tokens)) < len(tokens):  # llama.cpp would abort the process
        raise UnsupportedError("its tokenizer lists a token twice")
    return tokens


def _special_token_id(tokens: list[str], named: Any, number: Any) -> int | None:
    # The tokenizer's word comes first: SmolVLM's model configuration gives the wrong end token.
    text = named.get("content") if isinstance(named, dict) else named
    if text in tokens:
        return tokens.index(text)
    first = number[0] if isinstance(number, list) and number else number
    return first if type(first) is int and 0 <= first < len(tokens) else None


def _adds_bos(tokenizer: Json, settings: Json) -> bool:
    processor = tokenizer.get("post_processor") or {}
    for step in processor.get("processors", [processor]):
        if step.get("type") == "TemplateProcessing":
            return "SpecialToken" in step["single"][0]
    return bool(settings.get("add_bos_token"))


def _template(folder: Path, settings: Json) -> str:
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = {item["name"]: item["template"] for item in template}.get("default")
    if not template and (folder / "chat_template.jinja").is_file():
        template = (folder / "chat_template.jinja").read_text("utf-8")
    return str(template or read_json(folder, "chat_template.json").get("chat_template", ""))
