"""Fetches the page or file at an address that the user gave."""

import asyncio
import ipaddress
import re
from contextlib import aclosing, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import one_line
from termchat.core.version import VERSION
from termchat.media.files import check_size
from termchat.media.signatures import is_image, is_web_page, packed_kind
from termchat.system.network import unusable_settings

if TYPE_CHECKING:
    import httpx

MAX_SECONDS = 60
MAX_REDIRECTS = 5
_ADDRESS = re.compile(r"(?i)https?://(?:[^/?#]*@)?([^?#]*)(\?[^#]*)?")
# Punctuation at the end belongs to the sentence, but for a bracket that the address opened.
_IN_TEXT = re.compile(
    r"""(?i)\bhttps?://(?:[^\s<>"`()]|\([^\s<>"`()]*\))+(?<![.,;:!?'*\]”’»。，])"""
)
_FILE_NAME = re.compile(r"(?i)/.*\.(?!php|aspx?|jsp|cgi)[a-z]\w{1,4}$")


@dataclass(frozen=True)
class WebAddress:
    """A web address. Only the fronts make one, and only from what the user typed."""

    url: str

    @property
    def name(self) -> str:
        """The address without any password. A file's also lacks the query, often a key."""
        place, query = _ADDRESS.findall(self.url)[0]
        return one_line(unquote(place if _FILE_NAME.search(place) else place.rstrip("/") + query))


def path_or_address(given: str | PathLike[str]) -> Path | WebAddress:
    is_address = isinstance(given, str) and _ADDRESS.match(given.strip())
    return WebAddress(str(given).strip()) if is_address else Path(given)


def addresses_in(text: str) -> list[WebAddress]:
    return [WebAddress(url) for url in dict.fromkeys(_IN_TEXT.findall(text))]


async def fetch(address: WebAddress) -> DocumentPart:
    """Download what is at an address. A web page is marked `readable`."""
    import httpx

    try:
        async with asyncio.timeout(MAX_SECONDS):
            return await _download(address)
    except TimeoutError:
        problem = f"it takes more than the limit of {MAX_SECONDS} s. Download it, and attach that"
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError, OverflowError):
        problem = "it is, or leads to, no valid web address. Check it"
    except httpx.HTTPError as error:
        problem = f"{one_line(str(error)).rstrip('.') or 'no answer'}. Check the address"
    raise _failure(address, problem)


async def _download(address: WebAddress) -> DocumentPart:
    import httpx

    url = httpx.URL(address.url)
    if not url.host or (url.port or 0) >= 2**16:
        raise httpx.InvalidURL(address.name)
    local = await _is_local(url.host)
    headers = {"User-Agent": f"termchat/{VERSION}", "Accept-Encoding": "gzip"}
    try:
        client = httpx.AsyncClient(headers=headers, timeout=None, trust_env=not local)
    except (httpx.InvalidURL, ValueError, OSError) as error:
        raise TermchatError("attachment", unusable_settings(error)) from None
    async with client:
        request = client.build_request("GET", url)
        for _ in range(MAX_REDIRECTS + 1):  # httpx's own loop reads each body without a limit
            async with aclosing(await client.send(request, stream=True)) as response:
                if not response.next_request:
                    return _document(address, response, await _body(address, response))
            request = response.next_request
            if not local and await _is_local(request.url.host):
                raise _failure(address, "it redirects into your own network, which is not followed")
    raise _failure(address, f"it redirects more than the limit of {MAX_REDIRECTS} times")


async def _is_local(host: str) -> bool:
    with suppress(OSError):  # behind a proxy, only that may know the name
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
        return not all(ipaddress.ip_address(each[4][0]).is_global for each in found)
    return False


async def _body(address: WebAddress, response: "httpx.Response") -> bytes:
    if not response.is_success:
        status = one_line(f"{response.status_code} {response.reason_phrase}", 60)
        raise _failure(address, f"the server says {status}. Check it, or save it from a browser")
    if response.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
        raise _failure(address, "it is compressed in a way that was not asked for")
    if (length := response.headers.get("Content-Length", "")).isdecimal():
        check_size(int(length), address.name)
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        check_size(len(body), address.name)
    return bytes(body)


def _document(address: WebAddress, response: "httpx.Response", data: bytes) -> DocumentPart:
    """Keep what the headers say of the content, since only that is stored."""
    from bs4.dammit import EncodingDetector

    if packed_kind(data) or is_image(data):  # servers often name the wrong type
        return DocumentPart(address.name, data)
    kind = response.headers.get("Content-Type", "").lower()
    is_page = kind.startswith(("text/html", "application/xhtml"))
    declared = is_page and EncodingDetector.find_declared_encoding(data[:4096], is_html=True)
    if (charset := response.charset_encoding or declared) and (is_page or "text/" in kind):
        with suppress(LookupError, ValueError):  # as browsers do, take Latin-1 for Windows' own
            data = data.decode(re.sub("(?i)^(iso-8859-1|latin-?1)$", "cp1252", charset)).encode()
    if is_page and data.strip() and not is_web_page(data.decode("utf-8-sig", "replace"), ""):
        data = b"<html>" + data
    return DocumentPart(address.name, data, readable=is_page)


def _failure(address: WebAddress, problem: str) -> TermchatError:
    return TermchatError("attachment", f"Cannot fetch {address.name}: {problem}.")
