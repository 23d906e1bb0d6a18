"""Kills the real app at seeded random moments, and checks what it leaves behind.

python -m tests.terminal.drill 200
"""

import random
import re
import sys
import tempfile
import time
from pathlib import Path

from termchat.store.session_file import SessionFile
from termchat.store.toml_file import read_toml
from tests.support.serving import environment
from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import tiny_model

_LATEST_KILL_S = 1.5


def drill(home: Path, kills: int, seed: int = 0) -> int:
    """Returns how many messages were seen to be sent. A tiny model keeps the app busy saving."""
    chance, sent = random.Random(seed), set()
    flags = ("-m", tiny_model(home / "tiny.gguf"), "--threads", "1", "--max-tokens", "60")
    for round_ in range(kills):
        with Terminal(TERMCHAT, *flags, env=environment(home), size=(80, 45)) as term:
            term.wait_for("❯")
            deadline, number = time.monotonic() + chance.uniform(0, _LATEST_KILL_S), 0
            while (left := deadline - time.monotonic()) > 0:
                number += 1
                term.type(f" message-{round_}-{number}.\r")
                term.idle(min(left, chance.uniform(0.01, 0.2)))
            term.process.kill()
            # The transcript's messages are indented, unlike the title, and lie above the composer.
            transcript = term.screen.partition("❯")[0]
            sent |= set(re.findall(r"(?m)^ {2,3}(message-\d+-\d+\.)", transcript))
        conversations = [SessionFile(path).read() for path in home.glob("termchat/sessions/*.toml")]
        for path in home.glob("termchat/state/**/*.toml"):
            read_toml(path, "config")
        kept = " ".join(m.text for each in conversations for m in each.messages.values())
        lost = [message for message in sent if message not in kept]
        assert not lost, f"kill {round_} of seed {seed} lost {lost}"
    return len(sent)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        count = drill(Path(folder), int(sys.argv[1]))
    print(
        f"{sys.argv[1]} kills: every file opens, and all {count} messages seen as sent are there."
    )
