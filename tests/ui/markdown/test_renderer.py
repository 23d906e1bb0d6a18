import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from termchat.core.text import printable
from termchat.ui.markdown import layout, renderer, table
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column

LINE_STARTS = ["", "", "", " ", "  ", "   ", "    ", "\t", "- ", "* ", "1. ", "7) ", "> ", "# "]
LINE_BODIES = [
    *["", "", "", "word", "some longer words that have to wrap", "**bold", "*a* `b` ~~c~~"],
    *["```", "```", "````", "```python", "~~~", "~~~c", "``", 'x = """', "/* y", "z */", "if a:"],
    *["a | b", "| a | b |", "-|-", "|:-|-:|", "---", "===", "-", "1", "[a](http://b.c)", "[a]: b"],
    *["日本語のテキスト", "👩‍👩‍👧 ❤️", "<b>", "&#x202e;", "\x1b[31m", "\\", "\u00a0"],
    *["$$", "$$", "\\[", "\\]", "so $$", "x^2 $$", "$$\\frac{a}{b}$$", "$x_1$", "=", "+ 3t", "$5"],
    *["\\begin{align}", "a &= b \\\\", "\\end{align}", "[ ] do", "[x]", ">>> x", "2**3", "__a__"],
    *["| a | b |\n|---|---|", "| c<br>d | **e** |", "| `f|g` | h | i |", "| a rather long cell |"],
]
lines = st.tuples(
    st.lists(st.sampled_from(LINE_STARTS), max_size=2).map("".join),
    st.sampled_from(LINE_BODIES),
    st.sampled_from(["\n", "\n", "\n", "\n\n", "\r\n", " "]),
).map("".join)
documents = st.lists(lines, max_size=14).map("".join)


def drawn(rows):
    return ["".join(span.text for span in (*row.lead, *row.spans)).rstrip() for row in rows]


def whole(text, width=30):
    return Renderer(Column(width)).render(text)


@settings(max_examples=300)
@given(documents, st.lists(st.integers(1, 12), min_size=1, max_size=5))
@example("``` a | b\n-|-", [1])
@example("- a\n- b | c\n-|-\nd\ne", [1])
@example("so $$\ng\n=\nt^2\n- 3t\n- 4\n+ 5\n$$\nend", [1])
@example("1. a\n1. b\n\n1. c\n1. d\n\ne\n\n5. f", [1])
def test_any_split_renders_as_the_whole_does(text, steps):
    growing = Renderer(Column(30))
    end = count = 0
    while end < len(text):
        end += steps[count % len(steps)]
        count += 1
        assert growing.render(text[:end]) == whole(text[:end])


@given(documents | st.text(), st.integers(2, 40))
def test_rows_are_printable_and_fit(text, width):
    for line in drawn(whole(text, width)):
        assert printable(line) == line
        assert "\n" not in line and "\t" not in line
        assert cell_len(line) <= width


# A word of its own for each place, which no rule may drop, split from its marks or reorder.
WORDS = [
    "W",
    "W",
    "*W*",
    "**W**",
    "`W`",
    "$W$",
    "\\(W\\)",
    "$\\text{W}^2$",
    "$\\nosuch{W}$",
    "[W](W)",
]
WORDS += ['[W](http://W "W")', "![W](W)", "<W>", "<W:W>", "W|W", "| W |", "\\W", "_W_", "W<br>W"]
MARKS = ["|", "$", "$$", "\\[", "\\]", "*", "**", "`", "```", "|-|-|", "---", "=", "[ ]", "\\"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS + MARKS + LINE_STARTS + ["\n"] * 9 + ["\n|-|-|\n"] * 2)))
def test_no_word_of_the_source_is_lost(parts):
    pieces = "".join(part if part in LINE_STARTS or "\n" in part else f"{part} " for part in parts)
    first, *rest = pieces.split("W")
    words = [f"{number}w{number}" for number in range(100, 100 + len(rest))]
    text = first + "".join(map(str.__add__, words, rest))
    shown = "\n".join(drawn(whole(text, 2000)))
    assert [word for word in words if word not in shown] == []


@pytest.mark.parametrize(
    "cell", ["word", "**bold**", "$\\alpha^2$", "some words that have to wrap"]
)
def test_a_streaming_table_does_not_lay_out_its_earlier_lines_again(cell, monkeypatch):
    wrapped = []
    wrap = table.wrap
    monkeypatch.setattr(table, "wrap", lambda *cell: wrapped.append(cell) or wrap(*cell))

    def cost(lines):
        wrapped.clear()
        text = "| a | b |\n|-|-|\n" + "".join(f"| {n % 10} | {cell} |\n" for n in range(lines))
        growing = Renderer(Column(30))
        for end in range(0, len(text), 3):
            growing.render(text[:end])
        return len(wrapped)

    assert cost(100) < 11 * cost(10)


def test_a_text_that_was_rewritten_is_rendered_afresh():
    growing = Renderer(Column(30))
    growing.render("one\n\ntwo\n\nthree")
    assert drawn(growing.render("four")) == ["four"]


@pytest.mark.parametrize(
    "text",
    [
        "A paragraph of text.\n\n" * 200,
        "1. An item\n" * 200,
        "- An item\n  - within\n\n" * 200,
        "- `a | b`\n" * 200,
        "```python\n" + "x = 1\n\n" * 200,
        "1. Do this:\n   ```python\n" + "   x = 1\n\n" * 200,
        "$$\nx^2\n$$\n" * 100,
        "| a | b |\n|-|-|\n" + "| one | two |\n" * 100,
        "a | b\n-|-\n" + "one | two\n" * 100,
        "> - | a | b |\n>   |-|-|\n" + ">   | one | two |\n" * 100,
    ],
    ids=[
        *["paragraphs", "numbers", "bullets", "bars", "fence", "fence in a list", "formulas"],
        *["table", "open table", "table in a quote"],
    ],
)
def test_streaming_parses_only_the_tail(text, monkeypatch):
    parsed = []
    parse = layout.parse
    monkeypatch.setattr(layout, "parse", lambda source: parsed.append(source) or parse(source))
    growing = Renderer(Column(30))
    for end in range(0, len(text), 7):
        growing.render(text[:end])
    assert max(map(len, parsed)) < 100
    assert growing.render(text) == whole(text)


@pytest.mark.parametrize(
    "text",
    [
        ">" * 5000 + " needle",
        "- " * 5000 + "needle",
        "".join(" " * 2 * depth + "- x\n" for depth in range(200)) + " " * 400 + "- needle",
        "[" * 20_000 + " needle",
        "![" * 5000 + " needle " + "](a)" * 5000,
        "*a **b " * 5000 + " needle " + " b** a*" * 5000,
        "|a" * 3000 + "\n" + "|-" * 3000 + "\n|needle\n",
    ],
    ids=["quotes", "bullets", "indents", "brackets", "images", "emphasis", "columns"],
)
def test_deep_nesting_loses_no_text(text):
    shown = "".join(row.text for row in whole(text + "\n\nafter", 80))
    assert "needle" in shown
    assert shown.endswith("after")


@pytest.mark.parametrize(
    "rest",
    [
        "x" * renderer.MAX_MARKDOWN_CHARACTERS,
        "- x\n" * renderer.MAX_MARKDOWN_LINES,
        "|a" * 250 + "\n" + "|-" * 250 + "\n" + "x\n" * 250,
    ],
    ids=["characters", "lines", "cells"],
)
def test_huge_markdown_is_shown_as_typed(rest):
    assert whole("**bold**\n\n" + rest)[0].text == "**bold**"
