"""All that each release stored opens whole. `record.py` says how the folders were made."""

import json
import re
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from termchat.cli.main import root
from termchat.core.tools import McpServer, ToolSettings
from termchat.models.catalog.catalog import Catalog
from termchat.store.sessions.attachments import locate
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.rescue import left_behind
from termchat.store.sessions.writer import FORMAT
from termchat.store.settings.config import load_config
from termchat.store.settings.personas import PersonaLibrary
from termchat.store.state import StateFile
from termchat.ui.commands.keymap import Keymap
from termchat.ui.registry import ACTIONS
from termchat.ui.themes.palette import load_themes
from tests.models import builders
from tests.support.real_models import MODELS_FOLDER, TEXT, VISION
from tests.support.terminal import TERMCHAT

HERE = Path(__file__).parent
STORED = {
    release: json.loads((HERE / release / "stored.json").read_bytes())
    for release in ("format_1", "format_2")
}
ATTACHED = {
    "format_1": ["fruit.csv", "notes.md", "red.png"],
    "format_2": [
        *("fruit.csv", "hours.ipynb", "minutes.md", "notes.md", "red.png", "shop/", "tides.pdf")
    ],
}
each_release = pytest.mark.parametrize("release", STORED)
since_format_2 = pytest.mark.parametrize("release", ["format_2"])
each_session = pytest.mark.parametrize(
    ("release", "session"),
    [
        pytest.param(release, session, id=f"{release}-{name}")
        for release, stored in STORED.items()
        for name, session in stored["sessions"].items()
    ],
)
each_draft = pytest.mark.parametrize(
    ("release", "draft"),
    [(release, draft) for release, stored in STORED.items() for draft in stored["drafts"]],
)


@pytest.fixture(autouse=True)
def home(release, folders):
    shutil.copytree(HERE / release / "home", folders.config)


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
    exported = json.loads(
        termchat("sessions", "export", "--full", session["id"], "--format", "json")
    )
    assert trimmed(exported, session["export"]) == session["export"] | {"format": FORMAT}


def stored_part(prompt):
    """Leave out what no file decides: tool descriptions, an image's tiling, and new passages."""
    prompt = re.sub(r"(<\w+><row_\d_col_\d>\[image: 64 tokens]\s*)+", "", prompt)
    prompt = re.sub("<tools>.+</tools>", "<tools/>", prompt)
    return re.sub(r"Passages from [^<]+(?=And then\?)", "", prompt)


@each_session
def test_a_session_opens_with_every_branch_and_detail_and_is_left_as_it_was(
    release, session, folders
):
    assert_whole(session)
    name = f"{session['id']}.toml"
    recorded = HERE / release / "home/sessions" / name
    assert (folders.sessions / name).read_bytes() == recorded.read_bytes()


@each_session
def test_a_session_loses_nothing_when_it_is_saved_again(session):
    termchat("sessions", "rename", session["id"], "Renamed")
    assert_whole(session | {"export": session["export"] | {"title": "Renamed"}})


