"""Owns the native samplers of one reply."""

import ctypes
from typing import Any

import numpy as np

from termchat.core.errors import TermchatError
from termchat.core.sampling import Sampling
from termchat.engine.candidates import TokenCandidates
from termchat.engine.chain import SamplerStage, stages
from termchat.engine.grammar import Grammar
from termchat.engine.logits import Logits
from termchat.engine.native import llama
from termchat.engine.vocabulary import Vocabulary

_REMEMBERING = ("penalties", "dry")
_DRY_BREAKERS = (b"\n", b":", b'"', b"*")


class Sampler:
    def __init__(self, vocabulary: Vocabulary, context: int, sampling: Sampling, seed: int) -> None:
        self._vocabulary, self._context, self._seed = vocabulary, context, seed
        self._grammar = Grammar(vocabulary, sampling) if sampling.constrained else None
        self._candidates = TokenCandidates(vocabulary.size)
        self._history: list[int] = []
        self._stages: dict[SamplerStage, Any] = {}
        self.tune(sampling)

    def close(self) -> None:
        self._keep_only({})
        if self._grammar:
            self._grammar.close()

    def tune(self, sampling: Sampling) -> None:
        """Stages whose settings are unchanged keep their state, random numbers included."""
        wanted = stages(sampling, self._seed, self._vocabulary.size, self._context)
        self._keep_only({stage: self._stages.get(stage) or self._create(stage) for stage in wanted})
        first = next(iter(self._stages))
        self._needed = first.arguments[0] if first.name == "top_k" else int(first.name == "greedy")
        # A finished grammar allows nothing but an ending.
        endings = self._vocabulary.endings if sampling.ignore_eos and not self._grammar else ()
        self._banned = np.array([*self._vocabulary.suppressed, *endings], np.intp)

    def remember(self, tokens: list[int]) -> None:
        """Show the penalties text that is in the context."""
        self._history += tokens
        for stage, handle in self._stages.items():
            _show(stage, handle, tokens)

    def sample(self, logits: Logits) -> int:
        # Banned in place and put back: the caller reports the model's own probabilities.
        banned, logits[self._banned] = logits[self._banned], -np.inf
        self._candidates.fill(logits, self._needed)
        token = self._draw()
        if self._grammar:
            token = self._constrain(self._grammar, token, logits)
        logits[self._banned] = banned
        self.remember([token])
        return token

    def _constrain(self, grammar: Grammar, token: int, logits: Logits) -> int:
        def allowed() -> bool:
            self._candidates.fill_with(token)
            return grammar.narrow(self._candidates)

        # Checking one token is far cheaper than checking the vocabulary, and mostly enough.
        if not allowed():
            self._candidates.fill(logits)
            if grammar.narrow(self._candidates):
                token = self._draw()
            if not allowed():
                raise TermchatError("setting", "No token of this model fits the grammar here.")
        grammar.accept(token)
        return token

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
