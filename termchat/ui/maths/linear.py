"""Writes a formula on one line, with brackets wherever its grouping would otherwise be lost."""

import re

from termchat.ui.maths.nodes import (
    NOTHING,
    Atom,
    Binomial,
    Bracketed,
    CannotTypesetError,
    Decorated,
    Fraction,
    Grid,
    Node,
    Nodes,
    Root,
    Scripts,
    Term,
    is_function,
    terms,
)
from termchat.ui.maths.symbols import ACCENTS, SUBSCRIPTS, SUPERSCRIPTS

_ONE_WORD = re.compile(r"[^\W_]+|[\d.,]+|.")
_RADICALS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_DIVISIONS = (Atom("/"), Atom("÷", "binary"))
_DIFFERENTIALS = (Atom("d"), Atom("∂"), Atom("Δ"))
_ON_EVERY_CHARACTER = {"overline": "\u0305", "underline": "\u0332", "cancel": "\u0336"}


def linear(nodes: Nodes, *, tight: bool = False) -> str:
    row = terms(nodes, tight=tight)
    parts = []
    for index, (gap, node, _) in enumerate(row):
        before = row[index - 1] if index else None
        after = row[index + 1] if index + 1 < len(row) else None
        text = _node_text(node, tight)
        if isinstance(node, Fraction) and _is_mixed_number(before, node, after):
            gap = " "
        elif _needs_brackets(before, row[index], after):
            gap, text = "" if before and is_function(before) else gap, f"({text})"
        if before and _ends_in_bare_script(before.node) and row[index].kind == "operand":
            gap = gap or " "
        parts += [gap, text]
    return "".join(parts)


def unicode_script(nodes: Nodes, *, above: bool) -> str | None:
    """Write a script in raised or lowered characters. Return None if Unicode lacks any of them."""
    table = SUPERSCRIPTS if above else SUBSCRIPTS
    if not _is_flat(nodes):
        return None
    text = linear(nodes, tight=True)
    return text.translate(table) if all(ord(character) in table for character in text) else None


def is_one_word(nodes: Nodes) -> bool:
    match nodes:
        case (Atom(text),):
            return bool(_ONE_WORD.fullmatch(text))
    return False


def _is_flat(nodes: Nodes) -> bool:
    return all(
        isinstance(node, Atom) or (isinstance(node, Bracketed) and _is_flat(node.body))
        for node in nodes
    )


def _node_text(node: Node, tight: bool) -> str:
    match node:
        case Atom(text):
            return text
        case Fraction(top, bottom):
            over, under = linear(top, tight=tight), linear(bottom, tight=tight)
            is_differential = len(bottom) == 2 and bottom[0] in _DIFFERENTIALS
            is_differential = is_differential and top[:1] != () and _base(top[0]) == bottom[0]
            over = over if _is_product(top) else f"({over})"
            return f"{over}/{under if _is_factor(bottom[is_differential:]) else f'({under})'}"
        case Binomial(top, bottom):
            return f"C({linear(top, tight=tight)}, {linear(bottom, tight=tight)})"
        case Root(index, body):
            text = linear(body, tight=tight)
            return _radical(index) + (text if is_one_word(body) else f"({text})")
        case Scripts(base, below, above):
            text = _node_text(base, tight)
            text = f"({text})" if isinstance(base, Fraction | Root) else text
            return text + _script(below, above=False) + _script(above, above=True)
        case Bracketed(left, (Grid() as grid,), right):
            return left + _grid(grid) + (right or "}" * (left == "{"))
        case Bracketed(left, body, right):
            text = linear(body, tight=tight)
            return f"{left}{text}{right}" if left or _is_factor(body) else f"({text}){right}"
        case Decorated(name, body):
            return _decorated(name, body, linear(body, tight=tight))
        case Grid(kind):
            return _grid(node) if kind == "aligned" else f"[{_grid(node)}]"


def _base(node: Node) -> Node:
    return node.base if isinstance(node, Scripts) else node


def _unicode_radical(index: Nodes) -> str | None:
    return _RADICALS.get(linear(index)) if _is_flat(index) else None


def _radical(index: Nodes) -> str:
    if sign := _unicode_radical(index):
        return sign
    if raised := unicode_script(index, above=True):
        return f"{raised}√"
    raise CannotTypesetError


