"""Says whether a model fits in memory, and with how much context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from termchat.core.loading import LoadOptions
from termchat.models.gguf.adapters import adapter_bytes
from termchat.models.gguf.header import LAST_TOKEN_POOLING, Header
from termchat.models.memory.free import FreeMemory
from termchat.models.memory.offload import Offload, largest_offload
from termchat.models.memory.projector_size import encoder_bytes, image_bytes, least_batch
from termchat.models.memory.state_size import checkpoint_bytes, padded, state_sizes

Verdict = Literal["fits", "tight", "too big"]

CPU_BATCH = 64
GPU_BATCH = 512
MOST_OUTPUTS = 64
"""How many tokens of a batch can get logits. llama.cpp would keep room for a row for each."""
_CONTEXTS = (32768, 16384, 8192, 4096)
_EMBEDDING_SLICE = 256
_EMBEDDING_CONTEXT = 2048
"""Does not vary with the memory, since where an input is cut decides its vector."""
_PARALLELS = (8, 4, 2)
_PARALLEL_SHARE = 0.1
"""How much of the free memory may go on room for replies that may never be asked for."""
_ROOMY_CONTEXT = 16384
_COMFORTABLE_SHARE = 0.85
_ROOM_FOR_A_REPLY = 512
_FLOAT = 4
_PROCESS_BYTES = 60 * 10**6
"""What Python, numpy and llama.cpp themselves take."""
_BYTES_PER_VOCABULARY_ENTRY = 450
"""What the tokenizer's tables take for each entry of the vocabulary."""
_GPU_RESERVE_BYTES = 500 * 10**6
"""What a driver takes for its kernels and scratch space."""


@dataclass(frozen=True)
class Fit:
    """A model's needs in bytes, at one context size."""

    context: int
    weights: int
    state: int
    """The KV cache, any recurrent state, and the checkpoints of either."""
    compute: int
    """Working buffers, and the process itself."""
    projector: int

    @property
    def total(self) -> int:
        return self.weights + self.state + self.compute + self.projector


def assess(
    header: Header, projector: Header | None, options: LoadOptions, memory: FreeMemory
) -> tuple[Fit, Verdict]:
    """Work out what a model would need if it were loaded now, and whether that fits."""
    options = resolve_options(header, projector, options, memory)
    usable = _usable_memory(options, memory)
    fit = _fit(header, projector, options, options.ctx, gpu=usable.vram > 0)
    return fit, verdict(fit.total, usable)


def assess_beside(
    header: Header,
    projector: Header | None,
    options: LoadOptions,
    loaded: Sequence[tuple[LoadOptions, Fit]],
    memory: FreeMemory,
) -> tuple[Fit, bool]:
    """Return a model's needs, and whether it would run as well beside `loaded` as alone."""
    if header.kind == "embedding":  # it is used in turns with a chat model, which has to stay
        needs, outcome = assess(header, projector, options, memory)
        return needs, outcome != "too big"
    held = sum(needs.total for _, needs in loaded)
    if memory.vram:
        alone = replace(memory, vram=memory.vram + held)
    else:  # the system counts the pages of a mapped file as free
        mapped = sum(needs.weights for other, needs in loaded if other.mmap and not other.mlock)
        memory = replace(memory, ram=max(memory.ram - mapped, 0))
        alone = replace(memory, ram=memory.ram + held)
    options = resolve_options(header, projector, options, alone)
    needs, outcome = assess(header, projector, options, memory)
    now, then = (plan_offload(header, projector, options, options.ctx, m) for m in (memory, alone))
    return needs, outcome == "fits" and now == then


def estimate(header: Header, projector: Header | None, options: LoadOptions, ctx: int) -> int:
    """Estimate the peak memory of a process that runs the model on the CPU with a full context."""
    return _fit(header, projector, options, ctx, gpu=False).total


def rough_estimate(size: int) -> int:
    """Estimate the memory for a model of which only the size is known, with a modest context."""
    return int(size * 1.15) + 400 * 10**6


def verdict(needed: int, memory: FreeMemory) -> Verdict:
    if needed <= memory.total * _COMFORTABLE_SHARE:
        return "fits"
    return "tight" if needed <= memory.total else "too big"


def resolve_options(
    header: Header, projector: Header | None, options: LoadOptions, memory: FreeMemory
) -> LoadOptions:
    """Replace an automatic `ctx` and `parallel` by numbers. The context has the first claim.

    Replies share the context. Only a sliding window or a recurrent state is needed once for each.
    """
    ctx, memory = (
        default_context(header, projector, options, memory),
        _usable_memory(options, memory),
    )

    def needs(parallel: int) -> tuple[int, tuple[Verdict, Offload]]:
        model = (header, projector, replace(options, parallel=parallel), ctx)
        total = _fit(*model, gpu=memory.vram > 0).total
        return total, (verdict(total, memory), plan_offload(*model, memory))

    def affordable(parallel: int) -> bool:
        (least, outcome_alone), (total, outcome) = needs(1), needs(parallel)
        return total - least <= _PARALLEL_SHARE * memory.total and outcome == outcome_alone

    parallel = options.parallel or next(filter(affordable, _PARALLELS), 1)
    return replace(options, ctx=ctx, parallel=parallel)


