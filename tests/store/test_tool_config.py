"""MCP servers and the limits of tools, as people write them."""

import pytest

from termchat.core.errors import TermchatError
from termchat.core.tools import McpServer
from termchat.store.settings.config import load_config
from termchat.store.settings.mcp_files import load_mcp_file
from termchat.tools.mcp_variables import expand_variables
from termchat.tools.tool import ToolError

GIT = McpServer("git", "uvx", ("mcp-server-git", "80"), {"Token": "${TOKEN}", "DEBUG": "true"})
ENTRY = '{"command": "uvx", "args": ["mcp-server-git", 80], "env": {"Token": "${TOKEN}", "DEBUG": true}}'  # noqa: E501


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mcp.json").write_text(text, encoding)
    return load_mcp_file(tmp_path / "mcp.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"git": ENTRY}, "theme": "dark"}',
        '// mine\r\n{"inputs": [], "servers": {"git": ENTRY,},}',
        '{"git": ENTRY}',
        '{"context_servers": {"git": ENTRY}, "vim_mode": true}',
        '{"mcp": {"inputs": [], "servers": {"git": ENTRY}}}',
        '{"mcpServers": {"git": ENTRY, "old": {"command": "x", "disabled": true}}}',
    ],
)
def test_the_files_of_other_programs_give_the_same_server(tmp_path, text, encoding):
    assert read(tmp_path, text.replace("ENTRY", ENTRY), encoding) == [GIT]


def test_other_programs_keys_are_ignored_and_their_addresses_understood(tmp_path):
    text = """{"mcpServers": {
        "a": {"serverUrl": "https://a.example/mcp", "autoApprove": ["x"], "timeout": 60000},
        "b": {"type": "sse", "url": "http://b.example", "headers": {"X-Key": "k"}, "env": null},
        "c": {"url": "${BASE}/sse"}}}"""
    assert read(tmp_path, text) == [
        McpServer("a", url="https://a.example/mcp"),
        McpServer("b", url="http://b.example", headers={"X-Key": "k"}, sse=True),
        McpServer("c", url="${BASE}/sse", sse=True),
    ]


def test_zeds_older_form_is_read(tmp_path):
    text = '{"context_servers": {"a": {"command": {"path": "x", "args": ["y"], "env": {"K": 1}}}}}'
    assert read(tmp_path, text) == [McpServer("a", "x", ("y",), {"K": "1"})]


def test_opencodes_commands_and_variables_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("BASE", "https://a.example")
    (tmp_path / "key").write_text("sesame\n")
    text = """{"$schema": "x", "mcp": {
        "a": {"type": "local", "command": ["npx", "-y"], "environment": {"K": "{env:UNSET_HERE}"}},
        "b": {"type": "remote", "url": "{env:BASE}/mcp", "headers": {"K": "{file:./key}"}},
        "c": {"enabled": false}}}"""
    a, b = (expand_variables(server, tmp_path / "elsewhere") for server in read(tmp_path, text))
    assert (a.command, a.args, a.env) == ("npx", ("-y",), {"K": ""})
    assert (b.url, b.headers) == ("https://a.example/mcp", {"K": "sesame"})


def test_an_input_comes_from_a_variable_of_its_own_or_from_its_default(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("A=1")
    text = """{"inputs": [{"id": "api-key"}, {"id": "path", "default": "${workspaceFolder}"}],
        "servers": {"a": {"command": "x", "args": ["${input:path}"], "envFile": ".env",
                          "env": {"K": "${input:api-key}"}}}}"""
    [server] = read(tmp_path, text)
    with pytest.raises(ToolError, match="variable TERMCHAT_INPUT_API_KEY, which is not set"):
        expand_variables(server, tmp_path)
    monkeypatch.setenv("TERMCHAT_INPUT_API_KEY", "sesame")
    filled = expand_variables(server, tmp_path)
    assert (filled.args, filled.env) == ((str(tmp_path),), {"A": "1", "K": "sesame"})


def test_an_entry_that_cannot_be_used_costs_only_itself(tmp_path):
    text = """{"mcpServers": {"ws": {"url": "ws://a.example"}, "plugin": {"settings": {}}, "odd": 1,
        "files": {"command": "x"}}}"""
    *unusable, usable = read(tmp_path, text)
    assert usable == McpServer("files-mcp", "x")
    assert [server.name for server in unusable if server.problem] == ["ws", "plugin", "odd"]
    assert "server ws: url must start with http" in unusable[0].problem


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"mcpServers": {\n"a": {"command": "x"}\n"b": {}}}', "line 3: this is not valid JSON"),
        ("", "this is not valid JSON"),
        pytest.param("[" * 10**6, "is nested too deeply", id="deep"),
        ("[]", "is not a JSON object"),
        ('{"name": "x"}', "there is no mcpServers in it"),
        ('{"mcpServers": []}', "mcpServers must be a table"),
        ('{"mcpServers": {"a": {}}}', "server a: a server needs a command"),
        ('{"mcpServers": {"a": {"comand": "x"}}}', "Did you mean command?"),
        ('{"mcpServers": {"a": {"url": "a.example"}}}', "url must start with http"),
        ('{"mcpServers": {"a": {"command": "x", "args": [[]]}}}', "each of args must be text"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["C:\\Users\\me"]}}}', "Double each"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "a is there twice"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, text, problem):
    with pytest.raises(TermchatError, match="mcp.json.*" + problem.replace("?", r"\?")):
        read(tmp_path, text)


def test_the_config_names_servers_files_and_limits(tmp_path):
    (tmp_path / "config.toml").write_text("""
        [tools]
        max-rounds = "3"
        mcp_files = "mcp.json"
        [mcp_servers.git]
        command = "uvx"
        args = ["mcp-server-git", 80]
        env = { Token = "${TOKEN}", DEBUG = true }""")
    tools = load_config(tmp_path / "config.toml").tools
    assert (tools.max_rounds, tools.mcp_files) == (3, (tmp_path / "mcp.json",))
    assert tools.servers == (GIT,)
