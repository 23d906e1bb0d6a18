"""Records what a release stores, as a folder for the tests beside it.

This made `format_2/` with the code of commit dfcbc65, whose internals it calls. In a checkout of
that commit: `PYTHONPATH=. python path/to/record.py FOLDER`. The test models must have been pulled.
That commit's own version of this file made `format_1/`, with the code of commit ea30ce7.
"""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.core.persona import Persona
from termchat.store.attachments import store_attachment
from termchat.store.drafts import DraftFile, DraftOwner
from termchat.store.personas import PersonaLibrary
from termchat.store.rescue import RescueFile
from termchat.store.session_file import SessionFile
from termchat.store.state import StateFile
from termchat.ui.themes import load_themes
from tests.models import builders
from tests.remote.driving import DONE, chunk, saying
from tests.support import real_models
from tests.support.hub import serving
from tests.support.samples import circle, pdf, write_files
from tests.support.serving import Answer, scripted_remote

TEXT, VISION = (f"{repo}:Q8_0" for repo in (real_models.TEXT, real_models.VISION))
NEUTRAL_HOME = "/home/user/termchat"
"""Stands in for the recording's own folder, wherever a path is stored."""
CONFIG = f"""\
model = "SmolLM2-135M"
system = "Answer briefly."
think = false
theme = "dusk"
notify = false
model_folders = ["more-models"]
cache_gb = 1.5

[sampling]
temperature = 0.6
stop = ["\\nUser:"]

[loading]
ctx = 1024
image_detail = "fast"

[models."{VISION}"]
system = "You describe pictures."
sampling = {{ top_k = 20 }}
loading = {{ kv_type = "q8_0" }}

[models."org/seeing:Q4_K_M"]
loading = {{ batch = 32, parallel = 2 }}

[keys]
model = "f5"
retry = ["r", "f6"]

[remotes.box]
url = "http://127.0.0.1:8080"
key_env = "BOX_KEY"

[tools]
max_rounds = 4
timeout_s = 30
max_result_bytes = 300
mcp_files = ["mcp.json"]

[mcp_servers.git]
command = "mcp-server-git"
args = ["--repository", "."]
env = {{ LANG = "C" }}
cwd = "projects"
timeout_s = 5

[mcp_servers.wiki]
url = "https://wiki.example/mcp"
headers = {{ Authorization = "Bearer ${{WIKI_TOKEN}}" }}
type = "sse"
"""
PASTE = "".join(f"line {number}: café\n" for number in range(12))
FRUIT = "fruit;prix\r\npêche;2,50 €\r\nmûre;4,10 €\r\nPâques à Besançon, crème brûlée;9,00 €\r\n"


def command(*arguments):
    line = [sys.executable, "-m", "termchat", *map(str, arguments)]
    return subprocess.run(line, input=b"", stdout=subprocess.PIPE, check=True).stdout.decode()


def ask(*arguments):
    answer = command("run", "--json", "--max-tokens", 12, "--seed", 7, *arguments)
    return Path(json.loads(answer)["session"])


def documents_session():
    Path("notes.md").write_text('# Notes\n\nZoë wrote """naïve""" and C:\\new 日本語 🍑\n')
    Path("fruit.csv").write_bytes(FRUIT.encode("cp1252"))
    Path("tides.pdf").write_bytes(pdf("High at six.", "Low at noon.", "High again."))
    cell = {"cell_type": "markdown", "metadata": {}, "source": "Open daily."}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    Path("hours.ipynb").write_text(json.dumps(notebook))
    write_files(Path("shop"), {"a.txt": "Pears", "cellar/b.txt": "Plums", "c.bin": b"\0\1"})
    names = ("notes.md", "fruit.csv", "tides.pdf:2", "hours.ipynb", "shop")
    flags = ("--save", "--persona", "grocer", "--top-k", 5)
    ask("What do these say?", *(word for name in names for word in ("-a", name)), *flags)
    return ask("-c", "Which is dearest?", "--temperature", 0.2)


