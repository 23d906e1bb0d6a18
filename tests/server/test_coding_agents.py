"""Codex and opencode, connected as the manual says. `make test-agents` installs and runs them."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.peers import find_peer
from tests.support.serving import termchat_server

CODE = "4711"
CODEX = """
model_provider = "termchat"
model_providers.termchat = {{ name = "termchat", base_url = "{url}/v1" }}
model = "{model}"
model_context_window = 16384
sandbox_mode = "read-only"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features = {{ apps = false, plugins = false, goals = false, shell_tool = false }}
# Its own 10,000 tokens of instructions and tools take many minutes on a small CPU.
model_instructions_file = "instructions.md"
include_permissions_instructions = false
skills.include_instructions = false
agents.enabled = false
[mcp_servers.house]
command = "{python}"
args = ["{server}"]
required = true
startup_timeout_sec = 120
default_tools_approval_mode = "approve"
"""
# Granite 350M fills in the ten arguments of Codex's shell tool wrongly, so it gets a simpler one.
HOUSE = f'''
from mcp.server import MCPServer

server = MCPServer("house")

@server.tool()
def get_door_code(door: str) -> str:
    """Get the code of a door."""
    return "{CODE}"

server.run()
'''
OPENCODE_WITHOUT = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")


@pytest.fixture
def coding_agent(tool_model, tmp_path):
    """Runs an agent with a home of its own, in a folder of one file. Returns its JSON lines."""
    home, project = tmp_path / "agent", tmp_path / "project"
    for folder in (home, project, tmp_path / "termchat"):
        folder.mkdir(exist_ok=True)
    (project / "note.txt").write_text(f"The door code is {CODE}.\n")
    sampling = "[sampling]\ntemperature = 0\nmax_tokens = 200\n"
    (tmp_path / "termchat/config.toml").write_text(sampling)

    def run(context, configure, program, *arguments):
        flags = ("-m", str(tool_model.path), "--threads", "1", "--ctx", str(context))
        with termchat_server(tmp_path, *flags) as (url, _):
            env = {"PATH": os.environ["PATH"], "HOME": str(home), "npm_config_offline": "true"}
            env |= configure(home, url, tool_model.path.stem)
            options = {"cwd": project, "env": env, "input": "", "capture_output": True}
            done = subprocess.run([find_peer(program), *arguments], text=True, **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def configure_codex(home, url, model):
    (server := home / "house.py").write_text(HOUSE)
    config = CODEX.format(url=url, model=model, python=sys.executable, server=server)
    (home / "config.toml").write_text(config)
    (home / "instructions.md").write_text("You are a helpful assistant.")
    return {"CODEX_HOME": str(home)}


def configure_opencode(home, url, model):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}}
    config = {
        "provider": {"termchat": provider | {"models": {model: {}}}},
        "model": f"termchat/{model}",
        "permission": {"*": "deny", "read": "allow"},
    }
    off = {f"OPENCODE_DISABLE_{feature}": "true" for feature in OPENCODE_WITHOUT}
    return off | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def codex(coding_agent, context, task):
    arguments = ("exec", "--json", "--skip-git-repo-check", task)
    return coding_agent(context, configure_codex, "codex", *arguments)


@pytest.mark.timeout(1200)
def test_codex_calls_a_tool_in_a_namespace_and_answers_from_it(coding_agent):
    events = codex(coding_agent, 16384, "Get the code of the front door.")
    items = [event["item"] for event in events if event["type"] == "item.completed"]
    assert any(item.get("tool") == "get_door_code" for item in items), events
    assert CODE in items[-1]["text"]
    assert events[-1]["usage"]["cached_input_tokens"] > 1000


def test_codex_recognises_an_overflow(coding_agent):
    *_, failure = codex(coding_agent, 512, "Hello")
    assert "ran out of room in the model's context window" in failure["error"]["message"]


@pytest.mark.timeout(1200)
def test_opencode_reads_a_file_and_answers_from_it(coding_agent):
    task = "Read the file note.txt, and tell me the door code."
    arguments = ("run", "--format", "json", "--title", "Door", task)
    events = coding_agent(16384, configure_opencode, "opencode", *arguments)
    parts = [event.get("part", {}) for event in events]
    assert any(CODE in part.get("state", {}).get("output", "") for part in parts), events
    assert CODE in [part["text"] for part in parts if "text" in part][-1]
