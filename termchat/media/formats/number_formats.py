"""Writes a spreadsheet's value as its number format shows it. Dates are always in ISO order."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r'(?i)"[^"]*"|\[[^\]]*\]|[\\_*].|General|E[-+]0+|.')
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹₽₩₺₪]|\b[A-Z]{3}\b|kr|zł")
_DIGITS = ("0", "#", "?")
_AS_EXCEL_ROUNDS = Context(prec=400, rounding=ROUND_HALF_UP)


class CellText(NamedTuple):
    shown: str
    exact: str
    """The value with every digit, and of its format only a currency or a percent sign."""


class _Pattern(NamedTuple):
    """One section of a format: its digits' tokens, and the text around them."""

    before: str
    digits: tuple[str, ...]
    after: str
    percent: bool


def cell_text(value: object, number_format: str = "") -> CellText:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value, _patterns(number_format))
    text = _other(value, seconds="s" in number_format.lower())
    return CellText(text, text)


def _other(value: object, *, seconds: bool) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case time():
            return value.isoformat("seconds" if seconds or value.second else "minutes")
        case timedelta():
            minutes, second = divmod(round(abs(value.total_seconds())), 60)
            clock = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}"
            return f"{clock}:{second:02}" if seconds or second else clock
    return str(getattr(value, "text", value))


@lru_cache(maxsize=256)
def _patterns(number_format: str) -> list[_Pattern]:
    """Parse the sections for positive and negative numbers and zero.

    A format with a fraction or a condition has none, and shows the plain number.
    """
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if (token in ("/", "@") and len(sections) == 1) or token[:2] in ("[<", "[>", "[="):
            return []
        sections.append([]) if token == ";" else sections[-1].append(token)
    patterns = []
    for tokens in sections[:3]:
        places = [
            n for n, t in enumerate(tokens) if re.fullmatch(r"(?i)[0#?.,]|General|E[-+]0+", t)
        ]
        start, stop = (places[0], places[-1] + 1) if places else (len(tokens), len(tokens))
        before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[stop:]))
        patterns.append(_Pattern(before, tuple(tokens[start:stop]), after, "%" in tokens))
    return patterns


def _literal(token: str) -> str:
    if token.startswith("["):  # a colour, or a currency with its locale
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token[1:] if token[0] == "\\" else token.strip('"')


def _number(value: float, patterns: list[_Pattern]) -> CellText:
    if not (patterns and patterns[0].digits):
        return CellText(f"{value:.15g}", _unmistakable(f"{value:.15g}"))
    section = 1 if value < 0 else 2 if value == 0 else 0
    before, digits, after, percent = patterns[section if section < len(patterns) else 0]
    plain = f"{value * 100 if percent else value:.15g}"
    body = _digits(Decimal(plain).copy_abs(), digits) if "0" in digits or "#" in digits else ""
    body = body or (plain.lstrip("-") if value or not (before + after).strip() else "")
    # A negative number that only its colour would mark gets its sign.
    marked = len(patterns) > 1 and re.search(r"[-(]", before + after)
    shown = f"{'-' * (value < 0 and not marked)}{before}{body}{after}".strip()
    if re.fullmatch(r"0\d+|\d+(?:\D+\d+){2,}", body) and not {",", "."} & set(digits):
        return CellText(shown, shown)  # such as a postal code or a telephone number
    currency = _CURRENCY.search(f"{before} {after}")
    unit = "%" if percent else f" {currency[0]}" if currency else ""
    return CellText(shown, _unmistakable(plain) + unit)


def _unmistakable(number: str) -> str:
    """Write 1.234 as 1.2340, so that it cannot pass for a thousand beside numbers typed as text."""
    return number + "0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", number))


def _digits(value: Decimal, tokens: tuple[str, ...]) -> str:
    code = "".join(tokens)
    whole, _, fraction = code.rstrip(",").partition(".")
    places = re.match(r"[0#?]*", fraction)
    least, most = (places[0].count("0"), len(places[0])) if places else (0, 0)
    if re.search(r"(?i)E[-+]0", code):
        return f"{float(value):.{most}E}"
    value = value.scaleb(-3 * (len(code) - len(code.rstrip(","))))  # thousands, or millions
    rounded = value.quantize(Decimal(1).scaleb(-most), context=_AS_EXCEL_ROUNDS)
    integer, _, decimals = format(rounded, ",f" if "," in whole else "f").partition(".")
    integer, decimals = integer.zfill(whole.count("0")), decimals.rstrip("0").ljust(least, "0")
    if not fraction and "," not in whole:  # text may stand between the digits
        left, pieces = list(integer), []
        for token in reversed(tokens):
            pieces.append((left.pop() if left else "") if token in _DIGITS else _literal(token))
        integer = "".join([*left, *reversed(pieces)]).rstrip(",")
    return f"{integer}.{decimals}" if decimals else integer
