"""What goes on a GPU that cannot hold a whole model."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.loading import LoadOptions
from termchat.models.gguf.header import read_header
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from termchat.models.memory.offload import Offload, attempts, largest_offload
from tests.models import builders

GB = 10**9
EXPERTS = dict.fromkeys(range(8), 90)
ALL = tuple(EXPERTS)


@pytest.mark.parametrize(
    ("room", "placement"),
    [
        (850, Offload(9)),
        (849, Offload(9, (0,))),
        (490, Offload(9, (0, 2, 4, 6))),
        (130, Offload(9, ALL)),
        (129, Offload(8, ALL)),
        (49, Offload()),
        (-5, Offload()),
    ],
)
def test_experts_leave_the_gpu_before_layers_do(room, placement):
    assert largest_offload(room, 50, [100] * 8, EXPERTS) == placement


@given(st.integers(0, 3000), st.lists(st.tuples(st.integers(1, 50), st.integers(0, 200))))
def test_what_is_placed_fits_and_attention_stays_if_it_can(room, parts):
    experts = {layer: size for layer, (_, size) in enumerate(parts) if size}
    placed = largest_offload(room, 40, list(map(sum, parts)), experts)
    sizes = [rest + size * (at not in placed.cpu_experts) for at, (rest, size) in enumerate(parts)]
    assert sum([40, *reversed(sizes)][: placed.layers]) <= room
    assert (placed.layers > len(parts)) == (40 + sum(rest for rest, _ in parts) <= room)


def test_a_failed_load_is_tried_with_less_and_at_last_with_no_gpu():
    first = Offload(9, (0, 2, 4, 6), ("CUDA0",))
    tried = list(attempts(first, EXPERTS))
    counts = [(each.layers, len(each.cpu_experts)) for each in tried]
    assert counts == [(9, 4), (9, 5), (9, 6), (9, 7), (9, 8), (6, 8), (4, 8), (2, 8), (0, 0)]
    assert (tried[0], tried[-2].gpus, tried[-1].gpus) == (first, ("CUDA0",), ())
    assert [each.layers for each in attempts(Offload(33), {})] == [33, 24, 16, 8, 0]
    assert list(attempts(Offload(0, gpus=("CUDA0",)), EXPERTS)) == [Offload()]


@pytest.fixture
def mixture(tmp_path):
    """17 GB of weights, of which 16 are experts."""
    header = read_header(builders.model(tmp_path / "m.gguf", {"*.block_count": 40}))
    layers, experts = (425 * 10**6,) * 40, dict.fromkeys(range(40), 400 * 10**6)
    return replace(header, size=17 * GB, layer_sizes=layers, expert_sizes=experts)


def test_each_further_card_costs_its_own_buffers(mixture):
    one, three = (
        fit.plan_offload(mixture, None, LoadOptions(), 4096, FreeMemory(GB, 9 * GB, cards=cards))
        for cards in (1, 3)
    )
    assert one.layers == three.layers == 41
    assert 0 < len(one.cpu_experts) <= len(three.cpu_experts) - 2


def test_a_large_vocabulary_costs_a_gpu_64_rows_of_logits(mixture):
    def buffers(words):
        header, options = replace(mixture, vocabulary=words), LoadOptions(ctx=4096)
        return fit.assess(header, None, options, FreeMemory(GB, 80 * GB))[0].compute

    tokenizer = 100_000 * 450
    assert buffers(300_000) - buffers(200_000) == 64 * 100_000 * 4 + tokenizer
