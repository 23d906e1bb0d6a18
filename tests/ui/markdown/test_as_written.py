import pytest

from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column


def drawn(text, width=70):
    rows = Renderer(Column(width)).render(text)
    return ["".join(span.text for span in (*row.lead, *row.spans)).rstrip() for row in rows]


def styled(text, style):
    spans = [span for row in Renderer(Column(70)).render(text) for span in row.spans]
    return "".join(span.text for span in spans if style in span.style.split())


@pytest.mark.parametrize(
    "text",
    r"""
    3*4*5 = 60 and 2**8 - 4**2
    width*height*depth, (a+b)*(c+d)*(e+f), 2*-3*4
    x**2 + y**2, base**exp + base**n, 10**-3 * 10**-2
    |a|*|b|*|c| and z^* w^*
    f(*args, **kwargs) returns x**n, or a*b
    SELECT COUNT(*), MAX(*) FROM t
    *.py, *.txt and src/*
    **/node_modules/** and src/**/*.js and lib/**/*.ts
    match ^.*foo.*$ or "*" and "*"
    /* a comment */ then *p and char* q
    */5 * * * * and */10
    * * * * * backup.sh
    card ****1234 and ****5678
    lib/__init__.py, __main__.py and __pycache__/
    if __name__ == "__main__": obj.__dict__, __slots__
    _my_var and class_, snake_case_name, ____ and ____
    D:\work\.git\_old\*.txt and C:\$Recycle.Bin
    \\server\share and .\_build and %HOME%\#x
    the pattern \d+\.\d+\*, \. and \(group\) and \[1\]
    handlers[0](event) and vector<std::string>
    >>> print(1)
    >= 5 is enough
    $5 or $10, $5-$10, $5/$6, and $3 + $4 = $7
    from US$5 to 6$, 5 $ or 10 $ each, $5 or 10$
    it costs $20,000 and saves $1.5 million
    $HOME/$USER, ${a}${b}, $PATH:$HOME and $A$1:$B$2
    $total=$price; echo $a.$b
    rated $$ to $$$, or $$ and $$
    价格$5，另一个$10
    a <br> in prose
    write &lt;b&gt; for <b>, &amp; for & and &#169; in ?a=1&copy;
    use $ and $ signs, or $_GET and $_POST
    "C:\My Docs\_old" and s/\([^a]*\)/\(.*\)/
    ¯\_(ツ)_/¯
    """.strip().splitlines(),
)
def test_marks_that_are_not_markup_show_as_written(text):
    assert drawn(text.strip()) == [text.strip()]


@pytest.mark.parametrize(
    "text",
    ["make \\\n  all", "a\n=\nb", "Price: $$\nRating: good\nPrice: $$", "3. c\n2. b\n1984) a"],
)
def test_lines_that_are_not_markup_show_as_written(text):
    assert [line for line in drawn(text) if line] == text.split("\n")


@pytest.mark.parametrize("answer", ["42.", "007)", "+", "-", "*", ">", "#", "###"])
@pytest.mark.parametrize("after", ["", " ", "\nThat is all", "\n\nThat is all"])
def test_a_marker_with_nothing_to_mark_is_plain_text(answer, after):
    first = Renderer(Column(70)).render(answer + after)[0]
    (word,) = Renderer(Column(70)).render("word")[0].spans
    assert [(span.text, span.style) for span in (*first.lead, *first.spans)] == [
        (answer, word.style)
    ]


@pytest.mark.parametrize(
    ("text", "usual"), [("1.\n   one", "1. one"), ("-\n  one", "- one"), (">\n> one", "> one")]
)
def test_a_marker_still_marks_the_line_below_it(text, usual):
    assert drawn(text) == drawn(usual)


@pytest.mark.parametrize(
    ("text", "style", "marked", "shown"),
    [
        ("an *easy* one", "italic", "easy", "an easy one"),
        ("(_so it is_).", "italic", "so it is", "(so it is)."),
        ("***both***, then", "bold", "both", "both, then"),
        ("__two words__", "bold", "two words", "two words"),
        ("**Note:**text", "bold", "Note:", "Note:text"),
        ("**A**pplication e**X**tra", "bold", "AX", "Application eXtra"),
        ("un**believ**able", "bold", "believ", "unbelievable"),
        ("**yes**/**no**", "bold", "yesno", "yes/no"),
        ("是**重要：**的", "bold", "重要：", "是重要：的"),
        ("**6*7*8** is **2**3 + 1**", "bold", "6*7*82**3 + 1", "6*7*8 is 2**3 + 1"),
        ("**.env** and **src/**", "bold", ".envsrc/", ".env and src/"),
        ("**$5** and **$10**", "bold", "$5$10", "$5 and $10"),
        ("**__init__.py**", "bold", "__init__.py", "__init__.py"),
        ("*a **b** c*", "italic", "a b c", "a b c"),
        ("**$x^2$**", "bold", "x²", "x²"),
        (r"\*not\* my\_var \$5", "italic", "", "*not* my_var $5"),
    ],
)
def test_emphasis_still_works(text, style, marked, shown):
    assert (styled(text, style), drawn(text)) == (marked, [shown])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"\(a + b\), $c$ and $ d - e $", "a + b, c and d - e"),
        (r"the $n$th, H$_2$O and m$^2$", "the nth, H₂O and m²"),
        (r"$5 for $x_1 * y_1 * z$", "$5 for x₁ * y₁ * z"),
        (r"so $$x=1$$ or \[y=2\] holds", "so x = 1 or y = 2 holds"),
        (r"The answer is \boxed{42}.", "The answer is ⟦42⟧."),
        (r"$\$5$ and $ABC$ and $2x$", "$5 and ABC and 2x"),
        (r"\( time \), $P(heads)$ and \( $15 \)", "time, P(heads) and $15"),
        (r"`$x^2$`", "$x^2$"),
        (r"# On $\pi$", "On π"),
    ],
)
def test_formulas_are_found_in_text(text, shown):
    assert drawn(text) == [shown]


