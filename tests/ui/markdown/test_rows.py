from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from termchat.ui.markdown.rows import Column, Span, shorten, wrap

FAMILY = "👩\u200d👩\u200d👧"
texts = st.lists(st.sampled_from(["a", "bcd", " ", "\n", "語", "e\u0301", FAMILY, "❤️"])).map(
    "".join
)


@given(st.lists(texts, max_size=4), st.integers(2, 20), st.booleans())
def test_wrapping_fits_the_width_and_can_be_undone(parts, width, words):
    rows = wrap([Span(part) for part in parts], Column(width), words=words)
    assert all(cell_len(row.text) <= width for row in rows)
    unwrapped = "".join(("\n" if row.joint is None else row.joint) + row.text for row in rows)
    expected = "\n" + "".join(parts)
    assert [line.rstrip() for line in unwrapped.split("\n")] == [
        line.rstrip() for line in expected.split("\n")
    ]


def test_rows_break_between_words_and_keep_their_styles():
    rows = wrap([Span("one "), Span("two three", "bold")], Column(8))
    assert [row.spans for row in rows] == [
        (Span("one "), Span("two", "bold")),
        (Span("three", "bold"),),
    ]


def test_an_emoji_is_never_split():
    assert [row.text for row in wrap([Span(FAMILY * 3)], Column(5))] == [FAMILY * 2, FAMILY]


def test_wide_script_fills_the_row_despite_an_earlier_space():
    assert wrap([Span("a 日本語のテキスト")], Column(10))[0].text == "a 日本語の"


@given(texts.map(lambda text: text.replace("\n", "")), st.integers(-1, 12))
def test_shortened_text_fits(text, width):
    assert cell_len(shorten(text, width)) <= max(width, 0)
