"""Makes the databases beside this file, by running llm and oterm against a server of set replies.

python -m tests.store.importing.record OLD_LLM NEW_LLM OTERM_PYTHON

The ones here are from llm 0.28, llm 0.36 and oterm 0.26.1.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.samples import circle

# Works the real app. Its check for updates is the one thing left out, as that needs the network.
OTERM = """
import asyncio, base64, pathlib
from oterm.config import appConfig
appConfig.set("splash-screen", False)
from oterm.app import oterm
from oterm.app.widgets.chat import ChatContainer
from oterm.app.widgets.image import ImageAdded
from oterm.store.store import Store
from oterm.types import ChatModel

async def up_to_date():
    return True, None, None

async def main():
    oterm.is_up_to_date, store = up_to_date, await Store.get_store()
    await store.save_chat(ChatModel(name="Never used", model="harbour"))
    chat = ChatModel(name="Tides", model="harbour", system="Be brief.")
    chat.parameters = {"temperature": 0.2}
    chat_id = await store.save_chat(chat)
    async with oterm.app.run_test() as pilot:
        await pilot.pause(2)
        for count, text in ((2, "When is high tide?"), (4, "What is this?")):
            if count == 4:
                image = base64.b64encode(pathlib.Path("red.png").read_bytes()).decode()
                oterm.app.query(ChatContainer).last().post_message(ImageAdded("red.png", image))
                await pilot.pause(1)
            await pilot.press(*text, "enter")
            while len(await store.get_messages(chat_id)) < count:
                await pilot.pause(0.2)

asyncio.run(main())
"""


class Replies(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("application/json", json.dumps({"models": [{"model": "harbour"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            shown = {"capabilities": ["completion", "vision"], "model_info": {}}
            return self.answer("application/json", json.dumps(shown))
        delta = {"role": "assistant", "content": f"Reply to {len(request['messages'])} — café"}
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            call = {"name": "llm_version", "arguments": "{}"}
            delta = {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": call}]}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "harbour"}
        chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": "stop"}]
        chunk["usage"] = {"prompt_tokens": 11, "completion_tokens": 5, "total_tokens": 16}
        return self.answer("text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


def record(old_llm, new_llm, oterm_python, home, url):
    env = os.environ | {"LLM_USER_PATH": str(home), "OTERM_DATA_DIR": str(home), "OLLAMA_URL": url}
    model = {"model_id": "harbour", "model_name": "harbour", "api_base": f"{url}/v1"}
    models = [model | {"vision": True, "supports_tools": True}]
    (home / "extra-openai-models.yaml").write_text(json.dumps(models))
    (home / "notes.txt").write_text("The pier is closed.\n")
    red = circle(home / "red.png", "red", (32, 32)).read_bytes()
    circle(home / "blue.png", "blue", (32, 32))

    def run(*command, stdin=b""):
        subprocess.run(command, env=env, cwd=home, input=stdin, check=True, timeout=90)

    def keep(name, copy):
        Path(__file__).with_name(copy).write_bytes(gzip.compress((home / name).read_bytes()))

    for llm, age in ((old_llm, "old"), (new_llm, "new")):
        run(llm, "-m", "harbour", "-s", "Be brief.", "-o", "temperature", "0.2", f"Tides, {age}?")
        run(llm, "-c", "And tomorrow?")
        run(llm, "-m", "harbour", f"Pictures, {age}", "-a", "-", "-a", "blue.png", stdin=red)
        run(llm, "-m", "harbour", f"Notes, {age}", "-f", "notes.txt")
        run(llm, "-m", "harbour", f"Tools, {age}", "-T", "llm_version")
        if age == "old":
            run(llm, "-m", "harbour", "Begun before the upgrade")
            keep("logs.db", "llm-old.db.gz")
            run(new_llm, "-c", "Ended after it")
    keep("logs.db", "llm.db.gz")
    run(oterm_python, "-c", OTERM)
    keep("store.db", "oterm.db.gz")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Replies)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        record(*sys.argv[1:], Path(folder), f"http://127.0.0.1:{server.server_port}")