def default_context(
    header: Header, projector: Header | None, options: LoadOptions, memory: FreeMemory
) -> int:
    """Return `options.ctx` if set, else the largest usual size that fits with room to spare."""
    if header.kind == "embedding":  # llama.cpp aborts on a position that BERT was not trained for
        size = options.ctx or _EMBEDDING_CONTEXT
        return min(size, header.context or size)
    if options.ctx:
        return options.ctx
    memory = _usable_memory(options, memory)
    sizes = [min(size, header.context or _CONTEXTS[-1]) for size in _CONTEXTS]
    # A model wholly on the GPU is so much faster that it is worth half the largest context.
    whole = Offload(len(header.layer_sizes) + 1)
    for size in sizes[: _CONTEXTS.index(_ROOMY_CONTEXT) + 1]:
        if plan_offload(header, projector, options, size, memory) == whole:
            return size
    for size in sizes:
        needed = _fit(header, projector, options, size, gpu=memory.vram > 0).total
        if verdict(needed, memory) == "fits":
            return size
    return sizes[-1]


def embedding_batch(header: Header, ctx: int) -> int:
    """Size the batch: it must hold a whole input, unless the last token alone gives the vector."""
    in_slices = header.causal and header.number("pooling_type") == LAST_TOKEN_POOLING
    return min(ctx, _EMBEDDING_SLICE) if in_slices else ctx


def larger_context(
    header: Header,
    projector: Header | None,
    options: LoadOptions,
    current: int,
    needed: int,
    memory: FreeMemory,
) -> int | None:
    """Find the next doubling that holds `needed` tokens, if training and memory allow one."""
    size = 2 * current
    while size < needed + _ROOM_FOR_A_REPLY:
        size *= 2
    size = min(size, header.context or size)
    if size <= max(current, needed):
        return None
    now, then = (estimate(header, projector, options, ctx) for ctx in (current, size))
    return size if verdict(then - now, memory) == "fits" else None


def plan_offload(
    header: Header, projector: Header | None, options: LoadOptions, ctx: int, memory: FreeMemory
) -> Offload:
    """Offload as much of a model as the free GPU memory holds. Each card needs its own buffers."""
    batch = _batch(projector, options, gpu=True)
    buffers = _GPU_RESERVE_BYTES + _buffer_bytes(header, options, ctx, batch, gpu=True)
    room = memory.vram - memory.cards * buffers
    room -= encoder_bytes(projector, options) + adapter_bytes(options)
    states = dict(enumerate(state_sizes(header, ctx, options, batch)))
    layers = [size + states.get(layer, 0) for layer, size in enumerate(header.layer_sizes)]
    experts = {at: size for at, size in header.expert_sizes.items() if at < len(layers)}
    return largest_offload(room, header.output_size, layers, experts)


def _usable_memory(options: LoadOptions, memory: FreeMemory) -> FreeMemory:
    return memory.without_gpu if options.gpu_layers == 0 else memory


def _fit(
    header: Header, projector: Header | None, options: LoadOptions, ctx: int, gpu: bool
) -> Fit:
    batch = _batch(projector, options, gpu)
    process = (
        _PROCESS_BYTES + header.vocabulary * _BYTES_PER_VOCABULARY_ENTRY + gpu * _GPU_RESERVE_BYTES
    )
    return Fit(
        context=ctx,
        weights=header.size + adapter_bytes(options),
        state=sum(state_sizes(header, ctx, options, batch))
        + checkpoint_bytes(header, ctx, options),
        compute=process + _buffer_bytes(header, options, ctx, batch, gpu),
        projector=encoder_bytes(projector, options) + image_bytes(projector, options, ctx),
    )


def _batch(projector: Header | None, options: LoadOptions, gpu: bool) -> int:
    return max(options.batch or (GPU_BATCH if gpu else CPU_BATCH), least_batch(projector))


def _buffer_bytes(header: Header, options: LoadOptions, ctx: int, batch: int, gpu: bool) -> int:
    """Size the compute buffer by its largest step, since it is reused from step to step."""
    batch = min(batch, ctx)
    if header.kind == "embedding":  # llama.cpp clears room for every token's logits, all the same
        hidden = 3 * header.number("feed_forward_length") + 4 * header.width
        return embedding_batch(header, ctx) * _FLOAT * (ctx + hidden + header.vocabulary)
    automatic = options.flash_attention == "auto" and gpu
    flash = automatic or options.flash_attention == "on" or options.kv_type != "f16"
    heads = header.number("attention.head_count")
    mask = padded(ctx) if heads else 0
    scores = 0 if flash else padded(ctx) * heads
    dense = header.number("feed_forward_length")
    expert = header.number("expert_feed_forward_length") or dense
    hidden = max(
        dense, expert * header.number("expert_used_count"), header.number("ssm.inner_size")
    )
    # Room for the logits is reserved, but RAM that is never written costs nothing.
    logits = min(batch, MOST_OUTPUTS) * header.vocabulary if gpu else 0
    largest_step = max(batch * scores, batch * 3 * hidden, logits)
    return _FLOAT * (batch * (mask + 4 * header.width) + largest_step)