@pytest.mark.parametrize(
    "text",
    [
        "$$\ng(t)\n=\nt^2\n- 3t\n+ 5\n$$",
        "\\[\n\ng(t) = t^2\n\n- 3t + 5\n\n\\]",
        "$$g(t) = t^2\n- 3t + 5$$",
        "\\begin{equation}\ng(t) = t^2\n- 3t + 5\n\\end{equation}",
        "So: $$\ng(t) = t^2\n- 3t + 5\n$$",
        "1. So:\n   \\[\ng(t) = t^2\n- 3t + 5\n   \\]",
        "> $$\n> g(t) = t^2\n> - 3t + 5\n> $$",
    ],
)
def test_no_line_of_a_displayed_formula_is_read_as_markdown(text):
    assert drawn(text)[-1].endswith("  g(t) = t² - 3t + 5")


def test_a_tall_formula_leaves_its_sentence_and_takes_its_full_stop():
    lines = ["We get", "", "  a", "  ─ .", "  b", "", "Then"]
    assert drawn("We get $$\\frac{a}{b}$$.\nThen") == lines


@pytest.mark.parametrize(
    "text",
    [r"$\nosuch{a}_1 * b_2 * \{c\}$", "$$\n\\frac{a}\n- b_1 \\\\ }\n$$", "\\[\na_1\n=\n- \\frac{b"],
    ids=["unknown", "malformed", "unfinished"],
)
def test_what_cannot_be_typeset_shows_as_its_exact_source(text):
    assert drawn(text) == text.split("\n")


def test_a_formula_in_a_list_has_room_around_it():
    assert drawn("- a\n  \\[ x^2 \\]\n- b") == ["• a", "", "    x²", "", "• b"]


def test_a_formula_that_is_never_closed_does_not_swallow_the_reply():
    assert drawn("$$\nx = 1\n\nSome **more** words")[-1] == "Some more words"


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ("| P(A|B) is high | b |", ["P(A|B) is high", "b"]),
        ("| `ls | wc` | b |", ["ls | wc", "b"]),
        ("| `a \\| b` | c \\| d |", ["a | b", "c | d"]),
        ("| $|x|$ | $\\|v\\|$ |", ["|x|", "‖v‖"]),
        ("| int|str | b |", ["int|str", "b"]),
        ("| a | b | c |", ["a", "b | c"]),
        ("| `<br>` | b |", ["<br>", "b"]),
    ],
)
def test_a_stray_bar_stays_in_its_cell(line, cells):
    last = drawn(f"| x | y |\n|---|---|\n{line}")[-1]
    assert [cell.strip() for cell in last.split("   ") if cell] == cells


def test_a_break_in_a_cell_starts_a_line():
    assert drawn("| x | y |\n|-|-|\n| a | b<br>c<BR /> d |")[2:] == ["a   b", "    c", "    d"]


def test_a_table_with_a_miscounted_delimiter_row_is_still_a_table():
    assert drawn("| x | y | P(a|b) |\n|-|-|\n| 1 | 2 | 3 |")[::2] == ["x   y   P(a|b)", "1   2   3"]


def test_text_straight_after_a_table_is_not_one_of_its_rows():
    assert drawn("| x | y |\n|-|-|\n| 1 | 2 |\nA note")[2:] == ["1   2", "", "A note"]


def test_tasks_have_boxes_and_a_plus_stays_a_plus():
    lines = drawn("- [ ] one two three\n- [x] b\n\n1. [X] c\n\n+ 5", 12)
    assert lines == ["☐ one two", "  three", "☑ b", "", "1. ☑ c", "", "+ 5"]


def test_a_wrapped_code_line_is_marked():
    assert drawn("```\n0123456789abc\nd\n```", 13)[1:4] == ["  0123456789", "↪ abc", "  d"]
