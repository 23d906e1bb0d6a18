"""Converts between text and a model's tokens."""

import ctypes
import functools
from collections.abc import Callable, Iterable, Sized
from typing import Any

from termchat.core.errors import TermchatError
from termchat.engine.native.library import llama
from termchat.engine.units import Tile, Unit

_CONTROL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
_SPECIAL = _CONTROL | llama.LLAMA_TOKEN_ATTR_USER_DEFINED
_COUNTED_PIECE = 2**14
_MOST_COUNTED_PIECES = 64


class Vocabulary:
    """A model's vocabulary, which is valid for as long as the model is loaded."""

    def __init__(self, model: Any) -> None:
        self.handle = llama.llama_model_get_vocab(model)
        self.size: int = llama.llama_vocab_n_tokens(self.handle)
        self.bos: int = llama.llama_vocab_bos(self.handle)
        self.eos: int = llama.llama_vocab_eos(self.handle)
        self.wants_bos = bool(llama.llama_vocab_get_add_bos(self.handle)) and self.bos >= 0
        attributes = [llama.llama_vocab_get_attr(self.handle, t) for t in range(self.size)]
        self.special = frozenset(t for t, flags in enumerate(attributes) if flags & _SPECIAL)
        self.control = frozenset(t for t in self.special if attributes[t] & _CONTROL)
        self.endings = frozenset(
            token
            for token in self.special | {self.eos}
            if token >= 0 and llama.llama_vocab_is_eog(self.handle, token)
        )
        self._pieces: dict[int, bytes] = {}
        self._texts: dict[int, str] = {}

    @functools.cached_property
    def suppressed(self) -> tuple[int, ...]:
        """Tokens that the model's publisher says must never be sampled."""
        count = ctypes.c_int32()
        tokens = llama.llama_vocab_get_suppress_tokens(self.handle, ctypes.byref(count))
        return tuple(tokens[: count.value]) if count.value else ()

    def tokenize(self, text: str, *, special: bool = True, marked: bool = False) -> list[int]:
        """Tokenize a text. `marked` adds what the model wants around one, such as BOS.

        With `special`, the spelling of a control token becomes that token, so untrusted text must
        go through `ControlTokenShield`.
        """
        data = text.encode(errors="replace")
        room = len(data) + 8
        while True:
            tokens = (llama.llama_token * room)()
            count = llama.llama_tokenize(
                self.handle, data, len(data), tokens, room, marked, special
            )
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def check(self, tokens: Iterable[int], field: str) -> None:
        """Refuse a client's token that the model lacks, on which llama.cpp would abort."""
        if unknown := [token for token in tokens if not 0 <= token < self.size]:
            problem = f"{field} has the token {unknown[0]}, which this model lacks."
            raise TermchatError("setting", f"{problem} Its tokens are 0 to {self.size - 1}.")

    def tokenize_inside(self, text: str) -> list[int]:
        """Tokenize without the space that SentencePiece puts at the start of a text."""
        for start in ("\n", "\x01"):  # the first may merge with white space
            lead, tokens = self.tokenize(start), self.tokenize(start + text)
            if tokens[: len(lead)] == lead:
                return tokens[len(lead) :]
        return self.tokenize(text)

    def every_piece(self) -> list[bytes]:
        return list(map(self._read_piece, range(self.size)))

    def piece(self, token: int) -> bytes:
        """Return a token's bytes, however many, or none for an id outside the vocabulary."""
        if token not in self._pieces:
            self._pieces[token] = self._read_piece(token) if 0 <= token < self.size else b""
        return self._pieces[token]

    def text(self, token: int) -> str:
        if token not in self._texts:
            self._texts[token] = self.piece(token).decode(errors="replace")
        return self._texts[token]

    def spell(self, unit: Unit) -> bytes | None:
        return None if isinstance(unit, Tile) or unit in self.special else self.piece(unit)

    def _read_piece(self, token: int) -> bytes:
        room = 32
        while True:
            buffer = ctypes.create_string_buffer(room)
            length = llama.llama_token_to_piece(self.handle, token, buffer, room, 0, True)
            if length >= 0:
                return buffer.raw[:length]
            room = -length


def count_tokens(text: str, tokenize: Callable[[str], Sized]) -> int:
    """Count a text's tokens in pieces. Above a million characters, estimate from a sample."""
    starts = range(0, len(text), _COUNTED_PIECE)
    pieces = [
        text[at : at + _COUNTED_PIECE] for at in starts[:: len(starts) // _MOST_COUNTED_PIECES + 1]
    ]
    tokens = sum(len(tokenize(piece)) for piece in pieces)
    return round(tokens * len(text) / sum(map(len, pieces))) if text else 0
