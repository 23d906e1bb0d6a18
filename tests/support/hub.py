"""A model hub on loopback, which can be told to misbehave."""

import hashlib
import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_LISTING = re.compile(r"/api/models/([^/]+/[^/]+)/tree/[^/]+")
_FILE = re.compile(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)")


@dataclass(frozen=True)
class Request:
    path: str
    range: str | None
    authorization: str | None


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict[str, str]
    cut_after: int | None = None
    """Drop the connection after this many bytes of the body."""
    hold: threading.Event | None = None
    """With `cut_after`: wait there for this event, then send the rest."""


Fault = Callable[[Reply], None]
"""Changes a reply before it is sent."""


def status(code: int, **headers: str) -> Fault:
    def fault(reply: Reply) -> None:
        reply.status, reply.body = code, b"{}"
        reply.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    return fault


def cut(after: int, hold: threading.Event | None = None) -> Fault:
    def fault(reply: Reply) -> None:
        reply.cut_after, reply.hold = after, hold

    return fault


def flipped_bit(reply: Reply) -> None:
    reply.body = reply.body[:-1] + bytes([reply.body[-1] ^ 1])


class Hub:
    def __init__(self, url: str) -> None:
        self.url = url
        self.repos: dict[str, dict[str, bytes]] = {}
        self.requests: list[Request] = []
        self.page_size = 1000
        self.honours_range = True
        self.storage: Hub | None = None
        """Another host, to which downloads are redirected."""
        self._faults: list[tuple[str, Fault]] = []

    def add(self, repo: str, files: Mapping[str, bytes]) -> None:
        self.repos.setdefault(repo, {}).update(files)

    def fail(self, part_of_path: str, fault: Fault, times: int = 1) -> None:
        self._faults += [(part_of_path, fault)] * times

    def recover(self) -> None:
        self._faults.clear()

    def downloads(self, name: str = "") -> list[Request]:
        return [r for r in self.requests if "/resolve/" in r.path and r.path.endswith(name)]

    def answer(self, request: Request, query: str) -> Reply:
        self.requests.append(request)
        reply = Reply(404, b"{}", {})
        if (match := _LISTING.fullmatch(request.path)) and match[1] in self.repos:
            cursor = int(parse_qs(query).get("cursor", ["0"])[0])
            reply = self._listing(match[1], request.path, cursor)
        elif (match := _FILE.fullmatch(request.path)) and match[2] in self.repos.get(match[1], {}):
            reply = self._file(self.repos[match[1]][match[2]], request)
        for index, (part, fault) in enumerate(self._faults):
            if part in request.path:
                del self._faults[index]
                fault(reply)
                break
        return reply

    def _listing(self, repo: str, path: str, cursor: int) -> Reply:
        entries: list[object] = [{"type": "directory", "path": "docs", "size": 0}]
        entries += [_entry(name, content) for name, content in self.repos[repo].items()]
        end = cursor + self.page_size
        following = {"Link": f'<{self.url}{path}?cursor={end}>; rel="next"'}
        body = json.dumps(entries[cursor:end]).encode()
        return Reply(200, body, following if end < len(entries) else {})

    def _file(self, content: bytes, request: Request) -> Reply:
        if self.storage:
            self.storage.repos = self.repos
            return Reply(302, b"", {"Location": self.storage.url + request.path})
        if not request.range or not self.honours_range:
            return Reply(200, content, {})
        start, size = int(request.range.removeprefix("bytes=").rstrip("-")), len(content)
        if start >= size:
            return Reply(416, b"", {"Content-Range": f"bytes */{size}"})
        return Reply(206, content[start:], {"Content-Range": f"bytes {start}-{size - 1}/{size}"})


def _entry(path: str, content: bytes) -> dict[str, object]:
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry: dict[str, object] = {"type": "file", "path": path, "size": len(content), "oid": blob}
    if path.endswith((".gguf", ".safetensors")):
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}
    return entry


@contextmanager
def serving() -> Iterator[Hub]:
    """Give its `url` as `HF_ENDPOINT`. It also answers as a proxy, for its own repositories."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address = urlsplit(self.path)
            headers = self.headers["Range"], self.headers["Authorization"]
            reply = hub.answer(Request(unquote(address.path), *headers), address.query)
            with suppress(ConnectionError):
                self._send(reply)

        def _send(self, reply: Reply) -> None:
            self.send_response(reply.status)
            for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut_after])
            if reply.hold and reply.hold.wait(60):
                self.wfile.write(reply.body[reply.cut_after :])

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub = Hub(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
