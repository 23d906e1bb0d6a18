import random

import pytest

from tests.fuzzing import TARGETS

FOUND = {"thinking": [480], "imports": [253]}
"""The seeds at which a long run has found a fault."""


@pytest.mark.parametrize("name", TARGETS)
def test_mangled_input_is_read_or_refused(name, tmp_path):
    for seed in [*range(25), *FOUND.get(name, ())]:
        TARGETS[name](random.Random(seed), tmp_path)
