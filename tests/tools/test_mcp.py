"""MCP servers as toolsets: real ones, and one that misbehaves."""

import json
import logging
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from PIL import Image
from starlette.responses import Response

from termchat.core.tools import McpServer, ToolSettings
from termchat.tools.mcp_variables import expand_variables
from termchat.tools.tool import StopSignal, ToolError
from termchat.tools.toolbox import Toolbox
from tests.support.mcp_server import TOOLS, entry
from tests.support.serving import wait_for


@pytest.fixture
def started(tmp_path):
    boxes = []

    def start(server, timeout_s=20):
        boxes.append(Toolbox(tmp_path, [server], ToolSettings(timeout_s=timeout_s)))
        toolset, done = boxes[-1].toolsets[server.name], threading.Event()
        toolset.start(done.set)
        assert done.wait(60)
        return toolset

    yield start
    for box in boxes:
        box.close()


def call(toolset, name, stop=None, /, **arguments):
    tool = next(tool for tool in toolset.tools if tool.name == f"{toolset.name}.{name}")
    return tool.run(arguments, stop or StopSignal())


def pid_of(toolset):
    return int(call(toolset, "pid").text.split()[0])


def test_a_server_lists_every_page_of_its_tools_without_needless_titles(started):
    own = started(entry())
    assert [tool.name for tool in own.tools] == [f"own.{name}" for name in TOOLS]
    schema = json.loads(own.tools[0].spec.parameters)
    assert schema == {"type": "object", "properties": {"title": {}}}
    assert call(own, "echo", text="楼").text == json.dumps({"text": "楼"})
    assert call(own, "fail").failed


@pytest.mark.parametrize("habit", ["empty", "repeat", "refuse"])
def test_an_empty_cursor_is_followed_wherever_it_leads(started, habit):
    assert [tool.name for tool in started(entry("own", habit)).tools] == [f"own.{n}" for n in TOOLS]


def test_a_bare_object_schema_is_not_made_to_mean_no_arguments(started):
    schema = json.loads(started(entry("own", "bare")).tools[0].spec.parameters)
    assert schema == {"type": "object"}


def test_structured_content_is_kept_unless_the_text_repeats_it(started):
    own, link = started(entry()), {"type": "resource_link", "name": "a", "uri": "file:///a"}

    def text(data, *content):
        blocks = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
        return call(own, "echo", content=blocks, structuredContent=data).text

    assert text({"rows": 2}, "Done") == 'Done\n{"rows": 2}'
    assert text({"rows": 2}, link) == '[a: file:///a]\n{"rows": 2}'
    assert text({"rows": []}) == '{"rows": []}'
    assert text({"a": 1, "b": 2}, '{ "b":2, "a":1 }') == '{ "b":2, "a":1 }'
    assert text({"result": "12"}, "12") == text({"result": 12}, "12") == "12"
    assert text({"result": ["a", "b"]}, "a", "b") == "a\nb"


def test_a_server_starts_when_asked_and_ends_with_the_toolbox(tmp_path):
    before = set(psutil.Process().children())
    box, done = Toolbox(tmp_path, [entry()], ToolSettings()), threading.Event()
    assert box.tools(["own"]) == []
    assert set(psutil.Process().children()) <= before
    box.toolsets["own"].start(done.set)
    assert done.wait(60)
    pid = pid_of(box.toolsets["own"])
    box.close()
    assert not psutil.pid_exists(pid)