def passages_session():
    topics = ("pier", "ferry", "lighthouse", "market")
    sections = (f"# The {t}\n\n" + f"The {t} was mended in May. " * 14 for t in topics)
    Path("minutes.md").write_text("\n\n".join(sections) + "\n")
    ask("When was the pier mended?", "-a", "minutes.md", "--read", "passages", "--save")
    return ask("-c", "Who mended the pier?")


def tools_session(config):
    Path("note.txt").write_text("The pier is closed. " * 30)
    wanted = {"files_read": {"path": "note.txt"}, "files_write": {"path": "a", "content": "b"}}
    calls = [{"function": {"name": name, "arguments": given}} for name, given in wanted.items()]
    with scripted_remote() as remote:
        first = Answer([chunk(reasoning_content="Read it first."), chunk(tool_calls=calls), DONE])
        remote.lists("big")
        remote.replies(first, saying("It is closed."))
        config.write_text(CONFIG.replace("http://127.0.0.1:8080", remote.url))
        flags = ("-m", "big@box", "--tools", "files", "--allow", "files.read", "--save")
        path = ask("Is the pier open?", *flags)
    config.write_text(CONFIG)
    return path


def branches_session():
    """Add what the app's retry, edit, stop, delete, paste, pin and compact leave behind."""
    file = SessionFile(ask("Name a colour.", "--save"))
    talk = file.read()

    def add(parent, role, text, **details):
        return talk.add(parent, Message.of(role, text, **details)).id

    talk.think = True
    details = {"thinking": 'Say "blue".\n', "finish": "stop", "model": TEXT, "think": "auto"}
    retried = add(1, "assistant", "Blue.", **details)
    asked = add(retried, "user", "  Another?\r\n\ttab, \\n, ''' and \x1b[0m\n")
    stopped = add(asked, "assistant", "Gre", finish="cancelled", system="", sampling={})
    edited = add(0, "user", "Name a shape.")
    add(edited, "assistant", "", finish="error", error="The model ran out of memory.")
    talk.remove(add(edited, "assistant", "A deleted circle."))
    pasted = add(stopped, "user", f"Count:\n{PASTE}", pasted=((7, 7 + len(PASTE)),))
    add(pasted, "assistant", "Twelve.", finish="stop", dropped=2)
    talk.update(1, pinned=True)
    talk.update(stopped, summary="Colours were named.")
    file.write(talk)
    command("sessions", "pin", file.path)
    command("sessions", "tag", file.path, "work", "café")
    return file.path


def write_sessions(home):
    picture = circle(Path("red.png"), "red", (64, 64))
    command("sessions", "rm", ask("Throw this away.", "--save"))
    return {
        "documents": documents_session(),
        "passages": passages_session(),
        "tools": tools_session(home / "config.toml"),
        "image": ask("Look: [img-0] What colour is it?", "-m", VISION, "-a", picture, "--save"),
        "branches": branches_session(),
    }


def write_settings(home):
    (home / "config.toml").write_text(CONFIG)
    (home / "mcp.json").write_text('{"mcpServers": {"time": {"command": "mcp-server-time"}}}\n')
    (home / "themes/dusk.toml").write_text('base = "ember"\naccent = "#d33682"\nuser = "cyan"\n')
    personas = [
        Persona("grocer", "You are a grocer.\nBe exact.", sampling={"min_p": 0.1}),
        Persona("Code critic", "", TEXT, False, ("files", "git"), {"temperature": 0.2}),
    ]
    return [dataclasses.asdict(PersonaLibrary(home / "personas").save(each)) for each in personas]


def write_state(home):
    def remember(state):
        state.theme, state.attach_folder, state.recent_models = "dusk", "/pictures", [VISION, TEXT]
        state.loading = {TEXT: {"ctx": 2048, "mmap": False, "batch": 128}}
        state.presets = {"wild": {"temperature": 1.4, "top_k": 0}}
        state.prompts, state.said = ["Name a colour.", "two\nlines ✓"], ["a notice"]
        state.allowed_tools = ["files.read", "git.git_log"]

    StateFile(home / "state").update(remember)


