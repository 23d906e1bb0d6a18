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
from termchat.server.origins import origin_pattern

KEY_VARIABLE = "TERMCHAT_API_KEY"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class AccessPolicy:
    def __init__(
        self, address: str, key: str, names: Iterable[str] = (), origins: Iterable[str] = ()
    ) -> None:
        """`address` is the IP address to be bound; `names` are what clients may call it."""
        self._private = ipaddress.ip_address(address).is_loopback
        if not self._private and not key:
            problem = f"Other machines can reach {address}, so serving there needs a key."
            raise TermchatError("setting", f"{problem} Set {KEY_VARIABLE}, or leave out --host.")
        self._key = _digest(key.encode(errors="replace")) if key else None
        machine = socket.gethostname()
        own = () if self._private else (machine, f"{machine}.local")
        self._names = {_name(host) or host.lower() for host in ("localhost", *own, *names)}
        self.origins = re.compile(origin_pattern(origins, keyed=bool(key)))

    def check_source(self, headers: Mapping[str, str]) -> None:
        """Keep web pages out: a browser names the page in Origin, and a rebound name in Host."""
        host = headers.get("host", "").lower()
        if not self._is_own(host):
            flag = f"--allow-host {one_line(_name(host), 80) or 'NAME'}"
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
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Digests are of one length, so that the time taken does not give away even the key's.
        right = hmac.compare_digest(_digest(given.strip().encode("latin-1")), self._key)
        if not right or scheme.lower() != "bearer":
            problem = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
            raise RefusalError(401, problem, "invalid_api_key")

    def _is_own(self, host: str) -> bool:
        if not (name := _name(host)):
            return False
        address = _address(name)
        return name in self._names or bool(address and (address.is_loopback or not self._private))


def _name(host: str) -> str:
    """Without the port. Empty if `host` is malformed."""
    match = _HOST.fullmatch(host.lower())
    return match[1] or match[2] if match else ""


def _address(name: str) -> _Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
