import io
import json
import signal
import subprocess
import sys
import threading

import pyte
import pytest
from click.testing import CliRunner

from termchat.cli.models import models, pull
from termchat.cli.progress import ProgressPrinter
from termchat.models.catalog.starters import EMBEDDER
from termchat.models.progress import PullProgress
from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.workspace import Flags, Workspace
from termchat.ui.models.state.listing import local_listing
from tests.models import builders
from tests.support.hub import cut
from tests.support.tiny import tiny_bert

STARTER = "unsloth/Qwen3.5-2B-GGUF"


@pytest.fixture
def hub(hub):
    hub.add("org/m", {"m-Q4_0.gguf": builders.content(builders.model)})
    return hub


@pytest.fixture
def own(folders):
    builders.projector(folders.models / "org/m/Q4_K_M/mmproj.gguf")
    return builders.model(folders.models / "org/m/Q4_K_M/m.gguf", {"general.sampling.temp": 0.6})


def run(command, *arguments, typed=None):
    return CliRunner().invoke(command, arguments, input=typed)


def test_pull_prints_the_name_alone_and_plain_progress_on_stderr(hub):
    result = run(pull, "org/m")
    assert result.stdout == "org/m:Q4_0\n"
    assert result.stderr.endswith("Downloading org/m:Q4_0: 17 kB of 17 kB\n")
    assert "\r" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "config", "comes"),
    [
        (["--embedder"], "", True),
        (["org/m", "--embedder"], "", True),
        ([STARTER], "", True),
        ([STARTER, "--no-embedder"], "", False),
        ([STARTER], "embedder = 'mine'", False),
        (["org/m"], "", False),
    ],
)
def test_the_embedder_comes_when_asked_for_and_with_a_starter(
    hub, folders, tmp_path, arguments, config, comes
):
    hub.add(STARTER, {"m-Q4_0.gguf": builders.content(builders.model)})
    hub.add(EMBEDDER.reference, {"e-Q8_0.gguf": tiny_bert(tmp_path / "e.gguf").read_bytes()})
    folders.config_file.parent.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(config)
    result = run(pull, *arguments)
    assert result.exit_code == 0
    assert (EMBEDDER.reference in run(models).stdout) == comes
    assert (EMBEDDER.reference in result.stdout) == ("--embedder" in arguments)
    assert ("With it comes a 223 MB model" in result.stderr) == (comes and STARTER in arguments)
    assert not ModelResolver(Workspace(Flags())).usual().startswith(EMBEDDER.reference)


def test_a_starter_is_pulled_even_if_the_embedder_cannot_be(hub):
    hub.add(STARTER, {"m-Q4_0.gguf": builders.content(builders.model)})
    result = run(pull, STARTER)
    assert (result.exit_code, result.stdout) == (0, f"{STARTER}:Q4_0\n")
    assert "run termchat pull --embedder later" in result.stderr
    assert "Name a model to pull" in run(pull).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_a_pull_quietly_and_the_next_one_resumes(hub):
    hold = threading.Event()
    hub.fail(".gguf", cut(5000, hold))
    with subprocess.Popen(
        [sys.executable, "-m", "termchat", "pull", "org/m"],
        stderr=subprocess.PIPE,
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    hold.set()
    assert process.returncode == 130
    assert run(pull, "org/m").exit_code == 0
    assert hub.downloads()[-1].range is not None


def test_on_a_terminal_one_line_is_redrawn_and_then_cleared(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with ProgressPrinter(terminal) as show:
        show(PullProgress("downloading", "m", 10**9, 2 * 10**9, 1e7))
        show(PullProgress("retrying", "m", 0, 0, note="\x1b[2J"))
    assert "\x1b[2J" not in terminal.getvalue()
    screen = pyte.Screen(50, 4)
    first, _, rest = terminal.getvalue().partition("Retrying")
    feed = pyte.Stream(screen).feed
    feed(first.rpartition("\r")[0])
    assert screen.display[0].startswith("Downloading " + "━" * 8 + " " * 9 + "1.0 GB of 2.0 GB")
    assert not "".join(screen.display[1:]).strip()
    feed("\r" + first.rpartition("\r")[2] + "Retrying" + rest)
    assert not "".join(screen.display).strip()


def test_an_embedding_model_is_listed_as_such(own, folders):
    tiny_bert(folders.models / "bert.gguf")
    assert [row.split()[-2] for row in run(models).stdout.splitlines()] == [
        "KIND",
        "embedding",
        "chat",
    ]


def test_the_list_includes_configured_folders_and_explains_what_it_leaves_out(own, folders):
    builders.model(folders.config / "mine/\x1b[31mred.gguf")
    (folders.config / "mine/page.gguf").write_text("<html>")
    folders.config_file.write_text('model_folders = ["mine"]')
    result = run(models)
    _, red, pulled = result.stdout.splitlines()
    assert red.startswith("␛[31mred")
    assert " ".join(pulled.split()) == "org/m:Q4_K_M 21 kB Q4_K_M 4,096 yes fits termchat"
    assert "page.gguf is an HTML page" in result.stderr


def test_an_empty_list_says_how_to_get_a_model():
    assert "termchat pull" in run(models).stderr
    assert json.loads(run(models, "--json").stdout) == []


def test_json_has_the_name_path_and_projector(own):
    (listed,) = json.loads(run(models, "--json").stdout)
    assert (listed["name"], listed["path"]) == ("org/m:Q4_K_M", str(own))
    assert listed["mmproj"] == str(own.with_name("mmproj.gguf"))
    for arguments in (["--json", "show", "org/m"], ["show", "org/m", "--json"]):
        assert json.loads(run(models, *arguments).stdout) == listed | {"template": ""}


def test_show_describes_the_model(own):
    shown = run(models, "show", "org/m").stdout
    for fact in (str(own), "llama", "temperature 0.60", "for 4,096 tokens (weights"):
        assert fact in shown


def test_rm_asks_first(own):
    assert run(models, "rm", "org/m", typed="n\n").exit_code == 1
    assert own.exists()
    assert run(models, "rm", "org/m", typed="y\n").exit_code == 0
    assert not own.parent.exists()


def test_rm_takes_a_damaged_model_too(own):
    own.write_bytes(b"GGUF")
    assert run(models, "rm", "org/m", "--yes").exit_code == 0
    assert not own.parent.exists()


def test_rm_refuses_a_file_elsewhere_without_asking(tmp_path):
    path = builders.model(tmp_path / "m.gguf")
    result = run(models, "rm", str(path), typed="y\n")
    assert "not in termchat's own folder" in result.exception.message
    assert "Delete" not in result.output
    assert path.exists()


def test_the_listing_and_the_picker_agree_on_what_fits(own, folders):
    folders.config_file.write_text("loading.ctx = 16000000")
    workspace = Workspace(Flags())
    (listed,) = json.loads(run(models, "--json").stdout)
    row = local_listing(workspace, ModelResolver(workspace)).rows[0]
    assert (listed["default_context"], listed["fit"]) == (16_000_000, row.verdict)
    assert "16,000,000" in row.note