def _script(nodes: Nodes, *, above: bool) -> str:
    small = unicode_script(nodes, above=above)
    if small is not None:
        return small
    text = linear(nodes, tight=True)
    return ("^" if above else "_") + (text if is_one_word(nodes) else f"({text})")


def _decorated(name: str, body: Nodes, text: str) -> str:
    if name == "boxed":
        return f"⟦{text}⟧"
    if name not in ACCENTS:  # \overbrace or \underbrace
        return f"({text})"
    if len(text) == 1 or (len(body) == 1 and isinstance(body[0], Scripts) and len(text) == 2):
        return text[0] + ACCENTS[name] + text[1:]
    if name in _ON_EVERY_CHARACTER and text.isalnum():
        return "".join(character + _ON_EVERY_CHARACTER[name] for character in text)
    return f"{'vec' if name == 'overrightarrow' else name.removeprefix('wide')}({text})"


def _grid(grid: Grid) -> str:
    if grid.kind == "aligned":
        return "; ".join(linear(join_cells(row)) for row in grid.rows)
    lines = []
    for row in grid.rows:
        line = ""
        for index, cell in enumerate(row):
            text = linear(cell)
            if grid.kind == "cases":
                text = text.removesuffix(",")
            elif any(term.kind == "punctuation" for term in terms(cell)):
                text = f"({text})"
            line += (" | " if index in grid.ruled_columns else ", ") * bool(index) + text
        lines.append(line)
    return "; ".join(lines)


def join_cells(cells: tuple[Nodes, ...]) -> Nodes:
    """Make one row of an aligned line's cells. Each pair of them is an equation or a remark."""
    nodes: list[Node] = []
    for index, cell in enumerate(cells):
        nodes += [Atom(" " if index % 2 else "   ", "space"), *cell] if cell else []
    return tuple(nodes)


def _is_factor(nodes: Nodes) -> bool:
    """Tell whether nodes can follow a slash without brackets."""
    match nodes:
        case (Scripts(base) as node,):
            return not _has_caret(node) and _is_factor((base,))
        case (Bracketed(left, _, right),):
            return bool(left and right)
        case (Root(index),):
            return bool(_unicode_radical(index))
        case (Binomial() | Decorated(),):
            return True
    return is_one_word(nodes)


def _is_product(nodes: Nodes) -> bool:
    """Tell whether nodes can precede a slash without brackets."""
    row = terms(nodes)
    if not row or (isinstance(last := row[-1].node, Root) and is_one_word(last.body)):
        return False
    return all(
        term.kind == "operand" and term.node not in _DIVISIONS and _is_factor((term.node,))
        for term in row
    )


def _has_caret(node: Scripts) -> bool:
    return unicode_script(node.above, above=True) is None


def _ends_in_bare_script(node: Node) -> bool:
    """Tell whether a node ends as `x_b` does, where a letter after it would seem to be lowered."""
    if not isinstance(node, Scripts):
        return False
    last = node.above or node.below
    return is_one_word(last) and unicode_script(last, above=bool(node.above)) is None


def _is_factor_beside(neighbour: Term | None, gap: str) -> bool:
    """Tell whether a neighbour is a factor, rather than a sign, a word or past a wide space."""
    if neighbour is None or len(gap) > 1 or neighbour.node in (NOTHING, Atom(".")):
        return False
    node = neighbour.node
    if gap and neighbour.kind == "operand" and isinstance(node, Atom):
        return not (len(node.text) > 1 and node.text[0].isalpha())
    return neighbour.kind in ("operand", "operator")


def _needs_brackets(before: Term | None, term: Term, after: Term | None) -> bool:
    """Tell whether a term is a fraction or a root of which a neighbour would seem to be part."""
    preceded = _is_factor_beside(before, term.gap)
    followed = _is_factor_beside(after, after.gap if after else "")
    match term.node:
        case Fraction():
            return followed or preceded or (before is not None and before.node in _DIVISIONS)
        case Root(index, body):
            raised_index = not _unicode_radical(index)
            return (followed and is_one_word(body)) or (preceded and raised_index)
    return False


def _is_mixed_number(before: Term | None, fraction: Fraction, after: Term | None) -> bool:
    """Recognise the like of 2 1/2, which with brackets would look like a product."""
    parts = (before.node if before else None, *fraction.top, *fraction.bottom)
    whole_numbers = len(parts) == 3 and all(
        isinstance(part, Atom) and part.text.isdigit() for part in parts
    )
    return whole_numbers and not (after and not after.gap and after.kind == "operand")
