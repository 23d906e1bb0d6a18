"""Draws a formula over several lines, with stacked fractions, limits and matrices."""

from itertools import zip_longest

from termchat.ui.maths.boxes import Box, beside, bracket, framed, stacked, text_box
from termchat.ui.maths.linear import is_one_word, join_cells, linear, unicode_script
from termchat.ui.maths.nodes import (
    NOTHING,
    Atom,
    Binomial,
    Bracketed,
    Decorated,
    Fraction,
    Grid,
    Node,
    Nodes,
    Root,
    Scripts,
    kind_of,
    terms,
)

_BLANK = text_box("")
_SPACE = text_box(" ")
_CONTINUED = text_box("  ")
_BRACES = {"overbrace": "╭─╮", "underbrace": "╰─╯"}


def display_lines(nodes: Nodes, width: int) -> list[str]:
    """Draw a formula, broken before its signs if it is too wide.

    Where that is not enough, write it on one line, which the caller wraps.
    """
    whole = _row(nodes)
    if whole.width <= width:
        return [line.rstrip() for line in whole.lines]
    match nodes:
        case (Grid("aligned", rows),):
            parts = [display_lines(join_cells(row), width) for row in rows]
        case (Decorated("boxed", body),) if width > 8:
            inner = stacked([text_box(line) for line in display_lines(body, width - 4)], align="l")
            return list(framed(inner).lines) if inner.width <= width - 4 else [linear(nodes)]
        case _:
            boxes = _break_row(nodes, width)
            if any(box.width > width for box in boxes):
                return [linear(nodes)]
            parts = [[line.rstrip() for line in box.lines] for box in boxes]
    gap = [""] * any(len(part) > 1 for part in parts)
    return [line for part in parts for line in (*gap, *part)][len(gap) :]


def _break_row(nodes: Nodes, width: int) -> list[Box]:
    """Break a row between equations or sides where that will do, and else between terms too."""
    sides: list[list[list[Box]]] = [[[]]]
    for term, gap, box in zip(terms(nodes), *_gaps_and_boxes(nodes), strict=True):
        if term.kind == "relation" or gap.width > 1:
            sides.append([[]])
        elif term.kind == "binary":
            sides[-1].append([])
        sides[-1][-1] += [gap, box]
    lines: list[Box] = []
    for side in sides:
        whole = [box for part in side for box in part]
        fits = sum(box.width for box in whole) + _CONTINUED.width <= width
        for part in filter(None, [whole] if fits else side):
            if lines and lines[-1].width + sum(box.width for box in part) <= width:
                lines[-1] = beside(lines[-1], *part)
            else:
                lines.append(beside(_CONTINUED if lines else _BLANK, *part[1:]))
    return lines


def _gaps_and_boxes(nodes: Nodes) -> tuple[list[Box], list[Box]]:
    row = terms(nodes)
    boxes = [_box(term.node) for term in row]
    gaps = []
    for index, term in enumerate(row):
        before = row[index - 1].node if index else NOTHING
        # A fraction's rule must not touch a minus sign, or the next rule.
        ruled = isinstance(before, Fraction) or isinstance(term.node, Fraction)
        apart = ruled and before != NOTHING and term.kind != "punctuation"
        under_root = isinstance(before, Root) and term.kind == "operand"
        gaps.append(text_box(term.gap or " " * (apart or under_root)))
    return gaps, boxes


def _row(nodes: Nodes) -> Box:
    return beside(*(box for pair in zip(*_gaps_and_boxes(nodes), strict=True) for box in pair))


def _box(node: Node) -> Box:
    match node:
        case Atom(text):
            return text_box(text)
        case Fraction(top, bottom):
            over, under = _row(top), _row(bottom)
            # The main rule of a fraction of fractions is the longest.
            overhang = 2 * (over.height > 1 or under.height > 1)
            rule = text_box("─" * (max(over.width, under.width, 1) + overhang))
            return stacked([over, rule, under], 1)
        case Binomial(top, bottom):
            return _bracketed("(", stacked([_row(top), _BLANK, _row(bottom)], 1), ")")
        case Root():
            return _root(node)
        case Scripts():
            return _scripts(node)
        case Bracketed(left, (Grid() as grid,), right):
            box = _grid(grid, odd=left == "{")
            return _bracketed(left, box.padded(box.width + 2), right)
        case Bracketed(left, body, right):
            return _bracketed(left, _row(body), right)
        case Decorated():
            return _decorated(node)
        case Grid():
            return _grid(node)