@each_session
def test_a_session_gives_the_prompt_that_it_gave_then(session, folders, text_model, vision_model):
    folders.models.symlink_to(MODELS_FOLDER)
    command = [TERMCHAT, "run", "-r", session["id"], "And then?", "--show-prompt"]
    done = subprocess.run([*command, *session.get("flags", ())], input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr
    assert stored_part(done.stdout.decode()) == stored_part(session["prompt"])


@each_release
def test_every_attachment_is_found(release, folders):
    conversations = [SessionFile(path).read() for path in folders.sessions.glob("*.toml")]
    attached = [a for c in conversations for m in c.messages.values() for a in m.attachments]
    found = {each.name: locate(folders.sessions, each).source.read_bytes() for each in attached}
    assert sorted(found) == ATTACHED[release]
    assert "pêche;2,50 €\r\n".encode("cp1252") in found["fruit.csv"]
    assert "日本語".encode() in found["notes.md"] and found["red.png"].startswith(b"\x89PNG")


@each_release
def test_sessions_are_listed_searched_and_restored_from_the_trash(release):
    sessions = STORED[release]["sessions"]
    listed = json.loads(termchat("sessions", "--json"))
    assert {row["id"] for row in listed} == {session["id"] for session in sessions.values()}
    (hit,) = json.loads(termchat("sessions", "search", "a shape", "--json"))
    assert (hit["id"], hit["message_id"]) == (sessions["branches"]["id"], 6)
    termchat("sessions", "restore", "Throw this")
    assert "Throw this away." in termchat("sessions", "export", "--full", "Throw this")


@since_format_2
def test_pins_and_tags_are_kept(release):
    first, *others = json.loads(termchat("sessions", "--json"))
    assert first["id"] == STORED[release]["sessions"]["branches"]["id"]
    assert (first["pinned"], first["tags"]) == (True, ["work", "café"])
    assert not any(row["pinned"] or row["tags"] for row in others)


@since_format_2
def test_a_rescue_file_goes_back_into_its_session(release, folders):
    (path,) = (folders.state / "rescued").iterdir()
    moved = path.read_text("utf-8").replace("/home/user/termchat", quote(str(folders.config)))
    path.write_text(moved, "utf-8")
    (rescued,) = left_behind(folders.state)
    own = folders.sessions / f"{STORED[release]['sessions']['image']['id']}.toml"
    assert rescued.put_back(SessionFile(folders.sessions / "spare.toml")) == own
    texts = [message.text for message in SessionFile(own).read().branch()]
    assert texts == ["Look: [img-0] What colour is it?", "Red", "Typed while the disk was full."]


@each_draft
def test_a_draft_is_found_for_its_session(draft, folders):
    # Format 1 keyed a draft on its session's whole path, which need not exist.
    path = Path(draft["path"]) if "path" in draft else folders.sessions / draft["session"]
    owner = DraftOwner(path.parent, path.name) if path.suffix else DraftOwner(path)
    (found,) = DraftFile(folders.state).claim(owner)
    assert list(map(list, found.pasted)) == draft.get("pasted", [])
    assert found.text == draft["text"]
    assert [(each.name, each.kind, each.path) for each in found.attachments] == [
        (each["name"], each["kind"], each["path"]) for each in draft["attachments"]
    ]
    assert all(locate(folders.sessions, each) for each in found.attachments)


@each_release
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
    assert (
        config.keys == {"model": "f5", "retry": "r,f6"}
        and not Keymap(ACTIONS, config.keys).problems
    )
    box = config.remotes["box"]
    assert (box.url, box.key_env) == ("http://127.0.0.1:8080", "BOX_KEY")


@since_format_2
def test_the_configs_tools_and_later_keys_keep_their_meaning(folders):
    config = load_config(folders.config_file)
    assert config.notify is False
    assert config.models["org/seeing:Q4_K_M"].loading == {"batch": 32, "parallel": 2}
    git = McpServer(
        "git", "mcp-server-git", ("--repository", "."), {"LANG": "C"}, "projects", timeout_s=5
    )
    headers = {"Authorization": "Bearer ${WIKI_TOKEN}"}
    wiki = McpServer("wiki", url="https://wiki.example/mcp", headers=headers, sse=True)
    assert config.tools == ToolSettings(4, 30, 300, (folders.config / "mcp.json",), (git, wiki))


@since_format_2
def test_personas_keep_their_settings(release, folders):
    recorded = STORED[release]["personas"]
    loaded = [asdict(PersonaLibrary(folders.personas).load(each["name"])) for each in recorded]
    assert trimmed(json.loads(json.dumps(loaded)), recorded) == recorded


@each_release
def test_the_state_is_read_and_survives_an_update(folders):
    file = StateFile(folders.state)
    written = json.loads(file.path.read_bytes())
    assert written["recent_models"] == [f"{VISION}:Q8_0", f"{TEXT}:Q8_0"]
    file.update(lambda state: setattr(state, "theme", "paper"))
    state = file.read()
    assert {name: getattr(state, name) for name in written} == written | {"theme": "paper"}


@each_release
def test_the_themes_are_there_and_the_users_own_keeps_its_colours(release, folders):
    themes, problems = load_themes(folders.themes)
    assert set(STORED[release]["themes"]["names"]) <= set(themes) and not problems
    assert STORED[release]["themes"]["dusk"].items() <= asdict(themes["dusk"]).items()


@each_release
def test_pulled_models_keep_their_names_and_projectors_and_are_removed_whole(release, folders):
    for name, file in STORED[release]["models"]["layout"].items():
        if "builder" in file:
            getattr(builders, file["builder"])(folders.models / name)
        else:
            builders.write_files(folders.models, {name: file["text"].encode()})

    def described(rows):
        files = [
            [row[key] and Path(row[key]).parts[-4:] for key in ("path", "mmproj")] for row in rows
        ]
        return [(row["name"], row["source"]) for row in rows], files

    listed = STORED[release]["models"]["listed"]
    assert described(json.loads(termchat("models", "--json"))) == described(listed)
    catalog = Catalog(folders.models)
    for row in listed:
        catalog.remove(catalog.find(row["name"]))
    assert [path.name for path in folders.models.iterdir()] == [".unfinished"]
