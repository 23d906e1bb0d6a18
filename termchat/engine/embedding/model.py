"""Loads an embedding model, which turns inputs into tokens and tokens into vectors."""

import ctypes
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache

import numpy as np
from numpy.typing import NDArray

from termchat.core.errors import TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.protocol import ModelInfo
from termchat.core.text import one_line
from termchat.engine.native import library
from termchat.engine.native.library import llama
from termchat.engine.native.vocabulary import Vocabulary, count_tokens
from termchat.engine.native.weights import Weights
from termchat.models.gguf.checks import explain_context_failure
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.offload import Offload
from termchat.system.cpus import default_threads
from termchat.system.memory import discard_pages

_LOWERCASE = "tokenizer.ggml.normalizer.lowercase"
_STRIP_ACCENTS = "tokenizer.ggml.normalizer.strip_accents"
_CHARACTERS_PER_TOKEN = 16
"""A generous guess at how much of a long text fills the context."""
_CPU_BATCH = 128
"""Attention is computed across a whole batch, so a larger one is slower on a CPU."""
MOST_SEQUENCES = 32


class EmbeddingModel:
    """An embedding model in memory: its weights, vocabulary and context."""

    def __init__(
        self, spec: LocalModel, header: Header, options: LoadOptions, offload: Offload, job: Job
    ) -> None:
        """Load the model. `options` are the spec's, with `ctx` decided."""
        self.spec, self.load_s = spec, 0.0
        wordpiece = header.text("tokenizer.ggml.model") == "bert"
        strips = header.metadata.get(_STRIP_ACCENTS, header.metadata.get(_LOWERCASE, True))
        # llama.cpp's own stripping keeps only the first letter of each Korean syllable, and
        # drops the vowels of Indic scripts, so it is done here instead.
        self._strips_accents = wordpiece and bool(strips)
        switches = {_STRIP_ACCENTS: False} if self._strips_accents else {}
        with ExitStack() as owned:
            weights = Weights(
                spec.path, header, options, offload, lambda _: not job.cancelled, switches
            )
            owned.enter_context(closing(weights))
            self.vocabulary = Vocabulary(weights.handle)
            threads = options.threads or default_threads()
            self.context = EmbeddingContext(
                weights, header, options.ctx, threads, bool(offload.gpus)
            )
            owned.enter_context(closing(self.context))
            self.close = owned.pop_all().close
        self.batch = min(
            options.batch or (fit.GPU_BATCH if offload.layers else _CPU_BATCH), options.ctx
        )
        """How many tokens of short inputs to embed at a time."""
        marks = self.vocabulary.tokenize("", special=False, marked=True)
        opening = int(marks[:1] == [self.vocabulary.bos] and self.vocabulary.wants_bos)
        self._opening, self._closing = marks[:opening], marks[opening:]
        device = "GPU" if offload.layers else "CPU"
        self.info = ModelInfo(spec.name, options.ctx, False, device, dimensions=self.context.width)

    def tokens(self, given: str | tuple[int, ...], name: str, *, truncate: bool) -> list[int]:
        """Tokenize an input, between the model's own marks such as `[CLS]` and `[SEP]`."""
        marks = len(self._opening) + len(self._closing)
        room = self.context.size - marks
        if isinstance(given, str):
            tokens = self._tokenize_start(given, room)
        else:  # as /tokenize gives them, with the marks or without
            self.vocabulary.check(given, name)
            tokens = list(given[given[:1] == tuple(self._opening) :])
            if self._closing and tokens[-len(self._closing) :] == self._closing:
                del tokens[-len(self._closing) :]
        if room < 1 or (len(tokens) > room and not truncate):
            count = count_tokens(given, self._tokenize) if isinstance(given, str) else len(tokens)
            raise TermchatError(
                "context",
                f"{name} needs {count + marks:,} tokens, but the context holds "
                f"{self.context.size:,}. Shorten it, or split it into several.",
            )
        if not (tokens or marks):
            raise TermchatError("setting", f"{name} is empty. Give some text.")
        return [*self._opening, *tokens[:room], *self._closing]

    def normalised(self, text: str) -> str:
        if not self._strips_accents or text.isascii():
            return text
        return unicodedata.normalize("NFD", text).translate(_accents())

    def _tokenize_start(self, text: str, count: int) -> list[int]:
        """Tokenize a text, or only its start if it has far more than `count` tokens."""
        length = max(count, 1) * _CHARACTERS_PER_TOKEN
        while len(tokens := self._tokenize(text[:length])) < 2 * count and length < len(text):
            length *= 4
        return tokens

    def _tokenize(self, text: str) -> list[int]:
        return self.vocabulary.tokenize(self.normalised(text), special=False)


class EmbeddingContext:
    """Owns a context that pools each sequence into one vector. Close it before the weights."""

    def __init__(
        self, weights: Weights, header: Header, size: int, threads: int, gpu: bool
    ) -> None:
        self._gpu, self._largest = gpu, 0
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
            raise explain_context_failure(size, library.pop_errors())
        weights.apply_adapters(self._handle)
        self.width: int = llama.llama_model_n_embd_out(weights.handle)
        self._batch = llama.llama_batch_init(self._slice, 0, 1)
        for index in range(self._slice):
            self._batch.n_seq_id[index] = self._batch.logits[index] = 1

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._handle)

    def embed(self, inputs: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """Return a vector for each input: at most `sequences` inputs, of `size` tokens in all."""
        cells = [(row, *cell) for row, tokens in enumerate(inputs) for cell in enumerate(tokens)]
        if len(cells) > self.size or len(inputs) > self.sequences:  # llama.cpp would abort
            raise ValueError(f"{len(inputs)} inputs of {len(cells)} tokens in one batch")
        if memory := llama.llama_get_memory(self._handle):
            llama.llama_memory_clear(memory, False)
        vectors = np.empty((len(inputs), self.width), np.float32)
        # Only last-token pooling takes several slices, so a later slice's vector is the right one.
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
        library.check_device()
        if status:
            cause = one_line(library.pop_errors()) or status
            raise TermchatError("engine", f"llama.cpp could not embed the text ({cause}).")
        if len(cells) > self._largest and not self._gpu:  # a GPU's driver pins that memory
            self._largest = len(cells)
            self._discard_logits()

    def _discard_logits(self) -> None:
        """Give back the logits, which llama.cpp clears room for though nothing reads them.

        With a multilingual vocabulary they take 1 MB a token. The embeddings lie right after them.
        """
        parts = llama.llama_get_logits(self._handle), llama.llama_get_embeddings(self._handle)
        if all(parts):
            discard_pages(*(ctypes.addressof(part.contents) for part in parts))


@cache
def _accents() -> dict[int, None]:
    codes = range(sys.maxunicode + 1)
    return dict.fromkeys(code for code in codes if unicodedata.category(chr(code)) == "Mn")
