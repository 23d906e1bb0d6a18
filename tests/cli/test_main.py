import os
import subprocess
import sys
from pathlib import Path

import termchat
from termchat.cli.paths import HomePath, matching
from termchat.core.sampling import SAMPLING
from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import tiny_model


def call(*arguments, **variables):
    command, env = [TERMCHAT, *arguments], os.environ | variables
    return subprocess.run(command, env=env, input="", capture_output=True, text=True)


def test_version_and_help():
    assert call("--version").stdout == f"termchat {termchat.__version__}\n"
    shown = call("--help").stdout
    assert all(word in shown for word in ("termchat -c", "doctor", "--temperature", "--kv-type"))
    page = call("run", "--help-sampling").stdout
    assert "--tail-free-z" not in shown and "--help-sampling" in shown
    assert all(f"--{name.replace('_', '-')} " in page for name in SAMPLING)


def test_a_question_in_place_of_a_command_points_to_run():
    assert "termchat run 'what is 2+2'" in call("what is 2+2").stderr
    assert "Did you mean models?" in call("modles").stderr


def test_the_shell_completes_commands_flags_and_models(folders):
    folders.models.mkdir(parents=True)
    tiny_model(folders.models / "tiny.gguf")

    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return call(_TERMCHAT_COMPLETE="bash_complete", **words).stdout.split()

    assert complete("termchat doc") == ["plain,doctor"]
    assert complete("termchat run --min") == ["plain,--min-p"]
    assert complete("termchat -m ti") == ["plain,tiny"]


def test_misplaced_flags_and_a_missing_terminal_are_wrong_usage():
    misplaced, piped = call("-m", "x", "run", "hi"), call()
    assert (misplaced.returncode, piped.returncode) == (2, 2)
    assert "Put -m after run" in misplaced.stderr and "termchat run" in piped.stderr


def test_on_windows_a_prompt_is_left_as_it_was_typed(folders, tmp_path):
    as_on_windows = (
        "import click.core, os, types, termchat.cli.main as cli\n"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "cli.main()"
    )
    model = tiny_model(tmp_path / "tiny.gguf")
    prompt = "~/notes, $HOME and *"
    command = [sys.executable, "-c", as_on_windows, "run", "-m", model, "--show-prompt", prompt]
    assert prompt in subprocess.check_output(command, input="", text=True)


def test_paths_are_expanded_where_the_shell_has_not():
    for name in ("b.json", "a.json", "[ab].json"):
        (Path.home() / name).touch()
    typed = [HomePath().convert(f"~/{n}", None, None) for n in ("?.json", "[ab].json", "*.zip")]
    found = [str(path.relative_to(Path.home())) for path in matching(typed)]
    assert found == ["a.json", "b.json", "[ab].json", "*.zip"]


def test_launching_the_app_imports_nothing_heavy():
    code = "import sys, termchat.cli.main, termchat.cli.app, termchat.ui.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"llama_cpp", "numpy", "PIL", "httpx", "huggingface_hub", "starlette", "jinja2", "gguf"}
    assert "textual" in loaded and not heavy & set(loaded)


def test_doctor_reports_a_sound_installation_in_a_terminal():
    with Terminal(TERMCHAT, "doctor", size=(200, 60)) as term:
        assert term.wait_for_exit() == 0
        expected = ("llama-cpp-python", "built for", "GPU", "sessions", "clipboard", "half-blocks")
        assert all(word in term.screen for word in expected)


def test_doctor_names_every_file_that_does_not_parse(folders):
    bad = [folders.config_file, folders.themes / "t.toml", folders.sessions / "s.toml"]
    for path in [*bad, folders.models / "m.gguf"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("this is = = not what it should be")
    done = call("doctor")
    assert done.returncode == 1 and "4 problems" in done.stdout
    assert all(name in done.stdout for name in ("config.toml", "t.toml", "s.toml", "m.gguf"))
