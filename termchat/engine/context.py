"""Owns a llama.cpp context, which holds one sequence."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.engine import native
from termchat.engine.logits import Logits
from termchat.engine.native import llama
from termchat.engine.weights import Weights, not_for_chat

_KV_TYPES = {"f16": llama.GGML_TYPE_F16, "q8_0": llama.GGML_TYPE_Q8_0, "q4_0": llama.GGML_TYPE_Q4_0}
_FLASH = {
    "auto": llama.LLAMA_FLASH_ATTN_TYPE_AUTO,
    "on": llama.LLAMA_FLASH_ATTN_TYPE_ENABLED,
    "off": llama.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}


class Context:
    """Close it before the weights. A `partial` state is the part that cannot be rewound."""

    def __init__(
        self, weights: Weights, *, size: int, batch: int, threads: int, kv_type: str, flash: str
    ) -> None:
        params = llama.llama_context_default_params()
        params.n_ctx = size
        params.n_batch = params.n_ubatch = batch
        params.n_threads = params.n_threads_batch = threads
        params.type_k = params.type_v = _KV_TYPES[kv_type]
        params.flash_attn_type = _FLASH[flash]
        params.swa_full = False  # checkpoints serve for rewinding, in far less memory
        self.handle = llama.llama_init_from_model(weights.handle, params)
        if not self.handle:
            raise TermchatError(
                "model",
                f"A context of {size:,} tokens could not be made "
                f"({one_line(native.take_errors())}). Try a smaller --ctx, or other load options.",
            )
        self._memory = llama.llama_get_memory(self.handle)
        if not self._memory:
            llama.llama_free(self.handle)
            raise not_for_chat("This model")
        self.size: int = min(size, llama.llama_n_ctx(self.handle))
        self.batch: int = llama.llama_n_ubatch(self.handle)
        words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights.handle))
        self._row = ctypes.c_float * words
        self._batch = llama.llama_batch_init(self.batch, 0, 1)
        for index in range(self.batch):
            self._batch.n_seq_id[index] = 1
            self._batch.seq_id[index][0] = 0

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self.handle)

    def decode(self, tokens: Sequence[int], position: int, outputs: int) -> None:
        """Add at most `batch` tokens, computing logits for the last `outputs` of them."""
        if not 0 < len(tokens) <= self.batch:  # llama.cpp would abort the process
            raise ValueError(f"{len(tokens)} tokens in a batch of {self.batch}")
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index] = token
            batch.pos[index] = position + index
            batch.logits[index] = index >= len(tokens) - outputs
        if status := llama.llama_decode(self.handle, batch):
            cause = one_line(native.take_errors()) or status
            raise TermchatError(
                "engine",
                f"llama.cpp could not evaluate the text ({cause}). "
                "If memory is short, try a smaller --ctx or fewer --gpu-layers.",
            )

    def logits(self, index: int = -1) -> Logits:
        """A row of the last batch. The next `decode` overwrites it."""
        row = llama.llama_get_logits_ith(self.handle, index)
        if not row:
            raise TermchatError("engine", "The model gave no next token. Choose a chat model.")
        return np.frombuffer(self._row.from_address(ctypes.addressof(row.contents)), np.float32)

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def remove_from(self, position: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, 0, position, -1))

    def oldest_position(self) -> int:
        return int(llama.llama_memory_seq_pos_min(self._memory, 0))

    def state_size(self, *, partial: bool = False) -> int:
        return int(llama.llama_state_seq_get_size_ext(self.handle, 0, _flags(partial)))

    def state(self, *, partial: bool = False) -> memoryview:
        data = np.empty(self.state_size(partial=partial), np.uint8).data
        llama.llama_state_seq_get_data_ext(
            self.handle, _pointer(data), len(data), 0, _flags(partial)
        )
        return data

    def restore(self, state: memoryview, *, partial: bool = False) -> bool:
        arguments = (_pointer(state), len(state), 0, _flags(partial))
        return bool(llama.llama_state_seq_set_data_ext(self.handle, *arguments))


def _flags(partial: bool) -> int:
    return int(llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else 0)


def _pointer(data: memoryview) -> Any:
    return np.frombuffer(data, np.uint8).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
