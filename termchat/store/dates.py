"""Parses a date in any spelling that has only one meaning."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

_LONGEST = 100
_YEAR_FIRST = re.compile(r"\D*\d{4}")
_DAY_FIRST = re.compile(r"\D*\d\d?\.\d\d?\.\d{4}")
# dateutil does not know "Thurs", and takes GMT+2 to be two hours behind.
_LEFT_OUT = re.compile(r"^\s*(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?:UTC|GMT|Z) ?(?=[-+]\d)")


def parse_date(value: object) -> datetime | None:
    """Convert a TOML date or a string to UTC. One that names no zone is taken to be in UTC."""
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, str) and len(value) <= _LONGEST:
            value = _from_text(_LEFT_OUT.sub("", value.upper()))
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime.combine(value, time(), UTC)
    return None


def _from_text(text: str) -> datetime | None:
    """Parse twice, with opposite assumptions, since dateutil guesses what is unclear."""
    from dateutil.parser import parse

    day_first, year_first = bool(_DAY_FIRST.match(text)), bool(_YEAR_FIRST.match(text))
    one = parse(text, default=datetime(1, 1, 1), dayfirst=day_first, tzinfos=_offset)
    other = parse(
        text, default=datetime(2, 3, 3), dayfirst=not year_first, yearfirst=True, tzinfos=_offset
    )
    return one if one == other else None


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError(f"{name} may stand for several zones")
    return seconds or 0
