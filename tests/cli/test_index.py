"""`termchat index`, and `run` on what it has indexed, with the real embedder."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.samples import write_files
from tests.support.terminal import TERMCHAT
from tests.support.tiny import tiny_bert, tiny_model
from tests.support.traces import MARKER, traces

NOTES = {
    "car.md": f"The Skoda goes to the garage in {MARKER} on 12 May for an oil change.",
    "cat.md": "Miso gets her worming tablet every three months from the vet.",
    "flat.md": "We pay the landlord 900 on the first of each month.",
    "bread.md": "Mix flour, water and salt, leave it overnight, and bake at 240 degrees.",
    "trip.md": "The train to Lyon leaves at 9:14 from platform 3.",
}


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    write_files(tmp_path / "work" / "notes", NOTES)
    monkeypatch.chdir(tmp_path / "work")


def termchat(*arguments, status=0):
    done = subprocess.run(
        [TERMCHAT, *map(str, arguments)], input="", capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def configure(folders, embedder):
    folders.config_file.parent.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(f"embedder = '{embedder}'")


def test_a_personas_folder_is_searched_by_meaning_in_another_language(folders, search_model):
    configure(folders, search_model.path)
    assert "notes/: 5 files, 5 passages, indexed by meaning" in termchat("index", "notes").stderr
    write_files(folders.personas, {"home.toml": f"attach = ['{Path('notes').absolute()}']"})
    model = ("-m", tiny_model(Path("tiny.gguf").absolute()), "--max-tokens", "1", "--json")
    asked = ("run", *model, "--persona", "home", "--read", "passages", "Wie hoch ist die Miete?")
    assert json.loads(termchat(*asked).stdout)["sources"][0]["name"] == "notes/flat.md"


def test_what_is_indexed_is_listed_and_removing_it_leaves_nothing():
    assert "pull --embedder" in termchat("index", "notes").stderr
    assert termchat("index").stdout.split()[2:] == ["5", "files", str(Path("notes").resolve())]
    assert traces(Path.home())
    assert "is not indexed" in termchat("index", "--remove", "other", status=1).stderr
    Path("notes").rename("moved")
    termchat("index", "--remove", "notes")
    assert (termchat("index").stdout, traces(Path.home())) == ("", [])


def test_indexing_goes_on_after_a_kill(folders):
    configure(folders, tiny_bert(Path("bert.gguf").absolute()))
    write_files(Path("notes"), {f"{n}.md": f"Entry {n}. " * 40 for n in range(1500)})
    with subprocess.Popen([TERMCHAT, "index", "notes"], stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if "by meaning" in line)
        size = (index := folders.cache / "index.sqlite").stat().st_size
        while index.stat().st_size < size + 8192:
            time.sleep(0.001)
        first.kill()
    lines = termchat("index", "notes").stderr.splitlines()
    shares = [line.split(": ")[2] for line in lines if "Indexing by meaning" in line]
    assert not shares or not shares[0].startswith("0%")
    assert not any(line.startswith("termchat: Indexing:") for line in lines)
    assert "1,505 passages" in lines[-1]
