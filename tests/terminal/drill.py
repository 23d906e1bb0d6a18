"""Kills the real termchat at seeded random moments, and checks what it leaves behind.

python -m tests.terminal.drill 1000
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from termchat.store.sessions.file import SessionFile
from termchat.store.toml_file import load_entry
from tests.store.importing import exports
from tests.support.serving import environment
from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import tiny_model
from tests.terminal.faulty import CALL_LOG, FAULT_LOG

SCENES = {
    "chat": ("--max-tokens", "60"),
    "background": ("--max-tokens", "600"),
    "tools": ("--max-tokens", "200", "--tools", "shell", "--allow", "shell.run"),
    "parts": ("--max-tokens", "20", "--ctx", "1024", "--read", "parts", "-a", "long.txt"),
    "import": ("sessions", "import", "export.zip"),
}
_FAILING_SHARES = (0, 0.05, 0.2)
_LATEST_KILL_S = 1.2
_KILLS_A_HOME, _IMPORTED = 10, 40
_NEW, _BACK = "\x0e", "\x1bOR"


def drill(home: Path, scene: str, kills: int, seed: int = 0) -> Counter[str]:
    """Each run carries on in the home of the one before. A tiny model keeps the app busy saving."""
    chance, sent = random.Random(f"{scene} {seed}"), set()
    _furnish(home)
    model = () if scene == "import" else ("-m", home / "tiny.gguf", "--threads", "1")
    env = environment(home, PYTHONPATH=str(Path(__file__).parents[2]))
    for kill in range(kills):
        faults = (chance.random(), chance.choice(_FAILING_SHARES))
        command = (sys.executable, "-m", "tests.terminal.faulty", *faults, *SCENES[scene], *model)
        with Terminal(*command, env=env, cwd=home, size=(130, 45)) as term:
            if scene == "import":
                _kill_an_import(term, home, chance)
            else:
                sent |= _type_and_kill(term, chance, kill, leaves=scene == "background")
            assert b"Traceback" not in term.output, term.output[-3000:].decode(errors="replace")
        _check(home, sent, f"kill {kill} of {scene} with seed {seed}")
    if scene == "import":
        _finish_the_import(home, env)
    logs = {"failed writes": FAULT_LOG, "calls": CALL_LOG}
    counts = {name: len((home / log).read_text().split()) for name, log in logs.items()}
    return Counter(kills=kills, messages=len(sent), **counts)


def _furnish(home: Path) -> None:
    tiny_model(home / "tiny.gguf")
    (home / "long.txt").write_text("".join(f"Line {n} of a long text.\n\n" for n in range(90)))
    chats = [exports.chatgpt()[1] | {"conversation_id": f"id-{n}"} for n in range(_IMPORTED)]
    exports.zipped(home / "export.zip", {"conversations.json": chats, **exports.GPT_FILES})
    (home / "termchat").mkdir(exist_ok=True)
    (home / "termchat/config.toml").write_text("[tools]\nunconfined_shell = true\n")
    for log in (FAULT_LOG, CALL_LOG):
        (home / log).touch()


def _type_and_kill(term: Terminal, chance: random.Random, kill: int, leaves: bool) -> set[str]:
    """Gives the messages that the screen showed as sent. Enter also accepts a rescue."""
    signs = ["❯"] if chance.random() < 0.2 else ["CPU", "was rescued"]
    term.wait_until(lambda: any(sign.encode() in term.output for sign in signs))
    deadline, sent, number = time.monotonic() + chance.uniform(0, _LATEST_KILL_S), set(), 0

    def shown() -> list[str]:
        # The transcript's messages are indented, unlike the title, and lie above the composer.
        above, composer, _ = term.screen.partition("❯")
        return re.findall(r"(?m)^ {2,3}(message-\d+-\d+\.)", above) if composer else []

    while (left := deadline - time.monotonic()) > 0:
        number += 1
        term.type(f" message-{kill}-{number}.\r")
        term.idle(min(left, chance.uniform(0.01, 0.25)))
        if leaves:
            sent.update(shown())
            term.type(chance.choice(["", _NEW, _BACK]))
    assert term.process.poll() is None, term.screen
    term.process.kill()
    term.read(0.01)
    return sent | set(shown())


def _kill_an_import(term: Terminal, home: Path, chance: random.Random) -> None:
    wanted = len(_sessions(home)) + chance.randint(1, 6)
    while term.process.poll() is None and len(_sessions(home)) < wanted:
        term.read(0.002)
    term.idle(chance.uniform(0, 0.005))
    term.process.kill()


def _finish_the_import(home: Path, env: dict[str, str]) -> None:
    subprocess.run(
        [TERMCHAT, *SCENES["import"]], env=env, cwd=home, check=True, capture_output=True
    )
    chats = [SessionFile(path).read() for path in _sessions(home)]
    files = [[f.path for m in chat.messages.values() for f in m.attachments] for chat in chats]
    assert len(chats) == _IMPORTED and len({len(chat.messages) for chat in chats}) == 1
    assert all(each == files[0] for each in files)
    assert all((home / "termchat/sessions" / path).is_file() for path in files[0] if path)


def _sessions(home: Path) -> list[Path]:
    return list(home.glob("termchat/sessions/*.toml"))


def _check(home: Path, sent: set[str], when: str) -> None:
    paths = [*_sessions(home), *home.glob("termchat/state/rescued/*.toml")]
    messages = [m for path in paths for m in SessionFile(path).read().messages.values()]
    drafts = [load_entry(path, "session").raw for path in home.glob("termchat/**/*drafts/*.toml")]
    assert not list(home.glob("termchat/**/*.damaged-*")), when
    # A message that was still waiting for its model may have gone back to the composer.
    kept = " ".join([*(m.text for m in messages), *(draft["text"] for draft in drafts)])
    assert not (lost := [text for text in sent if text not in kept]), f"{when} lost {lost}"
    ran = (home / CALL_LOG).read_text().split()
    recorded = " ".join(call.arguments for m in messages for call in m.tool_calls)
    assert len(ran) == len(set(ran)), f"{when} ran a call twice"
    assert all(call in recorded for call in ran), f"{when} ran a call that is in no file"


def _in_a_new_home(number: int) -> Counter[str]:
    with tempfile.TemporaryDirectory() as home:
        return drill(Path(home), list(SCENES)[number % len(SCENES)], _KILLS_A_HOME, number)


if __name__ == "__main__":
    total = Counter[str]()
    with ProcessPoolExecutor() as pool:
        for counts in pool.map(_in_a_new_home, range(int(sys.argv[1]) // _KILLS_A_HOME)):
            total += counts
            print(", ".join(f"{count:,} {what}" for what, count in total.items()), flush=True)
    print("Every file opens, no message that was shown as sent is lost, and no call ran twice.")
