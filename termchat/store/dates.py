"""Parses a date in any spelling that has only one meaning.

dateutil guesses at `01/02/2026`, takes GMT+2 to be two hours behind, and refuses some dates that
stored files hold, such as `3 Januar 2026`.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_DAYS = (
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}",
    rf"{_DAY}[-. ]+{_NAME}[-, ]+{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
    rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}",
    # With slashes, day and month come in either order, so the day must be above 12.
    rf"(?P<day>1[3-9]|[23]\d)[-/](?P<month>\d\d?)[-/]{_YEAR}",
    rf"(?P<month>\d\d?)[-/](?P<day>1[3-9]|[23]\d)[-/]{_YEAR}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? (?:at )?)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?P<offset>[-+]\d\d:?(?:\d\d)?)?)?"
)


def parse_date(value: object) -> datetime | None:
    """Convert a TOML date or a string to UTC. One that names no zone is taken to be in UTC."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            value = _from_text(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime.combine(value, time(), UTC)
    return None


def _from_text(text: str) -> datetime:
    text = " ".join(text.lower().split())
    for day in _DAYS:
        if found := re.fullmatch(_WEEKDAY + day + _CLOCK, text):
            month = (
                _MONTHS.index(found["month"]) + 1 if found["month"].isalpha() else found["month"]
            )
            hour = int(found["hour"] or 0)
            if found["half"]:
                hour = hour % 12 + 12 * (found["half"] == "pm")
            clock = f"{hour:02}{found['rest'] or ':00'}{found['offset'] or ''}"
            return datetime.fromisoformat(f"{found['year']}-{month:0>2}-{found['day']:0>2}T{clock}")
    return datetime.fromisoformat(text.upper())
