import json
import subprocess

from tests.remote.driving import DONE, chunk, saying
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


def test_the_shown_prompt_holds_a_servers_tools(tmp_path):
    time = {"command": str(TERMCHAT).replace("bin/termchat", "bin/mcp-server-time")}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": time}}))
    flags = ("-m", tiny_model(tmp_path / "tiny.gguf"), "--ctx", "4096", "--mcp-config", "mcp.json")
    assert "time_get_current_time" in run(tmp_path, "Hi", "--show-prompt", *flags).stdout


def test_a_schema_may_be_given_inline(tmp_path):
    flags = ("-m", tiny_model(tmp_path / "tiny.gguf", says=None), "--threads", "1")
    done = run(tmp_path, "Rate it", *flags, "--schema", '{"enum": [3, 4]}')
    assert json.loads(done.stdout) in (3, 4)
