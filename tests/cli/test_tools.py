import json
import signal
import subprocess

import psutil
import pytest

from tests.remote.driving import DONE, chunk, saying
from tests.support.samples import write_files
from tests.support.sandbox import needs_sandbox, processes_with
from tests.support.serving import Answer, scripted_remote
from tests.support.terminal import TERMCHAT
from tests.support.tiny import tiny_model


def run(folder, *arguments):
    command = [TERMCHAT, "run", *arguments]
    return subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, check=True)


def test_only_what_is_allowed_runs_and_both_outcomes_are_reported(tmp_path):
    (tmp_path / "note.txt").write_text("Pier")
    wanted = {"files_read": {"path": "note.txt"}, "files_write": {"path": "a", "content": "b"}}
    calls = [{"function": {"name": name, "arguments": given}} for name, given in wanted.items()]
    with scripted_remote() as remote:
        remote.replies(Answer([chunk(tool_calls=calls), DONE]), saying("Read."))
        flags = ("--remote", remote.url, "--tools", "files", "--allow", "files.read", "--json")
        done = run(tmp_path, "Go", *flags)
    read, write = json.loads(done.stdout)["tool_calls"]
    assert read == {
        "name": "files.read",
        "arguments": {"path": "note.txt"},
        "result": "Pier",
        "error": None,
    }
    assert write["error"] == "denied" and not (tmp_path / "a").exists()
    assert 'files.read {"path": "note.txt"}: done.' in done.stderr
    assert "--allow files.write" in done.stderr


def test_a_remote_gets_the_instructions_and_a_named_file_but_no_guess(tmp_path):
    files = {"AGENTS.md": "Use tabs.", "pier.txt": "It is open.", "tides.txt": "High water: six"}
    write_files(folder := tmp_path / "harbour", files)
    with scripted_remote() as remote:
        remote.replies(saying("Yes."), saying("No."))
        flags = ("--remote", remote.url, "--tools", "files", "--allow", "files.read")
        named, _ = (run(folder, text, *flags) for text in ("Is pier.txt right?", "High water?"))
        first, second = (str(each.body) for each in remote.requests if "chat" in each.target)
    assert "AGENTS.md, pier.txt: sent from the working folder" in named.stderr
    assert "Use tabs." in first and "It is open." in first and "six" not in first + second


def test_the_shown_prompt_holds_a_servers_tools(tmp_path):
    time = {"command": str(TERMCHAT).replace("bin/termchat", "bin/mcp-server-time")}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": time}}))
    flags = ("-m", tiny_model(tmp_path / "tiny.gguf"), "--ctx", "4096", "--mcp-config", "mcp.json")
    assert "time_get_current_time" in run(tmp_path, "Hi", "--show-prompt", *flags).stdout


def test_a_schema_may_be_given_inline(tmp_path):
    flags = ("-m", tiny_model(tmp_path / "tiny.gguf", says=None), "--threads", "1")
    done = run(tmp_path, "Rate it", *flags, "--schema", '{"enum": [3, 4]}')
    assert json.loads(done.stdout) in (3, 4)


def calling(name, **arguments):
    return Answer([chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}}]), DONE])


def termchat(folder, *arguments):
    return subprocess.run(
        [TERMCHAT, *arguments], cwd=folder, input="", capture_output=True, text=True, check=False
    )


def add_soap(folder, *flags):
    (folder / "list.txt").write_text("milk\n")
    with scripted_remote() as remote:
        remote.replies(calling("files_append", path="list.txt", text="soap"), saying("Added."))
        tools = ("--tools", "files", "--allow", "files")
        return termchat(folder, "run", "Add soap", "--remote", remote.url, *tools, *flags)


def test_a_runs_changes_are_shown_and_reverted(tmp_path, folders):
    done = add_soap(tmp_path, "--save")
    (saved,) = folders.sessions.glob("*.toml")
    assert "files_changed = 1" in saved.read_text()
    assert done.stdout == "Added.\n" and "1 file changed" in done.stderr
    assert termchat(tmp_path, "changes").stdout == "list.txt\n@ line 1\n milk\n+soap\n"
    assert termchat(tmp_path, "revert").returncode != 0
    assert "Reverted 1 file" in termchat(tmp_path, "revert", "--yes").stderr
    assert (tmp_path / "list.txt").read_text() == "milk\n"
    assert "files_changed" not in saved.read_text()


def test_an_unsaved_runs_record_has_none_of_its_words_and_can_be_removed(tmp_path, folders):
    add_soap(tmp_path)
    kept = b"".join(path.read_bytes() for path in folders.changes.glob("*/*"))
    assert b"milk" in kept and b"soap" not in kept and b"Added" not in kept
    assert "record of 1 turn" in termchat(tmp_path, "changes", "--forget").stderr
    assert not list(folders.changes.iterdir())


@pytest.mark.parametrize("asking", [["Go"], ["--batch", "prompts.txt"]], ids=["one", "batch"])
def test_a_job_left_unfinished_at_the_limit_of_rounds_is_a_failure(tmp_path, folders, asking):
    folders.config.mkdir()
    folders.config_file.write_text("[tools]\nmax_rounds = 1")
    (tmp_path / "prompts.txt").write_text("Go\n")
    with scripted_remote() as remote:
        remote.replies(calling("files_list"), calling("files_list"), saying("More is left."))
        flags = ("--remote", remote.url, "--tools", "files", "--allow", "files", "--json")
        done = termchat(tmp_path, "run", *asking, *flags)
    answer = json.loads(done.stdout)
    assert [call["error"] for call in answer["tool_calls"]] == [None, "not run"]
    assert (answer["text"], answer["finish_reason"]) == ("More is left.", "rounds")
    assert done.returncode == 1 and "After 1 round of calls" in done.stderr


@pytest.mark.parametrize(
    "ending", [signal.SIGHUP, pytest.param(signal.SIGKILL, marks=needs_sandbox)], ids=str
)
def test_a_command_ends_with_run_and_what_it_did_can_be_reverted(tmp_path, folders, ending):
    folders.config.mkdir()
    folders.config_file.write_text("[tools]\nunconfined_shell = true")
    (tmp_path / "list.txt").write_text("milk\n")
    with scripted_remote() as remote:
        seconds = f"60.04{ending:d}"  # the other case may be running beside this one
        remote.replies(calling("shell_run", command=f": > list.txt; echo begun; sleep {seconds}"))
        flags = ("--remote", remote.url, "--tools", "shell", "--allow", "shell")
        pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup
        with subprocess.Popen([TERMCHAT, "run", "Go", *flags], cwd=tmp_path, **pipes) as process:
            assert b"begun\n" in iter(process.stderr.readline, b"")
            commands = processes_with(seconds)
            process.send_signal(ending)
            process.communicate(timeout=30)
    assert commands and not psutil.wait_procs(commands, 10)[1]
    assert termchat(tmp_path, "revert", "--yes").returncode == 0
    assert (tmp_path / "list.txt").read_text() == "milk\n"
