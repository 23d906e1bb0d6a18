"""A paragraph as rows, with its displayed formulas set apart."""

from termchat.ui.markdown.inline import DisplayedFormula
from termchat.ui.markdown.rows import Column, Row, Span, split_spans, wrap

_INDENT = Span("  ", "muted")


def paragraph_rows(spans: list[Span], column: Column) -> list[Row]:
    parts: list[list[Row]] = []
    start = 0
    for index, span in enumerate(spans):
        if isinstance(span.action, DisplayedFormula):
            rows = _formula_rows(span.action, span.style, column)
            # Within a sentence, a formula that needs only one row stays where it is.
            if len(rows) > 1 or span.action.alone:
                parts += [_text_rows(spans[start:index], column), rows]
                start = index + 1
    if not parts:
        return wrap(spans, column)
    parts.append(_text_rows(spans[start:], column))
    return [row for part in parts if part for row in (Row(column.lead), *part)][1:]


def ends_in_formula(rows: list[Row]) -> bool:
    return bool(rows) and _INDENT in rows[-1].lead


def _text_rows(spans: list[Span], column: Column) -> list[Row]:
    text = "".join([span.text for span in spans])
    if not text.strip():
        return []
    [trimmed] = split_spans(spans, [(len(text) - len(text.lstrip()), len(text.rstrip()))])
    return wrap(trimmed, column)


def _formula_rows(formula: DisplayedFormula, style: str, column: Column) -> list[Row]:
    from termchat.ui.maths.typesetting import display_maths

    inner = column.indented(_INDENT)
    return wrap([Span("\n".join(display_maths(formula.latex, inner.width)), style)], inner)
