"""MCP servers and the limits of tools, as people write them."""

import pytest

from termchat.core.errors import TermchatError
from termchat.core.tools import McpServer
from termchat.store.settings.config import load_config
from termchat.store.settings.tools import load_mcp_file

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
