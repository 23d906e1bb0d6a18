"""oterm on Ollama as a contender."""

import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import native
from benchmarks.app import SIZE
from benchmarks.servers import MODEL, ollama_with
from tests.support.peers import find_peer
from tests.support.terminal import Terminal

PROGRAM = find_peer("ollama") and find_peer("oterm")
# Opens oterm on a new chat, without its splash screen or its check for updates on the network.
_LAUNCHER = """
import asyncio, json, sys
from oterm.config import appConfig
appConfig.set("splash-screen", False)
from oterm.app import oterm
from oterm.store.store import Store
from oterm.types import ChatModel

async def up_to_date():
    return True, None, None

async def create():
    await (await Store.get_store()).save_chat(ChatModel(**json.loads(sys.argv[1])))

oterm.is_up_to_date = up_to_date
asyncio.run(create())
oterm.app.run()
"""


def on_screen(program: Path, path: Path, prompt: str, count: int) -> float:
    """From when Ollama starts to work until oterm stores the reply, which it does last."""
    python = program.resolve().with_name("python")
    chat = {"name": "bench", "model": MODEL, "parameters": {"max_tokens": count, "seed": 1}}
    with tempfile.TemporaryDirectory() as home, ollama_with(Path(home), path) as ollama:
        (runner,) = psutil.Process(ollama.process.pid).children()
        env = ollama.environment | {"OTERM_DATA_DIR": home}
        with Terminal(
            python, "-c", _LAUNCHER, json.dumps(chat), env=env, size=SIZE, cwd=home
        ) as term:
            term.wait_for_output("bench")
            term.idle(3)
            term.type(prompt)
            term.idle(1)
            resting = runner.cpu_times().user
            term.press("enter")
            term.wait_until(lambda: runner.cpu_times().user > resting + 0.1)
            started = time.perf_counter()
            while (reply := _stored_reply(Path(home))) is None:
                assert term.process.poll() is None and time.perf_counter() < started + 300
                term.idle(0.1)
            elapsed = time.perf_counter() - started
    return native.token_count(path, reply) / elapsed


def _stored_reply(home: Path) -> str | None:
    with closing(sqlite3.connect(home / "store.db")) as store:
        row = store.execute("SELECT text FROM message WHERE author = 'assistant'").fetchone()
    return str(row[0]) if row else None
