"""Finds and runs the other programs that tests and benchmarks compare termchat with."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import platformdirs
import psutil

# Found at import, before each test is given a home of its own.
PEERS = Path(os.environ.get("TERMCHAT_PEERS") or platformdirs.user_cache_path("termchat-peers"))
_STARTS_WITHIN_S = 60


def find_peer(name: str) -> Path | None:
    """A program on the PATH, or in `$TERMCHAT_PEERS/<package>/bin`."""
    folders = [os.environ.get("PATH", ""), *map(str, sorted(PEERS.glob("*/bin")))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None


@dataclass(frozen=True)
class Ollama:
    program: Path
    url: str
    home: Path
    environment: dict[str, str]
    process: subprocess.Popen[bytes]

    @property
    def models(self) -> Path:
        return Path(self.environment["OLLAMA_MODELS"])

    def run(self, *arguments: str) -> str:
        command = [self.program, *arguments]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=True
        ).stdout

    def create(self, name: str, *files: Path) -> None:
        """Add a model from its GGUF file and, if it has one, its projector."""
        modelfile = self.home / "Modelfile"
        modelfile.write_text("".join(f"FROM {file}\n" for file in files))
        self.run("create", name, "-f", str(modelfile))


@contextmanager
def ollama_server(home: Path, **settings: str) -> Iterator[Ollama]:
    """`ollama serve` on a free loopback port. All it keeps is under `home`, which may be reused."""
    program = find_peer("ollama")
    if program is None:
        raise FileNotFoundError(f"ollama is neither on the PATH nor under {PEERS}")
    home.mkdir(parents=True, exist_ok=True)
    address = f"127.0.0.1:{free_port()}"
    environment = {key: value for key, value in os.environ.items() if "OLLAMA" not in key} | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
        **settings,
    }
    with (home / "serve.log").open("ab") as log:
        process = subprocess.Popen(
            [program, "serve"], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        server = Ollama(program, f"http://{address}", home, environment, process)
        _wait_until_up(server)
        yield server
    finally:
        _end(process)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_until_up(server: Ollama) -> None:
    deadline = time.monotonic() + _STARTS_WITHIN_S
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            httpx.get(f"{server.url}/api/version", trust_env=False).raise_for_status()
            return
        time.sleep(0.05)
    raise RuntimeError(f"ollama did not start; see {server.home / 'serve.log'}")


def _end(process: subprocess.Popen[bytes]) -> None:
    """End the server, and any runner of its own that outlives it."""
    runners = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for runner in runners:
        with suppress(psutil.NoSuchProcess):
            runner.kill()
