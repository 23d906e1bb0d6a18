import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.ui.markdown.plain import MAX_LINES, PlainRenderer
from termchat.ui.markdown.rows import Column


def whole(text, width=10):
    return PlainRenderer(Column(width)).render(text)


def test_markdown_and_controls_are_shown_as_typed():
    rows = whole("**a** [b]\r\n\tc\x1b[31m", 20)
    assert [row.text for row in rows] == ["**a** [b]", "    c␛[31m"]


@given(st.lists(st.text("ab \n\r\t語", max_size=15)))
def test_any_split_renders_as_the_whole_does(chunks):
    growing, text = PlainRenderer(Column(10)), ""
    for chunk in chunks:
        text += chunk
        assert growing.render(text) == whole(text)


@pytest.mark.parametrize("text", ["word " * 400_000, "\n" * 100_000], ids=["long", "tall"])
def test_text_past_the_limit_says_that_it_is_cut(text):
    rows = whole(text, 80)
    assert len(rows) <= MAX_LINES + 1
    assert "too long to show" in rows[-1].lead[0].text
