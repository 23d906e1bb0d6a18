"""Talks to a model hub, turning its refusals into messages and its passing faults into retries.

huggingface_hub's own listing sends the token to any host that a next-page link names, and waits out
a rate limit in a sleep that Stop cannot end.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from huggingface_hub import get_token
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]
from socksio import SOCKSError

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.core.version import VERSION
from termchat.models.hub.references import Reference, endpoint
from termchat.models.progress import ProgressReporter
from termchat.system.network import NOT_SOCKS, unusable_settings

FIRST_DELAY_S = 0.5
_MAX_DELAY_S = 30
_MAX_RETRY_AFTER_S = 300
_LISTING_ATTEMPTS = 4
_MAX_PAGES = 200
_CONNECT_TIMEOUT_S = 10
_READ_TIMEOUT_S = 30
_T = TypeVar("_T")


@dataclass(frozen=True)
class RemoteFile:
    """One file in a repository's listing."""

    path: str
    size: int
    digest: str
    """SHA-256 of a large file, Git's SHA-1 of a small one, or empty if the hub withholds it."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class TransientError(Exception):
    """A network failure that is worth retrying."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Hub:
    """An HTTP client for one repository, on the hub that `HF_ENDPOINT` names."""

    def __init__(self, reference: Reference, reporter: ProgressReporter) -> None:
        self.repo = reference.repo
        self._revision = quote(reference.revision, safe="")
        self._reporter = reporter
        self._token = _token()
        self._root = _endpoint_url()
        try:
            self._client = httpx.Client(
                follow_redirects=True,  # httpx drops Authorization when the origin changes
                headers={"User-Agent": f"termchat/{VERSION}"},
                timeout=httpx.Timeout(_read_timeout(), connect=_CONNECT_TIMEOUT_S),
            )
        except (httpx.InvalidURL, ValueError, OSError) as error:
            raise _failure(unusable_settings(error)) from None

    def close(self) -> None:
        self._client.close()

    def files(self) -> list[RemoteFile]:
        url = httpx.URL(f"{endpoint()}/api/models/{self.repo}/tree/{self._revision}?recursive=true")
        files: dict[str, RemoteFile] = {}
        for _ in range(_MAX_PAGES):
            page, following = self.retrying(partial(self._page, url), _LISTING_ATTEMPTS)
            files |= {file.path: file for file in page}
            if following is None:
                return list(files.values())
            url = following
        raise _failure(f"The file list of {self.repo} does not end. Choose another repository.")

    def open(self, file: RemoteFile, start: int) -> AbstractContextManager[httpx.Response]:
        """Ask for a file from byte `start`. The server may send all of it instead."""
        url = httpx.URL(f"{endpoint()}/{self.repo}/resolve/{self._revision}/{quote(file.path)}")
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        return self._get(url, headers, f"{file.path} in {self.repo}")

    def retrying(
        self, attempt: Callable[[], _T], attempts: int, reached: Callable[[], int] = lambda: 0
    ) -> _T:
        """Repeat `attempt` with back-off. Getting further than before resets the count."""
        failures, furthest = 0, reached()
        while True:
            self._reporter.check()
            try:
                return attempt()
            except TransientError as error:
                failures = 1 if reached() > furthest else failures + 1
                furthest = max(furthest, reached())
                if error.retry_after > _MAX_RETRY_AFTER_S:
                    minutes = f"{error.retry_after / 60:.0f} minutes"
                    raise _failure(
                        f"Cannot fetch {self.repo}: {error}. Try in {minutes}."
                    ) from None
                if failures >= attempts:
                    raise _failure(
                        f"Cannot fetch {self.repo}: {error}. Check the connection and any proxy, "
                        "then try again: what has arrived is kept."
                    ) from None
                delay = min(FIRST_DELAY_S * 2 ** (failures - 1), _MAX_DELAY_S)
                self._reporter.pause("retrying", str(error), max(delay, error.retry_after))

    def _page(self, url: httpx.URL) -> tuple[list[RemoteFile], httpx.URL | None]:
        with self._get(url, {}, self.repo) as response:
            body = response.read()
        try:
            files = [_remote_file(item) for item in json.loads(body) if item["type"] == "file"]
            following = response.links.get("next", {}).get("url")
            return files, url.join(following) if following else None
        except (ValueError, LookupError, TypeError, AttributeError, httpx.InvalidURL):
            raise _failure(
                f"{self._root.host} did not answer with a list of files. "
                "Check HF_ENDPOINT, and whether this network wants you to sign in first."
            ) from None

    @contextmanager
    def _get(self, url: httpx.URL, headers: dict[str, str], what: str) -> Iterator[httpx.Response]:
        if self._token and (url.scheme, url.netloc) == (self._root.scheme, self._root.netloc):
            headers = headers | {"Authorization": f"Bearer {self._token}"}
        try:
            with self._client.stream("GET", url, headers=headers) as response:
                self._check_status(response, one_line(what))
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            reason = one_line(str(error), 100)
            raise TransientError(f"{self._root.host} cannot be reached ({reason})") from None
        except SOCKSError:
            raise _failure(f"Cannot fetch {self.repo}: {NOT_SOCKS}. Check ALL_PROXY.") from None
        except httpx.TimeoutException:
            raise TransientError(f"{self._root.host} stopped answering") from None
        except (httpx.TooManyRedirects, httpx.UnsupportedProtocol, httpx.InvalidURL):
            raise _failure(
                f"The hub's redirects for {self.repo} lead nowhere. Try later."
            ) from None
        except httpx.HTTPError:
            raise TransientError("the connection dropped") from None

    def _check_status(self, response: httpx.Response, what: str) -> None:
        status = response.status_code
        if status in (200, 206, 416):  # 416 means a shorter file, which the download deals with
            return
        if status == 429:
            wait_s = max(_retry_after(response), _rate_limit_reset(response))
            raise TransientError("the hub is limiting requests (429)", wait_s)
        if status >= 500 or status == 408:
            raise TransientError(f"the hub has a fault ({status})", _retry_after(response))
        if status == 401 and self._token:
            advice = "Check the name, and that HF_TOKEN is valid and may read it."
        elif status == 401:
            advice = "Check the name; if it is private or gated, set HF_TOKEN."
        elif status == 403:
            page = self._root.copy_with(userinfo=b"", path=f"/{self.repo}")
            advice = (
                f"If it is gated, accept its terms at {page} and set HF_TOKEN; "
                "otherwise this network blocks it."
            )
        elif status == 404:
            raise _failure(f"The hub has no {what} (404). Check the spelling.")
        else:
            advice = "Check HF_ENDPOINT, or try later."
        raise _failure(f"The hub refused {what} ({status}). {advice}")