def test_what_a_server_prints_goes_to_the_log_and_not_to_the_terminal(started, caplog, capfd):
    with caplog.at_level(logging.INFO):
        started(entry("own", "crash"))
    assert "own: own server ␛[2J starting" in caplog.messages
    assert "starting" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        (entry("own", "crash"), "It ended. Its last words were: the repository is missing"),
        (entry("own", "mute", timeout_s=0.3), "It did not answer within 0.3 s."),
        (McpServer("own", "no-such-command"), "There is no command no-such-command."),
        (entry(cwd="gone"), "gone does not exist."),
        (entry(env={"KEY": "${NOT_SET_HERE}"}), "variable NOT_SET_HERE, which is not set."),
        (entry(env={"KEY": "$NOT_SET_HERE"}), "variable NOT_SET_HERE, which is not set."),
        (entry(env_file="gone.env"), "gone.env does not exist."),
        (McpServer("own", problem="It has no command."), "It has no command."),
    ],
    ids=["crash", "mute", "command", "folder", "variable", "bare variable", "env file", "entry"],
)
def test_a_server_that_does_not_start_is_named_with_the_reason(started, server, reason):
    own = started(server)
    assert own.problem.startswith("The MCP server own did not start. ")
    assert reason in own.problem
    assert (own.tools, own.listed) == ((), True)


def test_without_the_sdk_the_problem_says_how_to_install_it(started, monkeypatch):
    monkeypatch.setitem(sys.modules, "termchat.tools.mcp_connection", None)
    assert "pip install 'termchat[mcp]'" in started(entry()).problem


def test_a_server_that_dies_is_named_and_restarted_by_the_next_call(started):
    own = started(entry())
    first = pid_of(own)
    with pytest.raises(ToolError, match="The MCP server own has stopped"):
        call(own, "die")
    assert pid_of(own) != first


def test_a_slow_tool_times_out_and_only_a_stuck_server_is_replaced(started, monkeypatch):
    monkeypatch.setattr("termchat.tools.mcp_connection._GRACE_S", 0.5)
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.1)
    own = started(entry(), timeout_s=0.5)
    first = pid_of(own)
    for tool, same in (("sleep", True), ("hang", False)):
        with pytest.raises(ToolError, match=r"own did not answer within 0\.5 s"):
            call(own, tool)
        assert (pid_of(own) == first) is same
    own.stop()
    own.join()
    assert not psutil.pid_exists(first)


def test_stopping_a_call_leaves_its_server_running(started):
    own, stop = started(entry()), StopSignal()
    first = pid_of(own)
    threading.Timer(0.1, stop.stop).start()
    with pytest.raises(ToolError, match="stopped"):
        call(own, "sleep", stop)
    assert pid_of(own) == first


