"""Estimates how long a model will take over a prompt."""

from termchat.core.loading import LocalModel
from termchat.core.protocol import ModelInfo, ReplyFinished
from termchat.runtime.models.resolver import ResolvedModel
from termchat.system.cpus import default_threads

# Tokens a second, times the parameters, for one core with AVX2. Used until there is a measurement.
_PREFILL_PER_CORE, _DECODE_PER_CORE = 2e10, 5e9
_MOST_USEFUL_CORES = 8
_ENOUGH_PREFILLED, _ENOUGH_DECODED = 64, 16


class SpeedEstimate:
    """Starts from the model's size on a CPU, and then follows the replies that it has timed."""

    def __init__(self, model: ResolvedModel) -> None:
        self._prefill = self._decode = self._size = self._depth = 0.0
        header = model.entry.header if model.entry else None
        if header and header.parameters and isinstance(model.spec, LocalModel):
            cores = model.spec.options.threads or default_threads()
            self._size = header.parameters / min(cores, _MOST_USEFUL_CORES)
            # At this length, attention has doubled the work.
            self._depth = header.parameters / max(1, len(header.layer_sizes) * header.width)

    def note(self, result: ReplyFinished) -> None:
        usage, timings = result.usage, result.timings
        prefilled = self._work(usage.prompt_tokens) - self._work(usage.cached_tokens)
        if prefilled >= _ENOUGH_PREFILLED and timings.first_token_s > 0:
            self._prefill = prefilled / timings.first_token_s
        if usage.completion_tokens >= _ENOUGH_DECODED and timings.tokens_per_s > 0:
            self._decode = timings.tokens_per_s

    def seconds(self, info: ModelInfo, prompt: int, written: int = 0) -> float | None:
        """Estimate the time for some tokens. None while the speed of a GPU or remote is unknown."""
        guess = 1 / self._size if self._size and info.device == "CPU" else 0
        prefill = self._prefill or _PREFILL_PER_CORE * guess
        decode = self._decode or _DECODE_PER_CORE * guess
        if not prefill or (written and not decode):
            return None
        return self._work(prompt) / prefill + (written / decode if written else 0)

    def _work(self, tokens: int) -> float:
        return tokens * (1 + tokens / self._depth) if self._depth else tokens


def rough_duration(seconds: float) -> str:
    """Round a time as far as an estimate deserves: `8 s`, `40 s`, `3 min`, `2 h`."""
    if seconds < 90:
        return f"{max(1, round(seconds)) if seconds < 15 else round(seconds / 5) * 5} s"
    return f"{round(seconds / 60)} min" if seconds < 90 * 60 else f"{round(seconds / 3600):,} h"
