"""All that the first release stored opens whole. `record.py` says how `format_1/` was made."""

import json
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from termchat.cli.main import root
from termchat.models.catalog import Catalog
from termchat.store.attachments import locate
from termchat.store.config import load_config
from termchat.store.drafts import DraftFile, DraftOwner
from termchat.store.session_file import SessionFile
from termchat.store.state import StateFile
from termchat.ui.keymap import Keymap
from termchat.ui.themes import load_themes
from tests.models import builders
from tests.support.real_models import MODELS_FOLDER, TEXT, VISION
from tests.support.terminal import TERMCHAT

RELEASE = Path(__file__).with_name("format_1")
STORED = json.loads((RELEASE / "stored.json").read_bytes())
SESSIONS = STORED["sessions"]
each_session = pytest.mark.parametrize("session", SESSIONS.values(), ids=SESSIONS)


@pytest.fixture(autouse=True)
def home(folders):
    shutil.copytree(RELEASE / "home", folders.config)


def termchat(*arguments):
    result = CliRunner().invoke(root, arguments, catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def trimmed(now, then):
    """`now` without the keys that `then` lacks, since a later version may add some."""
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {key: trimmed(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    return now


def assert_whole(session):
    exported = json.loads(termchat("sessions", "export", session["id"], "--format", "json"))
    assert trimmed(exported, session["export"]) == session["export"]


@each_session
def test_a_session_opens_with_every_branch_and_detail_and_is_left_as_it_was(session, folders):
    assert_whole(session)
    name = f"{session['id']}.toml"
    assert (folders.sessions / name).read_bytes() == (RELEASE / "home/sessions" / name).read_bytes()


@each_session
def test_a_session_loses_nothing_when_it_is_saved_again(session):
    termchat("sessions", "rename", session["id"], "Renamed")
    assert_whole(session | {"export": session["export"] | {"title": "Renamed"}})


@each_session
def test_a_session_gives_the_prompt_that_it_gave_then(session, folders, text_model, vision_model):
    folders.models.symlink_to(MODELS_FOLDER)
    command = [TERMCHAT, "run", "-r", session["id"], "And then?", "--show-prompt"]
    done = subprocess.run(command, input=b"", capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, session["prompt"]), done.stderr


def test_every_attachment_is_found(folders):
    conversations = [SessionFile(path).read() for path in folders.sessions.glob("*.toml")]
    attached = [a for c in conversations for m in c.messages.values() for a in m.attachments]
    found = {each.name: locate(folders.sessions, each).source.read_bytes() for each in attached}
    assert sorted(found) == ["fruit.csv", "notes.md", "red.png"]
    assert "pêche;2,50 €\r\n".encode("cp1252") in found["fruit.csv"]
    assert "日本語".encode() in found["notes.md"] and found["red.png"].startswith(b"\x89PNG")


def test_sessions_are_listed_searched_and_restored_from_the_trash():
    listed = json.loads(termchat("sessions", "--json"))
    assert {row["id"] for row in listed} == {session["id"] for session in SESSIONS.values()}
    (hit,) = json.loads(termchat("sessions", "search", "a shape", "--json"))
    assert (hit["id"], hit["message_id"]) == (SESSIONS["branches"]["id"], 6)
    termchat("sessions", "restore", "Throw this")
    assert "Throw this away." in termchat("sessions", "export", "Throw this")


@pytest.mark.parametrize("draft", STORED["drafts"], ids=["of a session", "of a new chat"])
def test_a_draft_is_found_by_the_path_that_its_session_had(draft, folders):
    # That path need not exist. The key is a digest of it, with links resolved.
    path = Path(draft["path"])
    owner = DraftOwner(path.parent, path.name) if path.suffix else DraftOwner(path)
    (found,) = DraftFile(folders.state).take(owner)
    assert found.text == draft["text"]
    assert [(each.name, each.kind, each.path) for each in found.attachments] == [
        (each["name"], each["kind"], each["path"]) for each in draft["attachments"]
    ]
    assert all(locate(folders.sessions, each) for each in found.attachments)


def test_the_config_keeps_its_meaning(folders):
    config = load_config(folders.config_file)
    assert (config.model, config.system) == ("SmolLM2-135M", "Answer briefly.")
    assert (config.think, config.theme, config.cache_limit) == (False, "dusk", 1_500_000_000)
    assert config.model_folders == (folders.config / "more-models",)
    assert config.sampling == {"temperature": 0.6, "stop": ("\nUser:",)}
    assert config.loading == {"ctx": 1024, "image_detail": "fast"}
    own = config.models[f"{VISION}:Q8_0"]
    assert (own.sampling, own.loading) == ({"top_k": 20}, {"kv_type": "q8_0"})
    assert own.system == "You describe pictures."
    assert config.keys == {"model": "f5", "retry": "r,f6"} and not Keymap(config.keys).problems
    box = config.remotes["box"]
    assert (box.url, box.key_env) == ("http://127.0.0.1:8080", "BOX_KEY")


def test_the_state_is_read_and_survives_an_update(folders):
    file = StateFile(folders.state)
    written = json.loads(file.path.read_bytes())
    assert written["recent_models"] == [f"{VISION}:Q8_0", f"{TEXT}:Q8_0"]
    file.update(lambda state: setattr(state, "theme", "paper"))
    state = file.read()
    assert {name: getattr(state, name) for name in written} == written | {"theme": "paper"}


def test_the_themes_are_there_and_the_users_own_keeps_its_colours(folders):
    themes, problems = load_themes(folders.themes)
    assert set(STORED["themes"]["names"]) <= set(themes) and not problems
    assert STORED["themes"]["dusk"].items() <= asdict(themes["dusk"]).items()


def test_pulled_models_keep_their_names_and_projectors_and_are_removed_whole(folders):
    for name, file in STORED["models"]["layout"].items():
        if "builder" in file:
            getattr(builders, file["builder"])(folders.models / name)
        else:
            builders.write_files(folders.models, {name: file["text"].encode()})

    def described(rows):
        files = [
            [row[key] and Path(row[key]).parts[-4:] for key in ("path", "mmproj")] for row in rows
        ]
        return [(row["name"], row["source"]) for row in rows], files

    listed = STORED["models"]["listed"]
    assert described(json.loads(termchat("models", "--json"))) == described(listed)
    catalog = Catalog(folders.models)
    for row in listed:
        catalog.remove(catalog.find(row["name"]))
    assert [path.name for path in folders.models.iterdir()] == [".unfinished"]
