"""Records what a release stores and what it exposes, as a folder for the tests beside it.

This made `format_1/` with the code of commit ea30ce7, whose internals it calls. In a checkout of
that commit: `PYTHONPATH=. python path/to/record.py FOLDER`. The test models must have been pulled.
"""

import dataclasses
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import termchat
from termchat.cli.main import root
from termchat.core.conversation import Draft
from termchat.core.loading import LOADING
from termchat.core.prompt import File
from termchat.core.sampling import SAMPLING
from termchat.store import config
from termchat.store.attachments import store_attachment
from termchat.store.drafts import Drafts
from termchat.store.session_file import SessionFile
from termchat.store.state import StateFile
from termchat.system.cache import owner_of
from termchat.ui.actions import ACTIONS
from termchat.ui.themes import load_themes
from tests.models import builders
from tests.support import real_models
from tests.support.hub import serving
from tests.support.samples import circle

TEXT, VISION = (f"{repo}:Q8_0" for repo in (real_models.TEXT, real_models.VISION))
CONFIG = f"""\
model = "SmolLM2-135M"
system = "Answer briefly."
think = false
theme = "dusk"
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

[keys]
model = "f5"
retry = ["r", "f6"]

[remotes.box]
url = "http://127.0.0.1:8080"
key_env = "BOX_KEY"
"""
FRUIT = "fruit;prix\r\npêche;2,50 €\r\nmûre;4,10 €\r\nPâques à Besançon, crème brûlée;9,00 €\r\n"


def command(*arguments):
    line = [sys.executable, "-m", "termchat", *map(str, arguments)]
    return subprocess.run(line, input=b"", stdout=subprocess.PIPE, check=True).stdout.decode()


def ask(*arguments):
    answer = command("run", "--json", "--max-tokens", 12, "--seed", 7, *arguments)
    return Path(json.loads(answer)["session"])


def write_sessions(inputs):
    (inputs / "notes.md").write_text('# Notes\n\nZoë wrote """naïve""" and C:\\new 日本語 🍑\n')
    (inputs / "fruit.csv").write_bytes(FRUIT.encode("cp1252"))
    flags = ("--save", "--system", "You are a grocer.\nBe exact.", "--top-k", 5, "--min-p", 0.1)
    ask("What do these say?", "-a", inputs / "notes.md", "-a", inputs / "fruit.csv", *flags)
    documents = ask("-c", "Which is dearest?", "--temperature", 0.2)

    picture = circle(inputs / "red.png", "red", (64, 64))
    image = ask("Look: [img-0] What colour is it?", "-m", VISION, "-a", picture, "--save")

    # What the app's retry, edit and stop leave behind, and a reasoning model's reply.
    branches = SessionFile(ask("Name a colour.", "--save"))
    talk = branches.read()
    talk.think = True
    retried = talk.add(1, "assistant", "Blue.", thinking='Say "blue".\n', finish="stop", model=TEXT)
    asked = talk.add(retried.id, "user", "  Another?\r\n\ttab, \\n, ''' and \x1b[0m\n")
    shown = talk.add(asked.id, "assistant", "Gre", finish="cancelled", system="", sampling={})
    edited = talk.add(0, "user", "Name a shape.")
    talk.add(edited.id, "assistant", "", finish="error", error="The model ran out of memory.")
    talk.head = shown.id
    branches.write(talk)

    command("sessions", "rm", ask("Throw this away.", "--save"))
    return {"documents": documents, "image": image, "branches": branches.path}


def write_state(home, sessions, inputs):
    def remember(state):
        state.theme, state.attach_folder, state.recent_models = "dusk", "/pictures", [VISION, TEXT]
        state.loading = {TEXT: {"ctx": 2048, "mmap": False}}
        state.presets = {"wild": {"temperature": 1.4, "top_k": 0}}
        state.prompts, state.said = ["Name a colour.", "two\nlines ✓"], ["a notice"]

    StateFile(home / "state").update(remember)
    picture = File("blue.png", "image", circle(inputs / "blue.png", "blue", (64, 64)))
    attached = (store_attachment(home / "sessions", picture),)
    drafts = {
        sessions["image"]: Draft('And [img-0]?\nIt is "unsent".', attached),
        home / "sessions": Draft("For a new chat: café"),
    }
    for owner, draft in drafts.items():
        Drafts(home / "state").write(owner_of(owner), draft)
    return [
        {"path": str(owner), "owner": owner_of(owner), **dataclasses.asdict(draft)}
        for owner, draft in drafts.items()
    ]


def pulled_models(home, inputs):
    """Weights are not kept: a small file's content, or which builder makes its like."""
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
    listed = json.loads(command("models", "--json"))
    return {"layout": layout, "listed": listed}


def commands(found, words=()):
    options = [each for each in found.params if isinstance(each, click.Option)]
    yield " ".join(words), sorted(flag for o in options for flag in (*o.opts, *o.secondary_opts))
    if isinstance(found, click.Group):
        context = click.Context(found)
        for name in found.list_commands(context):
            yield from commands(found.get_command(context, name), (*words, name))


def interface():
    package = Path(termchat.__file__).parent
    source = "".join(path.read_text() for path in sorted(package.glob("server/*_routes.py")))
    routes = re.findall(r'Route\("(.+?)", (Posted)?', source)
    return {
        "commands": dict(commands(root)),
        "routes": {path: "POST" if posted else "GET" for path, posted in routes},
        "config": [*config._KEYS, *config._TABLES],
        "sampling": {row.name: row.default for row in SAMPLING.values()},
        "loading": {row.name: row.default for row in LOADING.values()},
        "actions": list(ACTIONS),
        "names": termchat.__all__,
        "ask": list(inspect.signature(termchat.ask).parameters),
        "answer": [field.name for field in dataclasses.fields(termchat.Answer)],
    }


def record(target, scratch):
    home, inputs = scratch / "home", scratch / "inputs"
    (home / "themes").mkdir(parents=True)
    inputs.mkdir()
    os.environ.update(HOME=str(scratch), TERMCHAT_HOME=str(home))
    models = pulled_models(home, inputs)
    shutil.rmtree(home / "models")
    (home / "models").symlink_to(real_models.MODELS_FOLDER)
    (home / "config.toml").write_text(CONFIG)
    (home / "themes/dusk.toml").write_text('base = "ember"\naccent = "#d33682"\nuser = "cyan"\n')
    sessions = write_sessions(inputs)
    themes = load_themes(home / "themes")[0]
    stored = {
        "sessions": {
            name: {
                "id": path.stem,
                "export": json.loads(command("sessions", "export", path, "--format", "json")),
                "prompt": command("run", "-r", path.stem, "And then?", "--show-prompt"),
            }
            for name, path in sessions.items()
        },
        "drafts": write_state(home, sessions, inputs),
        "themes": {"names": list(themes), "dusk": dataclasses.asdict(themes["dusk"])},
        "models": models,
    }
    left_out = shutil.ignore_patterns("models", "cache", "logs", "*.lock")
    shutil.copytree(home, target / "home", ignore=left_out)
    for name, content in {"stored": stored, "interface": interface()}.items():
        text = json.dumps(content, indent=1, ensure_ascii=False)
        (target / f"{name}.json").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]), Path(folder).resolve())