def _failure(message: str) -> TermchatError:
    return TermchatError("download", message)


def _endpoint_url() -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        root = httpx.URL(endpoint())
        if root.scheme in ("http", "https") and root.host:
            return root
    raise _failure("HF_ENDPOINT must be an address that starts with http:// or https://.")


def _token() -> str:
    token = get_token() or ""
    # Checked here because the HTTP library's error would quote the token.
    if not re.fullmatch(r"[!-~]*", token):
        raise _failure("HF_TOKEN holds characters that no token has. Copy it again.")
    return token


def _read_timeout() -> int:
    setting = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    return int(setting) if re.fullmatch(r"[1-9][0-9]{0,4}", setting) else _READ_TIMEOUT_S


def _remote_file(item: Any) -> RemoteFile:
    large = item.get("lfs")
    path, size = item["path"], (large or item)["size"]
    if not isinstance(path, str) or not isinstance(size, int) or not 0 <= size < 2**50:
        raise ValueError(item)
    digest = str((large or item).get("oid", "")).lower()
    usable = re.fullmatch(r"[0-9a-f]{64}" if large else r"[0-9a-f]{40}", digest)
    return RemoteFile(path, size, digest if usable else "")


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", value):
        return int(value)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0


def _rate_limit_reset(response: httpx.Response) -> int:
    """Return the seconds until the quota returns, by the `RateLimit` header of a 429."""
    limit = parse_ratelimit_headers(response.headers)
    return min(limit.reset_in_seconds, 10**9) if limit else 0
