"""Reads the web origins that the user lets in."""

import re
from collections.abc import Iterable

from termchat.core.errors import TermchatError
from termchat.core.text import one_line

_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>\*|(?:\*\.)?[\w.-]+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d+|\*))?"
)
_USUAL_PORTS = {"http": "80", "https": "443"}


def origin_pattern(origins: Iterable[str], *, keyed: bool) -> str:
    """A regular expression for them all. `keyed` says that requests need a key as well."""
    return "(?i)" + ("|".join(_pattern(origin, keyed) for origin in origins) or "(?!)")


def _pattern(given: str, keyed: bool) -> str:
    origin = given.strip().lower().removesuffix("/")
    parts = _ORIGIN.fullmatch(origin)
    if not parts and origin not in ("*", "null"):
        problem = f"{one_line(given, 80) or 'An empty name'} is no origin."
        way_out = "Write it as SCHEME://HOST or SCHEME://HOST:PORT, such as http://localhost:3000."
        raise TermchatError("setting", f"{problem} {way_out}")
    # Any page can call itself `null`, from a sandboxed frame.
    if not keyed and (not parts or (parts["scheme"] in _USUAL_PORTS and parts["host"] == "*")):
        problem = f"--allow-origin {origin} lets in every web page, so it needs a key."
        raise TermchatError("setting", f"{problem} Set --api-key, or name the origin.")
    if not parts:
        return ".+" if origin == "*" else origin
    host, port = re.escape(parts["host"]).replace(r"\*", r"[\w.-]+"), parts["port"]
    if port == "*":
        port = r"(?::\d+)?"
    else:  # a browser leaves out the scheme's own port
        port = "" if port in (None, _USUAL_PORTS.get(parts["scheme"])) else f":{port}"
    return f"{re.escape(parts['scheme'])}://{host}{port}"
