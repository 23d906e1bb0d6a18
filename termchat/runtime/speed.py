"""Estimates how long a model will take over a prompt."""

from termchat.core.loading import LocalModel
from termchat.core.protocol import ModelInfo, ReplyFinished
from termchat.runtime.model_resolver import ResolvedModel
from termchat.system.cpus import default_threads

# Tokens a second, times the parameters, for one core with AVX2. Used until there is a measurement.
_READING_PER_CORE, _WRITING_PER_CORE = 2e10, 5e9
_MOST_USEFUL_CORES = 8
_ENOUGH_TO_READ, _ENOUGH_TO_WRITE = 64, 16


class SpeedEstimate:
    """Starts from the model's size on a CPU, and then follows the replies that it has timed."""

    def __init__(self, model: ResolvedModel) -> None:
        self._reading = self._writing = self._size = self._depth = 0.0
        header = model.entry.header if model.entry else None
        if header and header.parameters and isinstance(model.spec, LocalModel):
            cores = model.spec.options.threads or default_threads()
            self._size = header.parameters / min(cores, _MOST_USEFUL_CORES)
            # At this length, attention has doubled the work.
            self._depth = header.parameters / max(1, len(header.layer_sizes) * header.width)

    def note(self, result: ReplyFinished) -> None:
        usage, timings = result.usage, result.timings
        read = self._work(usage.prompt_tokens) - self._work(usage.cached_tokens)
        if read >= _ENOUGH_TO_READ and timings.first_token_s > 0:
            self._reading = read / timings.first_token_s
        if usage.completion_tokens >= _ENOUGH_TO_WRITE and timings.tokens_per_s > 0:
            self._writing = timings.tokens_per_s

    def seconds(self, info: ModelInfo, read: int, written: int = 0) -> float | None:
        """None where nothing is known yet, as for a GPU or a remote."""
        guess = 1 / self._size if self._size and info.device == "CPU" else 0
        reading = self._reading or _READING_PER_CORE * guess
        writing = self._writing or _WRITING_PER_CORE * guess
        if not reading or (written and not writing):
            return None
        return self._work(read) / reading + (written / writing if written else 0)

    def _work(self, tokens: int) -> float:
        return tokens * (1 + tokens / self._depth) if self._depth else tokens


def rough_duration(seconds: float) -> str:
    """As precise as an estimate deserves: `8 s`, `40 s`, `3 min`, `2 h`."""
    if seconds < 90:
        return f"{max(1, round(seconds)) if seconds < 15 else round(seconds / 5) * 5} s"
    return f"{round(seconds / 60)} min" if seconds < 90 * 60 else f"{round(seconds / 3600):,} h"
