import math
import re
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from termchat.ui.maths.boxes import MAX_AREA
from termchat.ui.maths.typesetting import MAX_LENGTH, display_maths, inline_maths

INLINE = r"""
    \alpha+\beta\le\Omega                 α + β ≤ Ω
    3\times-2=-6                          3 × -2 = -6
    x_1^2+x_{i+1}                         x₁² + xᵢ₊₁
    2^10 x^-1 e^(n+1)                     2¹⁰ x⁻¹ eⁿ⁺¹
    e^{i\pi}+e^{x^2}                      e^(iπ) + e^(x²)
    x_bc+x_{bc}                           x_b c + x_(bc)
    {x^2}^3+{a+b}^2                       (x²)³ + (a + b)²
    90^\circ, f'(x), A^\top               90°, f′(x), Aᵀ
    \frac{a+b}{2c}                        (a + b)/(2c)
    \frac12x+\frac{dy}{dx}                (1/2)x + dy/dx
    2\frac{1}{3}                          2 1/3
    a\div\frac{b}{c}                      a ÷ (b/c)
    \frac{\text{net gain}}{\text{cost}}   (net gain)/cost
    \sqrt2+\sqrt{x+1}+\sqrt[3]{8}         √2 + √(x + 1) + ∛8
    \sqrt{2}x+2\sqrt[n]{x}                (√2)x + 2(ⁿ√x)
    \frac{\sqrt\pi}{2}                    (√π)/2
    \sum_{i=1}^n i                        ∑ᵢ₌₁ⁿ i
    \lim_{x\to0}\frac{\sin x}{x}          lim_(x→0) ((sin x)/x)
    \log_2(x)+\sin\frac{\pi}{2}           log₂(x) + sin(π/2)
    \{1, 2\}\subset\mathbb{R}^n           {1, 2} ⊂ ℝⁿ
    \|v\|\cdot|-x|\cdot P(A|B)            ‖v‖ · |-x| · P(A|B)
    \left\langle a\right\rangle\in[0,1)   ⟨a⟩ ∈ [0,1)
    \hat{x}_1+\vec{AB}+\overline{a+b}     x̂₁ + vec(AB) + overline(a + b)
    9.8\,\text{m/s}^2                     9.8 m/s²
    1{,}000\% \not= \$5                   1,000% ≠ $5
    a\equiv b\pmod{n}                     a ≡ b (mod n)
    \binom{n}{k}={n\choose k}             C(n, k) = C(n, k)
    \boxed{\text{if $x>0$}}               ⟦if x > 0⟧
    \begin{bmatrix}1&2\\3&4\end{bmatrix}  [1, 2; 3, 4]
    \begin{cases}1&x>0\\0&x<0\end{cases}  {1, x > 0; 0, x < 0}
"""
DISPLAYED = {
    r"x=\frac{-b\pm\sqrt{b^2-4ac}}{2a}": """
                   ________
             -b ± √b² - 4ac
        x = ────────────────
                   2a""",
    r"\sum_{i=1}^n\left(\frac1i\right)^2": """
         n  ⎛1⎞²
         ∑  ⎜─⎟
        i=1 ⎝i⎠""",
    r"\left[\begin{array}{rr|r}1&20&3\\40&5&6\end{array}\right]": """
        ⎡  1  20 │ 3 ⎤
        ⎣ 40   5 │ 6 ⎦""",
    r"\begin{align*}f(x)&=(x+1)^2\\&=x^2+2x\\&+1\end{align*}": """
        f(x) = (x + 1)²
             = x² + 2x
             + 1""",
    r"|x|=\begin{cases}x&x\ge0\\-x&\text{else}\end{cases}": """
              ⎧ x   x ≥ 0
        |x| = ⎨
              ⎩ -x  else""",
    r"\boxed{-\frac{3}{4}}": """
        ┌─────┐
        │   3 │
        │ - ─ │
        │   4 │
        └─────┘""",
}


@pytest.mark.parametrize("line", INLINE.strip().splitlines())
def test_a_formula_is_written_on_one_line(line):
    source, shown = re.split(" {2,}", line.strip())
    assert inline_maths(source) == shown


@pytest.mark.parametrize("source", DISPLAYED)
def test_a_displayed_formula_is_drawn(source):
    assert "\n".join(display_maths(source, 60)) == dedent(DISPLAYED[source]).strip("\n")


