"""Owns the native samplers of one reply."""

import ctypes
from typing import Any

import numpy as np

from termchat.core.distribution import tail_free_count
from termchat.core.errors import TermchatError
from termchat.core.sampling import Sampling
from termchat.engine.grammars.matcher import dead_end
from termchat.engine.native.library import llama
from termchat.engine.native.logits import FEW, Logits, largest
from termchat.engine.native.vocabulary import Vocabulary
from termchat.engine.sampling.chain import SamplerStage, stages
from termchat.engine.sampling.constraint import ReplyConstraint

_STAGES_WITH_HISTORY = ("penalties", "dry")
_DRY_BREAKERS = (b"\n", b":", b'"', b"*")
_ENTRY = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_TAIL_FREE_SPAN = 1000  # beyond this the curve is flat, and adds nothing to the sum of its bends


class TokenCandidates:
    """A `llama_token_data_array` over a numpy buffer, so that llama.cpp and numpy share it."""

    def __init__(self, size: int) -> None:
        self._entries = np.zeros(size, _ENTRY)
        self._ids, self._logits = self._entries["id"], self._entries["logit"]
        self._every_id = np.arange(size, dtype=np.int32)
        self._start = self._entries.ctypes.data_as(llama.llama_token_data_p)
        self._array = llama.llama_token_data_array()
        self._reference = ctypes.byref(self._array)

    def fill(self, logits: Logits, needed: int = 0) -> None:
        """Load a row of logits. If `needed` is not 0, only so many of the likeliest matter."""
        if 0 < needed <= FEW:
            best = largest(logits, needed)
            self._ids[: len(best)], self._logits[: len(best)] = best, logits[best]
            self._set_view(len(best), ordered=True)
        else:
            self._ids[:], self._logits[:] = self._every_id, logits
            self._set_view(len(logits))

    def apply(self, sampler: Any) -> None:
        llama.llama_sampler_apply(sampler, self._reference)

    def cut_tail(self, z: float) -> None:
        """Apply tail-free sampling, which llama.cpp does not have."""
        live = self._current()
        best = live[np.argsort(-live["logit"], kind="stable")[:_TAIL_FREE_SPAN]]
        weights = np.exp(best["logit"] - best["logit"][0])
        count = tail_free_count((weights / weights.sum()).tolist(), z)
        self._entries[:count] = best[:count]
        self._set_view(count, ordered=True)

    def drop_impossible(self) -> None:
        live = self._current()
        kept = live[np.isfinite(live["logit"])]
        self._entries[: len(kept)] = kept
        self._set_view(len(kept), ordered=self._array.sorted)

    def selected(self) -> int:
        return int(self._array.data[self._array.selected].id)

    def _current(self) -> Any:
        # A sampler may have pointed the array at a buffer of its own.
        size = self._array.size * _ENTRY.itemsize
        address = ctypes.addressof(self._array.data.contents)
        return np.frombuffer((ctypes.c_char * size).from_address(address), _ENTRY)

    def _set_view(self, size: int, *, ordered: bool = False) -> None:
        array = self._array
        array.data, array.size, array.selected, array.sorted = self._start, size, -1, ordered


class Sampler:
    def __init__(self, vocabulary: Vocabulary, context: int, sampling: Sampling, seed: int) -> None:
        self._vocabulary, self._context, self._seed = vocabulary, context, seed
        self._candidates = TokenCandidates(vocabulary.size)
        self._suppressed = np.array(vocabulary.suppressed, np.intp)
        self._history: list[int] = []
        self._stages: dict[SamplerStage, Any] = {}
        self._biased = np.array([token for token, _ in sampling.logit_bias], np.intp)
        self._bias = np.array([bias for _, bias in sampling.logit_bias], np.float32)
        if (self._biased >= vocabulary.size).any():
            problem = f"logit_bias names a token beyond this model's last, {vocabulary.size - 1}."
            raise TermchatError("setting", problem)
        self.tune(sampling)

    def close(self) -> None:
        self._keep_only({})

    def tune(self, sampling: Sampling) -> None:
        """Change the settings. Unchanged stages keep their state, random numbers included."""
        wanted = stages(sampling, self._seed, self._vocabulary.size, self._context)
        self._keep_only({stage: self._stages.get(stage) or self._create(stage) for stage in wanted})
        first = next(iter(self._stages))
        self._needed = first.arguments[0] if first.name == "top_k" else int(first.name == "greedy")
        endings = self._vocabulary.endings if sampling.ignore_eos else ()
        self._banned = np.array([*self._vocabulary.suppressed, *endings], np.intp)

    def add_history(self, tokens: list[int]) -> None:
        """Tell the repetition penalties of tokens that are in the context."""
        self._history += tokens
        for stage, handle in self._stages.items():
            _feed_history(stage, handle, tokens)

    def sample(self, logits: Logits, constraint: ReplyConstraint | None) -> int:
        if self._biased.size:
            logits = logits.copy()
            logits[self._biased] += self._bias
        # A grammar says for itself where the reply may end.
        banned = self._suppressed if constraint and constraint.active else self._banned
        # The ban is undone below, because the caller reports the model's own probabilities.
        saved, logits[banned] = logits[banned], -np.inf
        self._candidates.fill(logits, self._needed)
        token = self._draw()
        # Checking one token is far cheaper than checking the vocabulary, and mostly enough.
        if constraint and not constraint.allows(token):
            token = self._draw_again(logits, constraint)
        logits[banned] = saved
        return token

    def _draw_again(self, logits: Logits, constraint: ReplyConstraint) -> int:
        mask = constraint.mask()
        left = logits.copy() if mask is None else np.where(mask, logits, np.float32(-np.inf))
        while np.isfinite(left).any():
            self._candidates.fill(left)
            self._candidates.drop_impossible()
            if constraint.allows(token := self._draw()):
                return token
            left[token] = -np.inf
        raise dead_end()

    def _draw(self) -> int:
        for stage, handle in self._stages.items():
            if stage.name == "tail_free":
                self._candidates.cut_tail(*stage.arguments)
                continue
            if stage.name == "typical":  # its entropy is NaN if any token has been ruled out
                self._candidates.drop_impossible()
            self._candidates.apply(handle)
        return self._candidates.selected()

    def _create(self, stage: SamplerStage) -> Any:
        if stage.name == "tail_free":
            return None
        arguments = stage.arguments
        if stage.name == "dry":
            breakers = (ctypes.c_char_p * len(_DRY_BREAKERS))(*_DRY_BREAKERS)
            arguments = (self._vocabulary.handle, *arguments, breakers, len(breakers))
        handle = getattr(llama, f"llama_sampler_init_{stage.name}")(*arguments)
        _feed_history(stage, handle, self._history)
        return handle

    def _keep_only(self, kept: dict[SamplerStage, Any]) -> None:
        for stage, handle in self._stages.items():
            if handle and stage not in kept:
                llama.llama_sampler_free(handle)
        self._stages = kept


def _feed_history(stage: SamplerStage, handle: Any, tokens: list[int]) -> None:
    if stage.name in _STAGES_WITH_HISTORY:
        for token in tokens:
            llama.llama_sampler_accept(handle, token)
