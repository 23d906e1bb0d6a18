import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.distribution import reshape, tail_free_count
from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.sampling import PRESETS, SAMPLING, Sampling

ROWS = [*SAMPLING.values(), *LOADING.values()]
anything = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.text())


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_a_row_accepts_its_own_values(row):
    for value in filter(lambda v: v is not None, (row.default, row.neutral, *(row.slider or ()))):
        assert row.parse(value) == value
    if not isinstance(row.default, tuple):
        assert row.parse(row.show(row.default)) == row.default


@given(st.sampled_from(ROWS), anything)
def test_any_value_gives_the_rows_type_or_an_error_that_names_it(row, raw):
    try:
        value = row.parse(raw)
    except TermchatError as error:
        assert error.message.startswith(f"{row.name} must be")
    else:
        assert type(value) is type(row.default) and row.parse(value) == value


def test_spellings_that_people_use():
    raw = {"Top-P": "0.5", "TEMPERATURE": 1, "top k": 7.0, "ignore_eos": "Yes", "stop": "END"}
    expected = {"top_p": 0.5, "temperature": 1.0, "top_k": 7, "ignore_eos": True, "stop": ("END",)}
    assert SAMPLING.parse(raw) == expected


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ({"temprature": 1}, "Did you mean temperature"),
        ({"top_p": 1.5}, "from 0 to 1, not 1.5"),
        ({"top_k": 2.5}, "whole number"),
        ({"temperature": "nan"}, "a number"),
        ({"top_p": 1, "top-p": 0.5}, "twice"),
    ],
)
def test_unclear_values_are_named(raw, message):
    with pytest.raises(TermchatError, match=message):
        SAMPLING.parse(raw)


def test_presets_are_valid():
    assert all(SAMPLING.parse(values) == values for values in PRESETS.values())


def test_greedy_and_mirostat_override_the_cut_offs():
    assert "top_p" not in Sampling().overridden()
    assert {"top_p", "mirostat"} <= Sampling(temperature=0).overridden()
    assert (
        "top_p" in Sampling(mirostat=2).overridden() and "mirostat_tau" in Sampling().overridden()
    )


def test_tail_free_cuts_where_the_curve_flattens():
    assert tail_free_count([0.5, 0.3, 0.05, 0.05, 0.05, 0.05], 0.9) == 2
    assert tail_free_count([0.25] * 4, 0.5) == 4


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=20), st.data())
def test_reshaping_gives_a_distribution(weights, data):
    rows = [row for row in SAMPLING.values() if row.numeric]
    values = {r.name: r.parse(data.draw(st.sampled_from([r.default, *r.limits]))) for r in rows}
    chances = reshape(sorted(weights, reverse=True), Sampling(**values))
    assert sum(chances) == pytest.approx(1) and min(chances) >= 0
