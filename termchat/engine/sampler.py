"""Owns the native samplers of one reply."""

import ctypes
from typing import Any

import numpy as np

from termchat.core.errors import TermchatError
from termchat.core.sampling import Sampling
from termchat.engine.candidates import TokenCandidates
from termchat.engine.chain import SamplerStage, stages
from termchat.engine.constraint import ReplyConstraint
from termchat.engine.grammars.matcher import dead_end
from termchat.engine.logits import Logits
from termchat.engine.native import llama
from termchat.engine.vocabulary import Vocabulary

_REMEMBERING = ("penalties", "dry")
_DRY_BREAKERS = (b"\n", b":", b'"', b"*")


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
        """Stages whose settings are unchanged keep their state, random numbers included."""
        wanted = stages(sampling, self._seed, self._vocabulary.size, self._context)
        self._keep_only({stage: self._stages.get(stage) or self._create(stage) for stage in wanted})
        first = next(iter(self._stages))
        self._needed = first.arguments[0] if first.name == "top_k" else int(first.name == "greedy")
        endings = self._vocabulary.endings if sampling.ignore_eos else ()
        self._banned = np.array([*self._vocabulary.suppressed, *endings], np.intp)

    def remember(self, tokens: list[int]) -> None:
        """Show the penalties text that is in the context."""
        self._history += tokens
        for stage, handle in self._stages.items():
            _show(stage, handle, tokens)

    def sample(self, logits: Logits, constraint: ReplyConstraint | None) -> int:
        if self._biased.size:
            logits = logits.copy()
            logits[self._biased] += self._bias
        # A grammar says for itself where the reply may end.
        banned = self._suppressed if constraint and constraint.holding else self._banned
        # Banned in place and put back: the caller reports the model's own probabilities.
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
        _show(stage, handle, self._history)
        return handle

    def _keep_only(self, kept: dict[SamplerStage, Any]) -> None:
        for stage, handle in self._stages.items():
            if handle and stage not in kept:
                llama.llama_sampler_free(handle)
        self._stages = kept


def _show(stage: SamplerStage, handle: Any, tokens: list[int]) -> None:
    if stage.name in _REMEMBERING:
        for token in tokens:
            llama.llama_sampler_accept(handle, token)
