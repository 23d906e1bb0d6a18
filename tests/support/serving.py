"""Servers on loopback: the real ones, termchat's over a puppet engine, and a scripted remote."""

import json
import os
import queue
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from termchat.core.protocol import Cancel, Generate, Load, ModelInfo, ModelLoaded
from termchat.runtime.runtime import Runtime
from termchat.runtime.workspace import Flags, Workspace
from termchat.server.access import AccessPolicy
from termchat.server.running import Server, listen, url_of
from tests.support.peers import find_peer, free_port

PATIENCE_S = 120
TERMCHAT = (sys.executable, "-m", "termchat")
# Each client would otherwise read every root certificate, and a benchmark would time that.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def environment(home: Path, **variables: str) -> dict[str, str]:
    """For a process that must see none of the developer's files, models or keys."""
    prefixes = ("HF_", "LLAMA_", "OLLAMA_", "TERMCHAT_", "XDG_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    return kept | {"HOME": str(home), "TERMCHAT_HOME": str(home / "termchat")} | variables


@contextmanager
def _ended(process: subprocess.Popen) -> Iterator[subprocess.Popen]:
    with process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


@contextmanager
def termchat_server(home: Path, *flags: str, **variables: str):
    """`termchat serve` as a process. Yields its URL and the process, perhaps still loading."""
    command = [*TERMCHAT, "serve", "--port", "0", *flags]
    env = environment(home, **variables)
    with _ended(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)) as process:
        yield process.stdout.readline().split()[-1], process


@contextmanager
def llama_server(home: Path, model: Path, *flags: str) -> Iterator[str]:
    """Yields its URL once it listens, which is before the model has loaded. A folder is routed."""
    port = free_port()
    source = "--models-dir" if model.is_dir() else "-m"
    command = [find_peer("llama-server"), source, model, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def listening() -> bool:
        assert process.poll() is None, "llama-server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with _ended(subprocess.Popen([*command, *flags], env=environment(home), **quiet)) as process:
        wait_for(listening)
        yield f"http://127.0.0.1:{port}"


def client(url: str, **options) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=PATIENCE_S, trust_env=False, verify=_TLS, **options)


class Puppet:
    """An engine that does only what the test tells it to."""

    def __init__(self) -> None:
        self.commands: queue.SimpleQueue = queue.SimpleQueue()
        self.closed = False

    def start(self, listener) -> "Puppet":
        self.post = listener
        return self

    def submit(self, command) -> None:
        self.commands.put(command)

    def close(self) -> None:
        self.closed = True

    def expect(self, kind: type[Load | Generate | Cancel]):
        command = self.commands.get(timeout=PATIENCE_S)
        assert isinstance(command, kind), command
        return command

    def load(self, *, vision: bool = True, parallel: int = 1) -> Load:
        command = self.expect(Load)
        info = ModelInfo(command.model.name, 512, vision, "CPU", parallel=parallel)
        self.post(ModelLoaded(command.id, info))
        return command


@contextmanager
def server_over(
    puppet: Puppet | None, *, model="", key="", capacity=8, origins=(), **loading: object
):
    """termchat's server on a thread, over the real engine if there is no puppet. Yields its URL."""
    workspace = Workspace(Flags(model=model, loading=loading))
    access = AccessPolicy("127.0.0.1", key, origins=origins)
    server = Server(Runtime(workspace, puppet and puppet.start), access, capacity)
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(PATIENCE_S)


STALL, DROP = object(), object()
"""In an `Answer`: send nothing until the client leaves; close the connection unannounced."""


@dataclass
class Answer:
    pieces: list
    """Bytes to send, events to wait for, `STALL` or `DROP`."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})

    @classmethod
    def whole(cls, content: object, status: int = 200) -> "Answer":
        return cls([json.dumps(content).encode()], status, {"Content-Type": "application/json"})


@dataclass(frozen=True)
class Received:
    target: str
    authorization: str | None
    body: dict


@dataclass
class ScriptedRemote:
    url: str
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """By path, in turn. The last is repeated."""
    requests: list[Received] = field(default_factory=list)
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set once a client has left a stall."""

    def lists(self, *ids: str, **details: object) -> None:
        data = [{"id": id_, **details} for id_ in ids]
        self.answers["/v1/models"] = [Answer.whole({"data": data})]

    def replies(self, *answers: Answer) -> None:
        self.answers["/v1/chat/completions"] = list(answers)


@contextmanager
def scripted_remote() -> Iterator[ScriptedRemote]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            remote.requests.append(Received(self.path, self.headers["Authorization"], body))
            answers = remote.answers.get(self.path.partition("?")[0], [Answer.whole({}, 404)])
            self.close_connection = True
            with suppress(ConnectionError):
                self._send(answers.pop(0) if len(answers) > 1 else answers[0])

        def do_POST(self) -> None:
            self.do_GET()

        def _send(self, answer: Answer) -> None:
            self.send_response(answer.status)
            for name, value in (answer.headers | {"Transfer-Encoding": "chunked"}).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in (*answer.pieces, b""):
                if isinstance(piece, threading.Event):
                    piece.wait(PATIENCE_S)
                    continue
                if piece is STALL:
                    with suppress(ConnectionError):
                        self.rfile.read(1)
                    remote.abandoned.set()
                if piece in (STALL, DROP):
                    return
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        remote = ScriptedRemote(f"http://127.0.0.1:{server.server_port}")
        remote.lists("model")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield remote
        finally:
            server.shutdown()