def write_drafts(home, session):
    """One is of a window that has left its chat, and one of a window that was killed."""
    picture = ImagePart("blue.png", circle(Path("blue.png"), "blue", (64, 64)))
    files = (picture, DocumentPart("notes.md", Path("notes.md"), read="passages"))
    attached = [store_attachment(home / "sessions", file) for file in files]
    drafts = {
        session.name: Message.of("user", 'And [img-0]?\nIt is "unsent".', attached),
        "": Message.of("user", f"New: {PASTE}", pasted=((5, 5 + len(PASTE)),)),
    }
    for name, draft in drafts.items():
        owner = DraftOwner(home / "sessions", name)
        DraftFile(home / "state").write(owner, draft, release=bool(name))
    return [
        {
            "session": name,
            "text": draft.text,
            "pasted": draft.pasted,
            "attachments": [
                {"name": each.name, "kind": each.kind, "path": each.path}
                for each in draft.attachments
            ],
        }
        for name, draft in drafts.items()
    ]


def write_rescue(home, session):
    talk = SessionFile(session).read()
    talk.add(talk.head, Message.of("user", "Typed while the disk was full."))
    RescueFile(home / "state").write(
        SessionFile(Path(NEUTRAL_HOME, "sessions", session.name)), talk
    )


def pulled_models(home, inputs):
    """Describe each pulled file by its text or, for weights, by the builder that makes its like."""
    with serving() as hub:
        files = {"seeing-Q4_K_M.gguf": builders.model, "mmproj-F16.gguf": builders.projector}
        hub.add("org/seeing", {name: builders.content(build) for name, build in files.items()})
        os.environ.update(HF_ENDPOINT=hub.url, no_proxy="127.0.0.1")
        command("pull", "org/seeing")
        command("pull", builders.write_files(inputs / "mine", builders.checkpoint_files()))
    layout = {}
    for path in sorted(path for path in (home / "models").rglob("*") if path.is_file()):
        built = {"builder": "projector" if "mmproj" in path.name else "model"}
        entry = built if path.suffix == ".gguf" else {"text": path.read_text()}
        layout[path.relative_to(home / "models").as_posix()] = entry
    listed = json.loads(command("models", "--json").replace(str(home), NEUTRAL_HOME))
    return {"layout": layout, "listed": listed}


def described(path):
    # The remote that answered the chat with tools is gone.
    model = ("-m", TEXT) if "@" in SessionFile(path).read().model else ()
    return {
        "id": path.stem,
        "export": json.loads(command("sessions", "export", path, "--format", "json")),
        "flags": model,
        "prompt": command("run", "-r", path.stem, "And then?", "--show-prompt", *model),
    }


def record(target, scratch):
    home, inputs = scratch / "home", scratch / "inputs"
    (home / "themes").mkdir(parents=True)
    inputs.mkdir()
    os.environ.update(HOME=str(scratch), TERMCHAT_HOME=str(home), PYTHONPATH=str(Path.cwd()))
    os.chdir(inputs)
    models = pulled_models(home, inputs)
    shutil.rmtree(home / "models")
    (home / "models").symlink_to(real_models.MODELS_FOLDER)
    personas = write_settings(home)
    sessions = write_sessions(home)
    themes = load_themes(home / "themes")[0]
    stored = {
        "sessions": {name: described(path) for name, path in sessions.items()},
        "drafts": write_drafts(home, sessions["image"]),
        "personas": personas,
        "themes": {"names": list(themes), "dusk": dataclasses.asdict(themes["dusk"])},
        "models": models,
    }
    write_state(home)
    write_rescue(home, sessions["image"])
    # The drafts' own .gitignore would keep them out of this repository.
    left_out = shutil.ignore_patterns("models", "cache", "logs", "*.lock", ".gitignore")
    shutil.copytree(home, target / "home", ignore=left_out)
    text = json.dumps(stored, indent=1, ensure_ascii=False)
    (target / "stored.json").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]).absolute(), Path(folder).resolve())
