"""Loads a model with as much of it on the GPU as turns out to fit."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from termchat.core.errors import NoMemoryError, TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.protocol import NoticeRaised
from termchat.engine import hardware, native
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.free import measure_memory
from termchat.models.memory.offload import Offload, attempts, shortfall

_NO_GPU = "llama.cpp finds no GPU, so the model runs on the CPU. termchat doctor says more."


class _Timed(Protocol):
    load_s: float


_Model = TypeVar("_Model", bound=_Timed)


def load_placed(
    spec: LocalModel,
    headers: tuple[Header, Header | None],
    job: Job,
    make: Callable[[LoadOptions, Offload], _Model],
) -> _Model:
    """Call `make` with the options decided. Only a lack of memory is worth another try."""
    native.start()
    started, asked, header = time.perf_counter(), spec.options.gpu_layers, headers[0]
    gpus = hardware.gpus(asked)
    if asked > 0 and not gpus:
        job.post(NoticeRaised(job.id, _NO_GPU))
    memory = measure_memory(gpus)
    options = fit.resolve_options(*headers, spec.options, memory)
    every = len(header.layer_sizes) + 1
    wanted = (every if asked < 0 else min(asked, every)) if gpus else 0
    first = Offload(wanted)
    if asked < 0 and any(gpu.total for gpu in gpus):  # some drivers do not say what they have
        first = fit.plan_offload(*headers, options, options.ctx, memory)
    for offload in attempts(replace(first, gpus=tuple(g.name for g in gpus)), header.expert_sizes):
        native.take_errors()
        try:
            model = make(options, offload)
            break
        except TermchatError as error:
            job.check()  # a load that was stopped fails too
            if not (offload.layers and isinstance(error, NoMemoryError)):
                raise
    if notice := shortfall(offload, wanted, every):
        job.post(NoticeRaised(job.id, notice))
    model.load_s = time.perf_counter() - started
    return model
