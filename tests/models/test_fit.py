import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.loading import LoadOptions
from termchat.engine.kv.sequence import CachedSequence
from termchat.models.catalog.starters import STARTERS, best_starter
from termchat.models.gguf.header import read_header
from termchat.models.hub.references import is_repo_reference
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from termchat.models.memory.state_size import ROLLBACK, checkpoint_bytes, state_sizes
from tests.models import builders, native
from tests.support.driver import Driver, chat
from tests.support.tiny import tiny_model

GB = 10**9
OPTIONS = LoadOptions()
WIDTH = 128
FEED_FORWARD = {f"ffn_{part}.weight": (WIDTH, WIDTH) for part in ("gate", "up", "down")}
NORMS = {"attn_norm.weight": (WIDTH,), "post_attention_norm.weight": (WIDTH,)}
ATTENTION = {f"attn_{part}.weight": (64, WIDTH) for part in "kv"}
ATTENTION |= {f"attn_{part}_norm.weight": (32,) for part in "qk"}
ATTENTION |= {"attn_output.weight": (WIDTH, WIDTH)} | NORMS | FEED_FORWARD
GEMMA_LAYER = ATTENTION | {"attn_q.weight": (WIDTH, WIDTH)}
GEMMA_LAYER |= {"ffn_norm.weight": (WIDTH,), "post_ffw_norm.weight": (WIDTH,)}
QWEN_ATTENTION = ATTENTION | {"attn_q.weight": (2 * WIDTH, WIDTH)}
QWEN_RECURRENT = (NORMS | FEED_FORWARD) | {
    "attn_qkv.weight": (1024, WIDTH),
    "attn_gate.weight": (512, WIDTH),
    "ssm_conv1d.weight": (1024, 4),
    "ssm_dt.bias": (4,),
    "ssm_a": (4,),
    "ssm_beta.weight": (4, WIDTH),
    "ssm_alpha.weight": (4, WIDTH),
    "ssm_norm.weight": (128,),
    "ssm_out.weight": (WIDTH, 512),
}
MAMBA_LAYER = {
    "attn_norm.weight": (WIDTH,),
    "ssm_in.weight": (512, WIDTH),
    "ssm_conv1d.weight": (256, 4),
    "ssm_conv1d.bias": (256,),
    "ssm_x.weight": (260, 256),
    "ssm_dt.weight": (256, 4),
    "ssm_dt.bias": (256,),
    "ssm_a": (256, 128),
    "ssm_d": (256,),
    "ssm_out.weight": (WIDTH, 256),
}
HEADS = {"attention.head_count": 4, "attention.head_count_kv": 2, "feed_forward_length": WIDTH}
STATE = {"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.time_step_rank": 4}
HYBRID = {"ssm.inner_size": 512, "ssm.group_count": 2, "rope.dimension_sections": [4, 4, 8, 0]}
FAMILIES = {
    "gemma3": (HEADS | {"attention.sliding_window": 512}, [GEMMA_LAYER] * 7),
    "qwen35": (HEADS | STATE | HYBRID, ([QWEN_RECURRENT] * 3 + [QWEN_ATTENTION]) * 2),
    "mamba": (STATE | {"ssm.inner_size": 256, "attention.head_count": 0}, [MAMBA_LAYER] * 8),
}


def allocated(path, ctx, parallel=1):
    """The MiB of context memory that llama.cpp reports."""
    log = native.load_log(path, ctx, parallel, ROLLBACK)
    sizes = re.findall(r"(?:KV|RS) buffer size = +([\d.]+) MiB", log)
    assert sizes, log
    return sum(map(float, sizes))


def predicted(path, ctx, parallel=1):
    return sum(state_sizes(read_header(path), ctx, LoadOptions(parallel=parallel), 64)) / 2**20


@pytest.fixture
def large(tmp_path):
    """5 GB of weights, and 131 kB for each token of context."""
    settings = {
        "*.block_count": 32,
        "*.context_length": 262144,
        "*.attention.head_count": 32,
        "*.attention.head_count_kv": 8,
    }
    header = read_header(builders.model(tmp_path / "m.gguf", settings))
    layers = (150 * 10**6,) * 32
    return replace(header, width=4096, size=5 * GB, layer_sizes=layers, output_size=200 * 10**6)


