import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.engine.scheduling.batching import BatchCosts, Draft, draft_lengths, split, usual_cost

MACHINES = {
    "pairs cost more than two singles": {1: 1, 2: 2.5, 3: 3.7, 4: 3.3, 8: 3.7},
    "a GPU": {1: 1, 2: 1.02, 3: 1.04, 4: 1.05, 8: 1.1},
}


def learn(truth, count, steps=300):
    """Decode `count` replies on a noisy machine that slows to half its speed meanwhile."""
    costs, noise, chosen = BatchCosts(), random.Random(1), []
    for step in range(-10, steps):
        chosen.append(split(1 if step < 0 else count, costs.cost))
        for size in chosen[-1]:
            hiccup = 5 if noise.random() < 0.02 else 1
            pace = 0.02 * (1 + step / steps) * noise.uniform(0.95, 1.05) * hiccup
            costs.record(size, pace * truth.get(size, 4.5))
    return chosen


@pytest.mark.parametrize(
    ("machine", "count", "best"),
    [
        ("pairs cost more than two singles", 2, [1, 1]),
        ("pairs cost more than two singles", 3, [1, 1, 1]),
        ("pairs cost more than two singles", 8, [8]),
        ("a GPU", 2, [2]),
        ("a GPU", 3, [3]),
    ],
)
def test_the_cheapest_shape_is_learnt_within_a_few_steps(machine, count, best):
    assert learn(MACHINES[machine], count)[20:].count(best) > 280


@given(st.lists(st.floats(1, 9), min_size=9, max_size=9), st.integers(1, 8))
def test_a_split_covers_every_reply_and_beats_both_extremes(costs, count):
    sizes = split(count, costs.__getitem__)
    assert sum(sizes) == count
    assert sum(costs[size] for size in sizes) <= min(costs[count], count * costs[1]) + 1e-9


def draft(rate, length=15):
    return Draft(range(length), [rate**n for n in range(1, length + 1)])


def test_a_draft_is_as_long_as_its_chances_and_the_machine_make_worthwhile():
    lengths = [draft_lengths([draft(rate)], 63, usual_cost)[0] for rate in (0.4, 0.85, 0.99)]
    assert lengths[0] == 0 < lengths[1] < lengths[2] == 15
    assert draft_lengths([draft(0.4)], 63, lambda size: 1 + size / 100)[0] > 0
    assert draft_lengths([draft(0.99), draft(0.01)], 6, usual_cost) == [6, 0]