def _bracketed(left: str, box: Box, right: str) -> Box:
    return beside(bracket(left, box), box, bracket(right, box))


def _root(root: Root) -> Box:
    body = _row(root.body)
    sign = linear((Root(root.index, (Atom("x"),)),))[:-1]
    if is_one_word(root.body):
        return beside(text_box(sign), body)
    roofed = stacked([text_box("_" * body.width), body], 1)
    stem = [_BLANK, *[text_box("│")] * (body.height - 1), text_box(sign)]
    return beside(stacked(stem, roofed.baseline, "r"), roofed)


def _scripts(node: Scripts) -> Box:
    base = _box(node.base)
    if isinstance(node.base, Fraction | Root):
        base = _bracketed("(", base, ")")
    above, below = (_script_boxes(script) for script in (node.above, node.below))
    if _takes_limits(node.base):
        return stacked([*above, base, *below], len(above))
    raised = unicode_script(node.above, above=True)
    lowered = unicode_script(node.below, above=False)
    if base.height > 1:
        above = [text_box(raised)] if raised and not below else above
        side = [*above, *[_BLANK] * (base.height - len(above) - len(below)), *below]
        level = base.baseline + (above[0].height - 1 if above else 0)
        return beside(base, Box(stacked(side, align="l").lines, level))
    is_integral = kind_of(node.base) == "operator" and above and below
    if raised is not None and lowered is not None and not is_integral:
        return beside(base, text_box(lowered + raised))
    if not is_integral and lowered:
        base, below = beside(base, text_box(lowered)), []
    return beside(base, stacked([*above, _BLANK, *below], len(above), "l"))


def _takes_limits(base: Node) -> bool:
    if isinstance(base, Decorated):
        return base.name in _BRACES
    return isinstance(base, Atom) and base.limits


def _script_boxes(script: Nodes) -> list[Box]:
    """Return the box for a script on a line of its own, or no box if the script is empty."""
    match script:
        case (Grid("aligned", rows),):
            return [stacked([text_box(linear(join_cells(row), tight=True)) for row in rows])]
    return [text_box(linear(script, tight=True))] if script else []


def _decorated(node: Decorated) -> Box:
    body = _row(node.body)
    if node.name == "boxed":
        return framed(body)
    if node.name in _BRACES:
        left, middle, right = tuple(_BRACES[node.name])
        brace = text_box(left + middle * (body.width - 2) + right)
        return stacked([brace, body], 1) if node.name == "overbrace" else stacked([body, brace], 0)
    if node.name in ("overline", "bar") and body.width > 1:
        return stacked([text_box("_" * body.width), body], 1)
    return text_box(linear((node,)))


def _grid(grid: Grid, *, odd: bool = False) -> Box:
    """Draw a grid. With `odd`, two lines get a third between them, for the point of a brace."""
    aligned = grid.kind == "aligned"
    rows = [
        # After an `&`, a plus or a minus carries on from the line above.
        [_row((NOTHING, *cell) if aligned and n % 2 else cell) for n, cell in enumerate(row)]
        for row in grid.rows
    ]
    widths = [max(box.width for box in boxes) for boxes in zip_longest(*rows, fillvalue=_BLANK)]
    spaced = any(box.height > 1 for row in rows for box in row) or (odd and len(rows) == 2)
    lines = []
    for number, row in enumerate(rows):
        line = _grid_line(grid, row, widths)
        if number in grid.ruled_rows:
            lines.append(text_box("─" * line.width))
        elif number and spaced:
            lines.append(_grid_line(grid, [], widths))
        lines.append(line)
    if len(rows) in grid.ruled_rows:
        lines.append(text_box("─" * lines[0].width))
    return lines[0] if len(lines) == 1 else stacked(lines)


def _grid_line(grid: Grid, cells: list[Box], widths: list[int]) -> Box:
    usual = {"matrix": "c", "cases": "l", "aligned": "rl" if len(widths) > 1 else "l"}[grid.kind]
    aligns = grid.columns.replace("|", "") + usual * len(widths)
    extent = beside(*cells)
    parts = []
    for index, width in enumerate(widths):
        if index in grid.ruled_columns:
            parts += [_SPACE, Box(("│",) * extent.height, extent.baseline), _SPACE]
        elif index and any(widths[:index]):
            parts.append(text_box(" " if grid.kind == "aligned" and index % 2 else "  "))
        parts.append((cells[index] if index < len(cells) else _BLANK).padded(width, aligns[index]))
    return beside(*parts)
