"""Owns a llama.cpp context, whose sequences share one set of cells."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.core.text import one_line
from termchat.engine.native import library
from termchat.engine.native.library import llama
from termchat.engine.native.logits import Logits
from termchat.engine.native.weights import Weights, not_for_chat
from termchat.models.gguf.checks import explain_context_failure
from termchat.models.memory.fit import MOST_OUTPUTS
from termchat.models.memory.state_size import ROLLBACK

_KV_TYPES = {"f16": llama.GGML_TYPE_F16, "q8_0": llama.GGML_TYPE_Q8_0, "q4_0": llama.GGML_TYPE_Q4_0}
_FLASH = {
    "auto": llama.LLAMA_FLASH_ATTN_TYPE_AUTO,
    "on": llama.LLAMA_FLASH_ATTN_TYPE_ENABLED,
    "off": llama.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}


class Run(NamedTuple):
    """One sequence's tokens in a batch."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: int
    """How many of the last tokens get logits."""


class Context:
    """Owns a llama.cpp context, which must be closed before its weights.

    A `partial` state is only the part that cannot be cut short: the recurrent state, or the sliding
    window.
    """

    def __init__(
        self, weights: Weights, options: LoadOptions, *, batch: int, threads: int, flash: str
    ) -> None:
        """Create the context. `options` has its `ctx` and `parallel` decided."""
        size, batch = options.ctx, min(batch, options.ctx)
        params = llama.llama_context_default_params()
        params.n_ctx = size
        params.n_batch = params.n_ubatch = batch
        params.n_outputs_max = self.outputs = min(batch, MOST_OUTPUTS)
        params.n_threads = params.n_threads_batch = threads
        params.type_k = params.type_v = _KV_TYPES[options.kv_type]
        params.flash_attn_type = _FLASH[flash]
        params.n_seq_max, params.kv_unified = min(options.parallel, batch), True
        # llama.cpp ignores this where it cannot roll back, and aborts if a batch cannot hold it.
        params.n_rs_seq = max(0, min(ROLLBACK, batch - 2)) if options.speculate else 0
        params.swa_full = False  # checkpoints serve for rewinding, in far less memory
        self.handle = llama.llama_init_from_model(weights.handle, params)
        if not self.handle:
            raise explain_context_failure(size, library.pop_errors())
        weights.apply_adapters(self.handle)
        self._memory = llama.llama_get_memory(self.handle)
        if not self._memory:
            llama.llama_free(self.handle)
            raise not_for_chat("This model")
        self.size: int = min(size, llama.llama_n_ctx(self.handle))
        self.batch: int = llama.llama_n_ubatch(self.handle)
        self.sequences: int = llama.llama_n_seq_max(self.handle)
        self.recurrent, self.window = weights.recurrent, weights.window
        self.needs_checkpoints = self.recurrent or self.window > 0
        self.rollback: int = llama.llama_n_rs_seq(self.handle) if self.recurrent else self.batch
        """How many tokens of the last batch can be taken back."""
        vocabulary_size = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights.handle))
        self._row = ctypes.c_float * vocabulary_size
        self._batch = llama.llama_batch_init(self.batch, 0, 1)
        for index in range(self.batch):
            self._batch.n_seq_id[index] = 1

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self.handle)

    def decode(self, runs: Sequence[Run]) -> None:
        """Add at most `batch` tokens in all, of which at most `outputs` get logits."""
        count, rows = sum(len(run.tokens) for run in runs), sum(run.outputs for run in runs)
        if not 0 < count <= self.batch or rows > self.outputs:  # llama.cpp would abort the process
            raise ValueError(f"{count} tokens with {rows} outputs in a batch of {self.batch}")
        batch, index = self._batch, 0
        batch.n_tokens = count
        for sequence, position, tokens, outputs in runs:
            for offset, token in enumerate(tokens):
                batch.token[index], batch.pos[index] = token, position + offset
                batch.seq_id[index][0] = sequence
                batch.logits[index] = offset >= len(tokens) - outputs
                index += 1
        status = llama.llama_decode(self.handle, batch)
        self.wait()
        if status:
            cause = one_line(library.pop_errors()) or status
            raise TermchatError(
                "engine",
                f"llama.cpp could not evaluate the text ({cause}). "
                "If memory is short, try a smaller --ctx or fewer --gpu-layers.",
            )

    def wait(self) -> None:
        """Wait for the GPU, which works on after a decode returns, so that batches can be timed."""
        llama.llama_synchronize(self.handle)
        library.check_device()

    def logits(self, index: int) -> Logits:
        """Return the logits of a token of the last batch. The next `decode` overwrites them."""
        row = llama.llama_get_logits_ith(self.handle, index)
        if not row:
            raise TermchatError("engine", "The model gave no next token. Choose a chat model.")
        return np.frombuffer(self._row.from_address(ctypes.addressof(row.contents)), np.float32)

    def remove_from(self, sequence: int, position: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, sequence, position, -1))

    def copy(self, source: int, target: int) -> None:
        """Make the source's cells belong to the target too. No data moves."""
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def oldest_position(self, sequence: int) -> int:
        return int(llama.llama_memory_seq_pos_min(self._memory, sequence))

    def state_size(self, sequence: int, *, partial: bool = False) -> int:
        return int(llama.llama_state_seq_get_size_ext(self.handle, sequence, _flags(partial)))

    def state(self, sequence: int, *, partial: bool = False) -> memoryview:
        data = np.empty(self.state_size(sequence, partial=partial), np.uint8).data
        arguments = (_pointer(data), len(data), sequence, _flags(partial))
        llama.llama_state_seq_get_data_ext(self.handle, *arguments)
        return data

    def restore(self, sequence: int, state: memoryview, *, partial: bool = False) -> bool:
        arguments = (_pointer(state), len(state), sequence, _flags(partial))
        return bool(llama.llama_state_seq_set_data_ext(self.handle, *arguments))


def _flags(partial: bool) -> int:
    return int(llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else 0)


def _pointer(data: memoryview) -> Any:
    return np.frombuffer(data, np.uint8).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
