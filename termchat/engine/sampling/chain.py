"""Decides which samplers a setting calls for, and in what order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from termchat.core.sampling import Sampling

_MIROSTAT_SAMPLE = 100
_KEEP_ONE = 1


class SamplerStage(NamedTuple):
    """A sampler by its name in llama.cpp, with its arguments."""

    name: str
    arguments: tuple[Any, ...] = ()


def stages(s: Sampling, seed: int, size: int, context: int) -> Iterator[SamplerStage]:
    """Yield the stages in llama.cpp's own order, with tail-free after top-k. The last one selects.

    `size` is that of the vocabulary.
    """
    window = context if s.repeat_last_n < 0 else min(s.repeat_last_n, context)
    if window and (s.repeat_penalty != 1 or s.frequency_penalty or s.presence_penalty):
        penalties = (s.repeat_penalty, s.frequency_penalty, s.presence_penalty)
        yield SamplerStage("penalties", (size, window, *penalties))
    window = context if s.dry_penalty_last_n < 0 else min(s.dry_penalty_last_n, context)
    if window and s.dry_multiplier:
        yield SamplerStage("dry", (s.dry_multiplier, s.dry_base, s.dry_allowed_length, window))

    if s.temperature == 0:
        yield SamplerStage("greedy")
    elif s.mirostat:
        yield SamplerStage("temp", (s.temperature,))
        target = (seed, s.mirostat_tau, s.mirostat_eta)
        if s.mirostat == 1:
            yield SamplerStage("mirostat", (size, *target, _MIROSTAT_SAMPLE))
        else:
            yield SamplerStage("mirostat_v2", target)
    else:
        yield from _cut_offs(s, seed)
        dynamic = (s.dynamic_temperature_range, s.dynamic_temperature_exponent)
        yield SamplerStage("temp_ext", (s.temperature, *dynamic))
        yield SamplerStage("dist", (seed,))


def _cut_offs(s: Sampling, seed: int) -> Iterator[SamplerStage]:
    if s.top_n_sigma > 0:
        yield SamplerStage("top_n_sigma", (s.top_n_sigma,))
    if s.top_k:
        yield SamplerStage("top_k", (s.top_k,))
    if s.tail_free_z < 1:
        yield SamplerStage("tail_free", (s.tail_free_z,))
    if s.typical_p < 1:
        yield SamplerStage("typical", (s.typical_p, _KEEP_ONE))
    if s.top_p < 1:
        yield SamplerStage("top_p", (s.top_p, _KEEP_ONE))
    if s.min_p:
        yield SamplerStage("min_p", (s.min_p, _KEEP_ONE))
    if s.xtc_probability:
        # XTC gets its own seed: sharing the final draw's would tie the two draws together.
        yield SamplerStage("xtc", (s.xtc_probability, s.xtc_threshold, _KEEP_ONE, seed // 2 + 1))