def test_the_kv_cache_of_a_real_model_is_what_llama_cpp_allocates(text_model):
    path = text_model.path
    assert predicted(path, 3000) == pytest.approx(allocated(path, 3000), abs=0.02)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_windowed_hybrid_and_recurrent_state_is_what_llama_cpp_allocates(tmp_path, architecture):
    settings, layers = FAMILIES[architecture]
    settings = settings | {"block_count": len(layers), "context_length": 8192, "vocab_size": 8}
    settings |= {"embedding_length": WIDTH, "attention.layer_norm_rms_epsilon": 1e-6}
    metadata = {f"*.{key}": value for key, value in settings.items()}
    tensors = {"token_embd.weight": (8, WIDTH), "output_norm.weight": (WIDTH,)}
    for number, layer in enumerate(layers):
        tensors |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    metadata["tokenizer.ggml.model"] = "none"
    path = builders.write_gguf(tmp_path / "m.gguf", architecture, metadata, tensors)
    for parallel in (1, 4):
        expected = pytest.approx(allocated(path, 8192, parallel), abs=0.02)
        assert predicted(path, 8192, parallel) == expected


def test_per_layer_arrays_and_shared_layers_are_followed(tmp_path):
    settings = {
        "*.block_count": 4,
        "*.attention.head_count_kv": [1, 2, 0, 2],
        "*.attention.sliding_window": 128,
        "*.attention.sliding_window_pattern": [True, False, False, False],
        "*.attention.key_length_swa": 24,
        "*.attention.shared_kv_layers": 1,
    }
    header = read_header(builders.model(tmp_path / "m.gguf", settings))
    assert state_sizes(header, 1024, LoadOptions(), 64) == [256 * 32 * 2, 1024 * 2 * 16 * 2, 0, 0]


def test_a_quantised_cache_and_a_projector_change_the_estimate(large, vision_model):
    usual = fit.estimate(large, None, OPTIONS, 32768)
    assert usual - fit.estimate(large, None, LoadOptions(kv_type="q8_0"), 32768) > 2 * GB
    seeing = fit.estimate(large, vision_model.projector, OPTIONS, 32768)
    assert seeing - usual > vision_model.projector.size


def test_checkpoints_are_counted_at_the_size_that_they_have(tmp_path):
    # The dimensions of Qwen3.5-4B, whose recurrent state is 52.7 MB.
    settings = {"block_count": 32, "ssm.inner_size": 4096, "ssm.state_size": 128}
    settings |= {"ssm.group_count": 16, "ssm.conv_kernel": 4}
    metadata = {f"*.{key}": value for key, value in settings.items()}
    hybrid = read_header(builders.model(tmp_path / "m.gguf", metadata, architecture="qwen35"))
    needs, _ = fit.assess(hybrid, None, LoadOptions(4096, parallel=1), FreeMemory(64 * GB))
    kept = needs.state - sum(state_sizes(hybrid, 4096, OPTIONS, 64))
    assert kept == pytest.approx(632e6, rel=0.01)


@pytest.mark.parametrize("kind", ["llama", "gemma3", "mamba", "qwen35"])
def test_the_checkpoints_of_a_long_conversation_are_as_large_as_predicted(
    tmp_path, monkeypatch, kind
):
    sizes, checkpoint = [0], CachedSequence.checkpoint

    def measured(sequence):
        checkpoint(sequence)
        sizes.append(sum(len(point.state) for point in sequence.checkpoints))

    monkeypatch.setattr(CachedSequence, "checkpoint", measured)
    path = tiny_model(tmp_path / "m.gguf", kind)
    with Driver() as driver:
        driver.load(path, threads=1)
        for turns in range(1, 30, 2):
            driver.generate(chat(*["a few words to fill the window"] * turns), max_tokens=2)
    assert checkpoint_bytes(read_header(path), 4096, OPTIONS) == pytest.approx(max(sizes), rel=0.1)


def test_an_image_is_counted_at_its_size_and_with_the_batch_that_it_needs(large, tmp_path):
    def needs(design, width=32, **options):
        keys = {"clip.projector_type": design, "clip.vision.embedding_length": 1024}
        keys |= {"clip.vision.patch_size": 16, "clip.vision.image_size": 768}
        projector = read_header(builders.projector(tmp_path / "p.gguf", keys, width=width))
        return fit.assess(large, projector, LoadOptions(8192, **options), FreeMemory(64 * GB))[0]

    causal = needs("qwen3vl_merger")
    assert needs("qwen3vl_merger", image_detail="full").projector > causal.projector + 0.3 * GB
    assert needs("gemma3").compute == needs("gemma4v").compute > causal.compute + GB
    assert needs("gemma4v", width=1536).compute == causal.compute