def test_a_wide_formula_is_broken_before_a_sign_and_else_written_on_one_line():
    source = r"y=\frac{a+b+c}{2}+\frac{d+e+f}{3}"
    assert display_maths(source, 16)[1::4] == ("y = ─────────", "  + ─────────")
    assert display_maths(source, 8) == ("y = (a + b + c)/2 + (d + e + f)/3",)


@pytest.mark.parametrize(
    "source",
    [
        *[r"\nosuch", r"\frac{1}", "{a", "a}", "x^", "x^2^3", r"\left(a", r"\text{\nosuch}"],
        *[r"\begin{matrix}a\end{cases}", r"\begin{tikzcd}a\end{tikzcd}", r"\sqrt[\pi]{x}"],
        *["{" * 1000 + "}" * 1000, "(" * 1000, r"\sqrt" * 500 + "2", r"a\over " * 500],
        *["a&" * 500 + r"\\" * 500, "x" * (MAX_LENGTH + 1)],
    ],
    ids=lambda source: source[:20],
)
def test_what_is_unknown_malformed_or_too_large_is_refused(source):
    assert inline_maths(source) is None


def compounds(parts):
    """Pairs of LaTeX and its value."""

    def of(template, value):
        return st.tuples(parts, parts).map(
            lambda pair: (template % (pair[0][0], pair[1][0]), value(pair[0][1], pair[1][1]))
        )

    def factor(part):
        return (f"({part[0]})" if "+" in part[0] else f"{{{part[0]}}}"), part[1]

    factors = st.tuples(parts.map(factor), parts.map(factor))
    return st.one_of(
        of("%s+%s", lambda a, b: a + b),
        of(r"\frac{%s}{%s}", lambda a, b: a / b),
        of(r"x^{\frac{%s}{%s+9}}", lambda a, b: VALUES["x"] ** min(a / (b + 9), 500)),
        parts.map(lambda a: (rf"\sqrt{{{a[0]}}}", math.sqrt(a[1]))),
        parts.map(lambda a: (rf"\left({a[0]}\right)^2", a[1] ** 2)),
        factors.map(lambda pair: (pair[0][0] + pair[1][0], pair[0][1] * pair[1][1])),
    )


VALUES = {"x": 1.1, "y": 0.7, "z": 1.9}


def value_of(text):
    """Reads it as a person does: factors side by side bind more tightly than a slash."""
    tokens = [*text.replace(" ", ""), ""][::-1]

    def chain(part, signs, combine):
        value = part()
        while tokens[-1] and tokens[-1] in signs:
            value = combine(value, part)
        return value

    def total():
        return chain(quotient, "+", lambda value, part: tokens.pop() and value + part())

    def quotient():
        return chain(product, "/", lambda value, part: tokens.pop() and value / part())

    def product():
        return chain(power, "xyz9(√", lambda value, part: value * part())

    def power():
        return chain(
            atom, "^²", lambda value, part: value ** (2 if tokens.pop() == "²" else part())
        )

    def atom():
        token = tokens.pop()
        if token == "(":
            value = total()
            assert tokens.pop() == ")"
            return value
        if token == "√":
            return math.sqrt(atom() if tokens[-1] == "(" else product())
        return VALUES.get(token) or int(token)

    value = total()
    assert tokens == [""]
    return value


@settings(max_examples=300)
@given(st.recursive(st.sampled_from(list(VALUES.items())), compounds, max_leaves=6))
def test_one_line_has_the_value_of_its_formula(formula):
    source, value = formula
    assert value_of(inline_maths(source)) == pytest.approx(value)


PIECES = r"""
    { } { } ^ _ & \\ ( ) [ ] | x 12 + - = , ' \frac \sqrt \left( \right) \left. \right| \sum \int
    \text{a} \mathbb \mathrm \hat \overline \boxed \underbrace \binom \overset
    \not \over \quad \hline \sin
    \begin{pmatrix} \end{pmatrix} \begin{cases} \end{cases} \begin{array}{c|c} \end{array} {} 語
""".split()  # noqa: SIM905


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, " "]), max_size=12).map(" ".join), st.integers(1, 60))
def test_any_source_is_typeset_within_bounds_or_refused(source, width):
    if line := inline_maths(source):
        lines = display_maths(source, width)
        assert "\n" not in line
        assert sum(map(cell_len, lines)) <= MAX_AREA
        for shown in line, "".join(lines):
            assert shown.count("語") == source.count("語")
