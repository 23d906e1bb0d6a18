"""Writes in plain text the formatting that changes what a text means."""

import re
from typing import Literal

Style = Literal["raised", "lowered", "struck"]
_PLAIN = "0123456789+-−=()"
_SCRIPTS = {"raised": ("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾", "^"), "lowered": ("₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", "_")}
_CLEAR_AS_IT_IS = re.compile(r"st|nd|rd|th|TM|\[.*\]|\W+")
_ROMAN_DIGITS = ("", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac")


def styled(text: str, style: Style) -> str:
    """Give `10⁶`, `x^(a+b)`, `H₂O` or `~~80~~`. The spaces around the text stay as they are."""
    if not (core := text.strip()):
        return text
    if style == "struck":
        return text.replace(core, f"~~{core}~~", 1)
    letters, sign = _SCRIPTS[style]
    if set(core) <= set(_PLAIN):
        return text.translate(str.maketrans(_PLAIN, letters))
    if _CLEAR_AS_IT_IS.fullmatch(core):
        return text
    return text.replace(core, f"{sign}({core})", 1)


def tick_box(ticked: bool) -> str:
    return "[x]" if ticked else "[ ]"


def list_number(number: int, form: str) -> str:
    """Write an item's number in the form of `a`, `A`, `i`, `I` or `01`, or else in digits."""
    if form in ("a", "A") and 0 < number < 1000:
        repeats, letter = divmod(number - 1, 26)
        return chr(ord(form) + letter) * (repeats + 1)
    if form in ("i", "I") and 0 < number < 1000:
        places = zip(f"{number:03}", ("cdm", "xlc", "ivx"), strict=True)
        roman = "".join(_ROMAN_DIGITS[int(d)].translate(str.maketrans("abc", s)) for d, s in places)
        return roman if form == "i" else roman.upper()
    return f"{number:02}" if form == "01" else str(number)
