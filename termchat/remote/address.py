"""Separates a remote's address from its secrets."""

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from termchat.core.errors import TermchatError
from termchat.core.loading import Remote

_SHORTEST_SECRET = 4  # hiding anything shorter would only garble the message around it


@dataclass(frozen=True)
class Address:
    """A remote's URL and key, split into the parts that a request needs."""

    api: str
    """The URL that precedes `/chat/completions`. It holds no secret."""
    loopback: bool
    query: str = field(repr=False)
    authorization: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(cls, remote: Remote) -> "Address":
        try:
            url = urlsplit(remote.url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise invalid_address(remote)
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        api = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
        api += "" if re.search(r"/v\d", path) else "/v1"
        login = unquote(url.username or ""), unquote(url.password or "")
        scheme, token = "Bearer", _key(remote)
        if any(login):
            scheme, token = "Basic", base64.b64encode(":".join(login).encode()).decode()
        secrets = (token, login[1] or login[0], *(value for _, value in parse_qsl(url.query)))
        loopback = _is_loopback(url.hostname or "")
        return cls(api, loopback, url.query, token and f"{scheme} {token}", secrets)

    @property
    def root(self) -> str:
        """The URL under which a server has its routes that are not OpenAI's."""
        return self.api.removesuffix("/v1")

    def hide(self, text: str) -> str:
        """Hide the secrets in a text. Servers repeat a wrong key in errors, which are saved."""
        for secret in self.secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text


def invalid_address(remote: Remote) -> TermchatError:
    problem = f"The address of {remote.name} is not valid."
    return TermchatError("remote", f"{problem} Write it as http://HOST:PORT or https://HOST/v1.")


def _key(remote: Remote) -> str:
    key = os.environ.get(remote.key_env, "").strip()
    if not (key.isascii() and key.isprintable()):
        problem = f"{remote.key_env} holds characters that a key cannot have."
        raise TermchatError("remote", f"{problem} Set it again.")
    return key


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
