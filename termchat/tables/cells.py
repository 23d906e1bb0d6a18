"""Parses one cell as a number, a date or a duration, however people write those."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time
from typing import Literal, NamedTuple

Kind = Literal["number", "date", "duration", "code", "text"]
MONTHS = (
    "january jan januar jänner janvier janv enero ene gennaio gen janeiro januari",
    "february feb februar février févr febrero febbraio fevereiro fev februari",
    "march mar märz mär mrz mars marzo março maart mrt",
    "april apr avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "june jun juni juin junio giugno giu junho",
    "july jul juli juillet juil julio luglio lug julho",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre settembre set setembro",
    "october oct oktober okt octobre octubre ottobre ott outubro out",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
)
CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥₹₽₩₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Rs\.?)"
)
_MONTH_NUMBERS = {name: n for n, names in enumerate(MONTHS, 1) for name in names.split()}
_BLANK = re.compile(r"(?i)[-–—?]*|n/?a|n\.a\.|nan|null|none|#[a-z/0]+[!?]?")
_NUMBER = re.compile(
    rf"(?:(?P<before>{CURRENCY}) ?)?(?P<open>\()?(?P<sign>[-+])?(?:(?P<inside>{CURRENCY}) ?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,30}\d)?(?:[eE][-+]?\d{1,2})?)(?:[.,]-|\.)?(?P<minus>-)?"
    rf"(?P<close>\))? ?(?P<after>{CURRENCY}|%|°?[^\W\d_]{{1,5}}[23]?)?(?P<end>\))?"
)
_SPELLING = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{2,3}})*[{0}' ]\d{{3}})(?:[{1}]\d+)?(?:[eE].+)?"
_WITH_POINT, _WITH_COMMA = (re.compile(_SPELLING.format(*marks)) for marks in (",.", ".,"))
_CODE = re.compile(r"\+?0\d+|\d{16,}|\+\d{8,}")
_DURATION = re.compile(r"(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d))?")
_CLOCK = re.compile(
    r"(?i)(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?$"
)
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?) ?([-/.年]) ?(\d\d?) ?(?:\2|月) ?(\d{4}|\d\d?)日?")
_AROUND_A_DATE = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)\w*|(?<=\d)(?:st|nd|rd|th)|\bde\b")
_LONGEST = 48
_LAST_SHORT_YEAR = 49


class Cell(NamedTuple):
    """A cell's value under each of two conventions. It is None under one that the cell rules out.

    For a number those are the decimal point and comma; for a date, day first and month first.
    """

    kind: Kind
    values: tuple[float | str | None, float | str | None] = (None, None)
    unit: str = ""


def is_blank(text: str) -> bool:
    """Tell whether a cell is empty, or only says that it has no value."""
    return bool(_BLANK.fullmatch(text))


def parse(text: str) -> Cell:
    if len(text) > _LONGEST:
        return Cell("text")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if _CODE.fullmatch(text):
        return Cell("code")
    return _number(text) or _date(text) or _duration(text) or Cell("text")


def _number(text: str) -> Cell | None:
    found = _NUMBER.fullmatch(text)
    if not found or bool(found["open"]) != bool(found["close"] or found["end"]):
        return None
    digits = found["digits"]
    sign = -1 if found["open"] or found["minus"] or found["sign"] == "-" else 1
    point, comma = (
        sign * float(re.sub(f"[{groups}' ]", "", digits).replace(",", "."))
        if spelling.fullmatch(digits)
        else None
        for spelling, groups in ((_WITH_POINT, ","), (_WITH_COMMA, "."))
    )
    unit = found["before"] or found["inside"] or found["after"] or ""
    return None if point is None and comma is None else Cell("number", (point, comma), unit)


def _duration(text: str) -> Cell | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    hours = int(found[2]) + int(found[3]) / 60 + int(found[4] or 0) / 3600
    return Cell("duration", (-hours if found[1] else hours,) * 2, "hours")


def _date(text: str) -> Cell | None:
    """A time keeps the hour that is written, whatever its zone."""
    clock = _CLOCK.search(text)
    day = text[: clock.start()] if clock else text
    if found := _NUMERIC_DATE.fullmatch(day):
        first, mark, second, last = found.groups()
        if len(first) == 4:
            orders = [(first, second, last)] * 2
        else:  # nobody puts the month first with points
            orders = [
                (last, second, first),
                (last, second, first) if mark == "." else (last, first, second),
            ]
    else:
        words = re.findall(r"\d+|[^\W\d]+", _AROUND_A_DATE.sub(" ", day.lower()))
        months = [str(_MONTH_NUMBERS[word]) for word in words if word in _MONTH_NUMBERS]
        numbers = [word for word in words if word.isdecimal()]
        if (len(words), len(months), len(numbers)) != (3, 1, 2):
            return None
        year, date = numbers if len(numbers[0]) == 4 else numbers[::-1]
        orders = [(year, months[0], date)] * 2
    day_first, month_first = (_iso(*order, clock) for order in orders)
    return Cell("date", (day_first, month_first)) if day_first or month_first else None


def _iso(year: str, month: str, day: str, clock: re.Match[str] | None) -> str | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3]) if clock else (0, 0, 0)
    if clock and clock[4]:
        hour = hour % 12 + 12 * (clock[4].lower() == "p")
    with suppress(ValueError, OverflowError):
        moment = datetime(century + int(year), int(month), int(day), hour, minute, second)
        return str(moment.date() if moment.time() == time() else moment)
    return None