def test_images_are_kept_and_other_content_is_named(started, tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.png")
    (tmp_path / "bad.png").write_bytes(b"\x89PNG and no more")
    own = started(entry())
    output = call(own, "picture", path="red.png")
    assert [image.source for image in output.images] == [(tmp_path / "red.png").read_bytes()]
    assert output.text == "[Left out: content of the type audio/wav]"
    assert call(own, "picture", path="bad.png").images == []


def test_a_server_may_change_its_tools(started):
    own, deadline = started(entry()), time.monotonic() + 20
    call(own, "grow")
    while own.tools[-1].name != "own.grown" and time.monotonic() < deadline:
        time.sleep(0.01)
    assert own.tools[-1].name == "own.grown"


def test_a_server_gets_its_own_variables_and_no_others(started, monkeypatch):
    monkeypatch.setenv("GREETING", "secret")
    assert call(started(entry()), "pid").text.endswith(" None")
    passed = entry(env={"GREETING": "a ${GREETING}"})
    assert call(started(passed), "pid").text.endswith(" a secret")


def test_variables_are_filled_as_other_programs_write_them(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "${HOME} $(x)")
    arguments = (
        "${WORD}",
        "${env:WORD}",
        "${UNSET_HERE:-a b}",
        "${workspaceFolder}/x",
        "~/y",
        "$WORD",
        "pa$sword $1",
        "${UNSET_HERE:-${workspaceFolder}${/}z}",
    )
    expected = ("${HOME} $(x)",) * 2 + ("a b", f"{tmp_path}/x", f"{Path.home()}/y")
    expected += ("${HOME} $(x)", "pa$sword $1", str(tmp_path / "z"))
    assert expand_variables(McpServer("a", "run", arguments), tmp_path).args == expected
    line = expand_variables(McpServer("a", "npx -y 'my server' ${WORD}"), tmp_path)
    assert (line.command, line.args) == ("npx", ("-y", "my server", "${HOME} $(x)"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_gives_variables_that_env_outranks(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("A", "outer")
    (tmp_path / ".env").write_text('A=1\r\n# note\r\nexport B = "x $y"\r\nC=3', encoding)
    server = McpServer("a", "sh", ("run $A",), {"C": "4"}, env_file="${workspaceFolder}/.env")
    filled = expand_variables(server, tmp_path)
    assert (filled.env, filled.args) == ({"A": "1", "B": "x $y", "C": "4"}, ("run $A",))
    (tmp_path / ".env").write_text("A=1\n\nB: secret", encoding)
    with pytest.raises(ToolError, match="line 3: this is not NAME=VALUE"):
        expand_variables(server, tmp_path)


@pytest.fixture
def listening():
    """Serves an application on the loopback, to callers with the right key."""
    running = []

    def serve(app):
        async def guarded(scope, receive, send):
            known = scope["type"] != "http" or (b"authorization", b"Bearer k") in scope["headers"]
            await (app if known else Response(status_code=401))(scope, receive, send)

        port = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(
            uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1)
        )
        running.append((server, threading.Thread(target=server.run, args=([port],))))
        running[-1][1].start()
        return f"http://127.0.0.1:{port.getsockname()[1]}"

    yield serve
    for server, thread in running:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("sse", [False, True])
def test_a_server_is_reached_over_http_with_its_headers(listening, started, sse):
    server = MCPServer("sums")
    server.tool("add")(lambda a, b: a + b)
    url = listening(server.sse_app() if sse else server.streamable_http_app())
    url += "/sse" if sse else "/mcp"
    sums = started(McpServer("sums", url=url, headers={"Authorization": "Bearer k"}, sse=sse))
    assert call(sums, "add", a="pi", b="er").text == "pier"
    refused = started(McpServer("sums", url=f"{url}?key=secret", sse=sse))
    assert "HTTP status 401. Check its headers" in refused.problem
    assert "secret" not in refused.problem + refused.about


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_current_server_tells_a_subscriber_of_new_tools(listening, started, refusals):
    server = MCPServer("own")

    @server.tool()
    async def grow(name: str, context: Context) -> str:
        server.tool(name)(lambda: name)
        await context.notify_tools_changed()
        return "Grown"

    app, failures = server.streamable_http_app(), [Response(status_code=502)] * refusals

    async def unsteady(scope, receive, send):
        listens = (b"mcp-method", b"subscriptions/listen") in scope.get("headers", ())
        await (failures.pop() if listens and failures else app)(scope, receive, send)

    url = listening(unsteady) + "/mcp"
    own = started(McpServer("own", url=url, headers={"Authorization": "Bearer k"}))
    for name in ("first", "second"):
        assert call(own, "grow", name=name).text == "Grown"
        wait_for(lambda name=name: own.tools[-1].name == f"own.{name}")
    assert not failures


def test_an_address_where_nothing_listens_is_named(started):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        gone = started(McpServer("gone", url=f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp"))
    assert "gone did not start. It cannot be reached" in gone.problem


@pytest.mark.slow
def test_the_real_git_and_time_servers_answer(started, tmp_path):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "Fix the pier"]):
        subprocess.run(["git", *identity, *command], cwd=tmp_path, check=True)
    git = started(McpServer("git", sys.executable, ("-m", "mcp_server_git")))
    assert "Fix the pier" in call(git, "git_log", repo_path=str(tmp_path)).text
    clock = started(McpServer("time", sys.executable, ("-m", "mcp_server_time")))
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00+09:00" in call(clock, "convert_time", time="12:00", **zones).text
    assert call(clock, "get_current_time", timezone="Nowhere").failed
