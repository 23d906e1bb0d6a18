"""An MCP server that misbehaves on request, over standard input and output.

It speaks the protocol by hand, since the SDK takes a second to import in each process.
"""

import base64
import json
import os
import sys
import time
from pathlib import Path

from termchat.core.tools import McpServer

TOOLS = ["echo", "pid", "picture", "fail", "die", "sleep", "hang", "grow"]


def entry(name="own", *arguments, **details) -> McpServer:
    # Only the part below the imports runs, so that the process starts at once.
    source = Path(__file__).read_text().partition("\n# The server\n")[2]
    program = f"import base64, json, os, sys, time\nTOOLS = {TOOLS}\n{source}\nserve()"
    return McpServer(name, sys.executable, ("-S", "-c", program, *arguments), **details)


def mcp_file(path: Path, *servers: McpServer) -> Path:
    table = {each.name: {"command": each.command, "args": each.args} for each in servers}
    path.write_text(json.dumps({"mcpServers": table}))
    return path


# The server
def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def called(name, arguments):
    text = {"type": "text", "text": json.dumps(arguments)}
    if "content" in (arguments or {}):
        return arguments
    if name == "pid":
        text["text"] = f"{os.getpid()} {os.environ.get('GREETING')}"
    elif name == "picture":
        with open(arguments["path"], "rb") as file:  # noqa: PTH123
            data = base64.b64encode(file.read()).decode()
        image = {"type": "image", "data": data, "mimeType": "image/png"}
        return {"content": [image, {"type": "audio", "data": "", "mimeType": "audio/wav"}]}
    elif name == "die":
        sys.exit(1)
    elif name == "hang":
        time.sleep(60)
    elif name == "grow":
        TOOLS.append("grown")
        say(method="notifications/tools/list_changed")
    return {"content": [text], "isError": name == "fail"}


def page(cursor):
    """With `empty` the second page's cursor is "". With `repeat` or `refuse`, "" means the end."""
    schema = {"type": "object", "title": "T", "properties": {"title": {"title": "T"}}}
    schema = {"type": "object"} if "bare" in sys.argv else schema
    second = "" if "empty" in sys.argv else "2"
    if cursor == "" and "refuse" in sys.argv:
        return None
    names = TOOLS[2:] if cursor == second else TOOLS[:2]
    result = {"tools": [{"name": name, "inputSchema": schema} for name in names]}
    end = {"nextCursor": ""} if {"repeat", "refuse"} & set(sys.argv) else {}
    return result | (end if cursor == second else {"nextCursor": second})


def serve():
    print("own server \x1b[2J starting", file=sys.stderr, flush=True)
    if "crash" in sys.argv:
        sys.exit("the repository is missing")
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params") or {}
        if "id" not in request or "mute" in sys.argv or params.get("name") == "sleep":
            continue
        if method == "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": "own", "version": "1"}
        elif method == "tools/list":  # in two pages
            result = page(params.get("cursor"))
            if result is None:
                say(id=request["id"], error={"code": -32602, "message": "Invalid cursor"})
                continue
        elif method == "tools/call":
            result = called(params["name"], params.get("arguments"))
        else:
            say(id=request["id"], error={"code": -32601, "message": "No such method"})
            continue
        say(id=request["id"], result=result)
