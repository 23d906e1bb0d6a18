"""Decides who may use the server."""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable, Mapping

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.server.errors import RefusalError

KEY_VARIABLE = "TERMCHAT_API_KEY"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")
_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>\*|(?:\*\.)?[\w.-]+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d+|\*))?"
)
_USUAL_PORTS = {"http": "80", "https": "443"}
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class AccessPolicy:
    """Checks a request's Host, its Origin and its key."""

    def __init__(
        self, address: str, key: str, names: Iterable[str] = (), origins: Iterable[str] = ()
    ) -> None:
        """`address` is the IP address to be bound; `names` are what clients may call it."""
        self._loopback = ipaddress.ip_address(address).is_loopback
        if not self._loopback and not key:
            problem = f"Other machines can reach {address}, so serving there needs a key."
            raise TermchatError("setting", f"{problem} Set {KEY_VARIABLE}, or leave out --host.")
        self._key = _digest(key.encode(errors="replace")) if key else None
        machine = socket.gethostname()
        own = () if self._loopback else (machine, f"{machine}.local")
        self._names = {_host_name(host) or host.lower() for host in ("localhost", *own, *names)}
        patterns = [_origin_pattern(origin, keyed=bool(key)) for origin in origins]
        self.origins = re.compile("(?i)" + ("|".join(patterns) or "(?!)"))

    def check_source(self, headers: Mapping[str, str]) -> None:
        """Keep web pages out: a browser names the page in Origin, and a rebound name in Host."""
        host = headers.get("host", "").lower()
        if not self._is_own(host):
            flag = f"--allow-host {one_line(_host_name(host), 80) or 'NAME'}"
            problem = f"The Host header does not name this server. To allow it, serve with {flag}"
            raise RefusalError(403, problem, "foreign_host")
        origin = headers.get("origin")
        own = origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
        if not (own or self.origins.fullmatch(origin or "")):
            flag = f"--allow-origin {one_line(origin or 'ORIGIN', 80)}"
            problem = f"Requests from web pages are refused. To allow this one, serve with {flag}"
            raise RefusalError(403, problem, "foreign_origin")

    def check_key(self, headers: Mapping[str, str]) -> None:
        if self._key is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        keys = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        # Digests are of one length, so that the time taken does not give away even the key's.
        digests = (_digest(key.strip().encode("latin-1")) for key in keys)
        if not any(hmac.compare_digest(given, self._key) for given in digests):
            problem = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
            raise RefusalError(401, problem, "invalid_api_key")

    def _is_own(self, host: str) -> bool:
        if not (name := _host_name(host)):
            return False
        address = _address(name)
        return name in self._names or bool(address and (address.is_loopback or not self._loopback))


def _host_name(host: str) -> str:
    """Return a host without its port, or "" if it is malformed."""
    match = _HOST.fullmatch(host.lower())
    return match[1] or match[2] if match else ""


def _address(name: str) -> _Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _origin_pattern(given: str, *, keyed: bool) -> str:
    """Make a regular expression of an allowed origin. `keyed` says that requests need a key."""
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
