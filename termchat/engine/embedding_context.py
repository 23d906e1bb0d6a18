"""Owns a llama.cpp context that pools each sequence's tokens into one vector."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.engine import native
from termchat.engine.native import llama
from termchat.engine.weights import Weights
from termchat.models.gguf.checks import explain_context_failure
from termchat.models.gguf.header import Header
from termchat.models.memory import fit

MOST_SEQUENCES = 32


class EmbeddingContext:
    """Close it before the weights."""

    def __init__(self, weights: Weights, header: Header, size: int, threads: int) -> None:
        self.size, self._slice = size, fit.embedding_batch(header, size)
        self.sequences = 1 if weights.recurrent else min(MOST_SEQUENCES, self._slice)
        params = llama.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_ubatch = size, self._slice, self._slice
        params.n_threads = params.n_threads_batch = threads
        params.n_seq_max, params.kv_unified = self.sequences, True
        params.embeddings = True
        params.pooling_type = header.number("pooling_type") or llama.LLAMA_POOLING_TYPE_MEAN
        self._handle = llama.llama_init_from_model(weights.handle, params)
        if not self._handle:
            raise explain_context_failure(size, native.take_errors())
        weights.adapters.apply(self._handle)
        self.width: int = llama.llama_model_n_embd_out(weights.handle)
        self._batch = llama.llama_batch_init(self._slice, 0, 1)
        for index in range(self._slice):
            self._batch.n_seq_id[index] = self._batch.logits[index] = 1

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._handle)

    def embed(self, inputs: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A row for each of at most `sequences` inputs, which have at most `size` tokens in all."""
        cells = [(row, *cell) for row, tokens in enumerate(inputs) for cell in enumerate(tokens)]
        if len(cells) > self.size or len(inputs) > self.sequences:  # llama.cpp would abort
            raise ValueError(f"{len(inputs)} inputs of {len(cells)} tokens in one batch")
        if memory := llama.llama_get_memory(self._handle):
            llama.llama_memory_clear(memory, False)
        vectors = np.empty((len(inputs), self.width), np.float32)
        # There are several slices only where the last token decides, so the last one read stands.
        for start in range(0, len(cells), self._slice):
            self._decode(part := cells[start : start + self._slice])
            for row in range(part[0][0], part[-1][0] + 1):
                pooled = llama.llama_get_embeddings_seq(self._handle, row)
                vectors[row] = np.ctypeslib.as_array(pooled, (self.width,))
        return vectors

    def _decode(self, cells: Sequence[tuple[int, int, int]]) -> None:
        batch = self._batch
        batch.n_tokens = len(cells)
        sequences, positions, tokens = batch.seq_id, batch.pos, batch.token
        for index, cell in enumerate(cells):
            sequences[index][0], positions[index], tokens[index] = cell
        status = llama.llama_decode(self._handle, batch)
        llama.llama_synchronize(self._handle)
        native.check_device()
        if status:
            cause = one_line(native.take_errors()) or status
            raise TermchatError("engine", f"llama.cpp could not embed the text ({cause}).")