def test_the_verdict_counts_ram_and_vram():
    verdicts = [fit.verdict(size * GB, FreeMemory(6 * GB, 4 * GB)) for size in (8, 9, 11)]
    assert verdicts == ["fits", "tight", "too big"]


@pytest.mark.parametrize(
    ("memory", "context"),
    [
        (FreeMemory(500 * GB), 32768),
        (FreeMemory(10 * GB), 16384),
        (FreeMemory(8 * GB), 8192),
        (FreeMemory(GB), 4096),
        (FreeMemory(64 * GB, 9 * GB), 16384),
        (FreeMemory(64 * GB, 2 * GB), 32768),
    ],
)
def test_the_default_context_follows_free_memory(large, memory, context):
    assert fit.default_context(large, None, OPTIONS, memory) == context


def test_the_default_context_yields_to_the_model_and_the_user(text_model):
    assert fit.default_context(text_model.header, None, OPTIONS, FreeMemory(64 * GB)) == 8192
    assert fit.default_context(text_model.header, None, LoadOptions(99), FreeMemory(1)) == 99


def test_vram_is_not_counted_for_a_model_kept_off_the_gpu(large):
    memory = FreeMemory(2 * GB, 24 * GB)
    assert fit.assess(large, None, OPTIONS, memory)[1] == "fits"
    assert fit.assess(large, None, LoadOptions(gpu_layers=0), memory)[1] == "too big"


@given(st.integers(0, 12 * GB), st.integers(0, 12 * GB), st.integers(1, 65536))
def test_gpu_layers_grow_with_vram_and_never_exceed_it(large, vram, more, ctx):
    fewer, layers = (
        fit.plan_offload(large, None, OPTIONS, ctx, FreeMemory(GB, size)).layers
        for size in (vram, vram + more)
    )
    assert 0 <= fewer <= layers <= 33
    assert fewer * large.layer_sizes[0] <= vram
    assert fit.plan_offload(large, None, OPTIONS, ctx, FreeMemory(GB, 24 * GB)).layers == 33


@pytest.mark.parametrize(
    ("memory", "part"),
    [
        (FreeMemory(8 * GB, 16 * GB), "9B"),
        (FreeMemory(64 * GB), "4B"),
        (FreeMemory(4 * GB), "Qwen3.5-2B"),
        (FreeMemory(1), "256M"),
    ],
)
def test_the_best_starter_suits_the_machine(memory, part):
    assert part in best_starter(memory).reference


def test_every_starter_is_a_reference():
    assert all(is_repo_reference(starter.reference) for starter in STARTERS)


def test_parallel_is_chosen_from_memory_and_counted_in_the_fit(large):
    recurrent = {"attention.head_count_kv": 0, "attention.head_count": 0}
    recurrent |= {"ssm.inner_size": 4096, "ssm.state_size": 1024}  # 0.5 GB for each reply
    metadata = large.metadata | {f"{large.architecture}.{k}": v for k, v in recurrent.items()}
    hybrid = replace(large, metadata=metadata)

    def chosen(header, gigabytes, parallel=0):
        options = LoadOptions(parallel=parallel)
        return fit.resolve_options(header, None, options, FreeMemory(gigabytes * GB)).parallel

    assert [chosen(hybrid, gigabytes) for gigabytes in (7, 10, 20, 64)] == [1, 2, 4, 8]
    assert (chosen(large, 7), chosen(hybrid, 7, parallel=5)) == (8, 5)
    assert fit.assess(hybrid, None, LoadOptions(parallel=8), FreeMemory(7 * GB))[1] == "too big"


@pytest.mark.parametrize(
    ("memory", "fits"),
    [
        (FreeMemory(40 * GB), True),
        (FreeMemory(11 * GB), False),  # of which 5 GB are the other's mapped weights
        (FreeMemory(40 * GB, 16 * GB), True),
        (FreeMemory(40 * GB, 3 * GB), False),  # it would spill onto the CPU
    ],
)
def test_a_second_model_stays_only_if_it_runs_as_well_as_alone(large, memory, fits):
    options = LoadOptions(ctx=8192)
    other = fit.assess(large, None, options, memory)[0]
    assert fit.assess_beside(large, None, options, [(options, other)], memory)[1] is fits
