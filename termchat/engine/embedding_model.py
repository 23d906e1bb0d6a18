"""Loads an embedding model, and turns its inputs into tokens."""

import sys
import unicodedata
from contextlib import ExitStack, closing
from functools import cache

from termchat.core.errors import TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.protocol import ModelInfo
from termchat.engine.embedding_context import EmbeddingContext
from termchat.engine.token_count import count_tokens
from termchat.engine.vocabulary import Vocabulary
from termchat.engine.weights import Weights
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.offload import Offload
from termchat.system.cpus import default_threads

_LOWERCASE = "tokenizer.ggml.normalizer.lowercase"
_STRIP_ACCENTS = "tokenizer.ggml.normalizer.strip_accents"
_CHARACTERS_PER_TOKEN = 16
"""A generous guess at how much of a long text fills the context."""
_CPU_BATCH = 128
"""Attention is computed across a whole batch, so a larger one is slower on a CPU."""


class EmbeddingModel:
    """An embedding model in memory: its weights, vocabulary and context."""

    def __init__(
        self, spec: LocalModel, header: Header, options: LoadOptions, offload: Offload, job: Job
    ) -> None:
        """`options` are the spec's, with `ctx` decided."""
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
            self.context = EmbeddingContext(weights, header, options.ctx, threads)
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
        """An input between the model's own marks, such as `[CLS]` and `[SEP]`."""
        marks = len(self._opening) + len(self._closing)
        room = self.context.size - marks
        if isinstance(given, str):
            tokens = self._start_of(given, room)
        else:  # as /tokenize gives them, with the marks or without
            self.vocabulary.check(given, name)
            tokens = list(given[given[:1] == tuple(self._opening) :])
            if self._closing and tokens[-len(self._closing) :] == self._closing:
                del tokens[-len(self._closing) :]
        if room < 1 or (len(tokens) > room and not truncate):
            count = count_tokens(given, self._split) if isinstance(given, str) else len(tokens)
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

    def _start_of(self, text: str, count: int) -> list[int]:
        """The text's tokens; if there are far more than `count`, only enough of them."""
        length = max(count, 1) * _CHARACTERS_PER_TOKEN
        while len(tokens := self._split(text[:length])) < 2 * count and length < len(text):
            length *= 4
        return tokens

    def _split(self, text: str) -> list[int]:
        return self.vocabulary.tokenize(self.normalised(text), special=False)


@cache
def _accents() -> dict[int, None]:
    codes = range(sys.maxunicode + 1)
    return dict.fromkeys(code for code in codes if unicodedata.category(chr(code)) == "Mn")
