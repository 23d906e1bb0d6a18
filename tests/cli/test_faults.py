"""Every command, when its output cannot be written or its model is damaged under it."""

import os
import signal
import subprocess

import pytest

from tests.support.serving import TERMCHAT
from tests.support.tiny import tiny_model

CHAT = '[[messages]]\nrole = "user"\ntext = "{}"\n'
SMALL = ("--threads", "1", "--max-tokens", "3")


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "tiny.gguf")


def shell(redirection, *arguments):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *TERMCHAT, *map(str, arguments)]
    return subprocess.run(command, input="", capture_output=True, text=True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has it")  # noqa: PTH110
@pytest.mark.parametrize(
    "line", ["run hi", "run hi --json", "sessions", "sessions export long", "--help"]
)
def test_output_to_a_full_disk_is_one_line_of_error(line, model, folders):
    folders.sessions.mkdir(parents=True)
    (folders.sessions / "long.toml").write_text(CHAT.format("word " * 100_000))
    flags = ("-m", model, *SMALL) if line.startswith("run") else ()
    done = shell(">/dev/full", *line.split(), *flags)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("termchat: Cannot write the output: No space left")


def test_a_closed_stdout_is_an_error_and_a_closed_stderr_is_not():
    assert "Cannot write the output" in shell(">&-", "--version").stderr
    assert shell("2>&-", "sessions").returncode == 0


def test_a_usage_error_shows_no_escape_sequence():
    done = shell("", "run", "hi", "name\x1b]0;title\a\x9b2J.txt")
    assert done.returncode == 2 and "name␛]0;title␇\ufffd2J.txt" in done.stderr


def test_a_model_cut_short_in_mid_reply_is_given_as_the_cause(model):
    command = [*TERMCHAT, "run", "hi", "-m", model, "--threads", "2", "--ignore-eos"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.read(1)
        os.truncate(model, 100)
        _, said = process.communicate()
    assert process.returncode == -signal.SIGBUS and said.count(b"was cut short") == 1
