"""Every flag, route, key and public name that a released manual shows is still there."""

import inspect
import json
import re
import tomllib
from pathlib import Path

import click
import pytest

import termchat
from termchat.cli.main import root
from termchat.store.settings.config import load_config
from termchat.ui.registry import ACTIONS
from tests.support.serving import client, termchat_server

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "interface.json").read_bytes())


def flags_of(words):
    command = root
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


def test_the_list_holds_only_what_a_page_shows():
    pages = [HERE.parents[1] / "README.md", *HERE.parents[1].glob("docs/*.md")]
    manual = "".join(page.read_text("utf-8") for page in pages)
    lists = [*RECORDED["commands"].values(), *(v for k, v in RECORDED.items() if k != "commands")]
    names = {name for names in lists for name in names}
    assert {name for name in names if not re.search(rf"{re.escape(name)}\b", manual)} == set()


@pytest.mark.parametrize("words", RECORDED["commands"], ids=lambda words: words or "the app")
def test_a_command_has_all_its_flags(words):
    assert set(RECORDED["commands"][words]) <= flags_of(words)


@pytest.mark.parametrize(
    ("words", "table"),
    [
        ("", "sampling"),
        ("run", "sampling"),
        ("", "loading"),
        ("run", "loading"),
        ("serve", "loading"),
    ],
)
def test_every_parameter_is_a_flag(words, table):
    for name, default in RECORDED[table].items():
        flag = "batch-size" if name == "batch" else name.replace("_", "-")
        assert f"--{flag}" in flags_of(words)
        assert not isinstance(default, bool) or f"--no-{flag}" in flags_of(words)


def test_every_route_is_served(tmp_path):
    with termchat_server(tmp_path) as (url, _), client(url) as http:
        # A route that takes a body shows itself by refusing a broken one.
        statuses = {
            path: (http.post(path, content="{") if method == "POST" else http.get(path)).status_code
            for path, method in RECORDED["routes"].items()
        }
        assert http.post("/api/nonesuch", content="{").status_code == 404
    expected = {"GET": 200, "POST": 400}
    assert statuses == {path: expected[method] for path, method in RECORDED["routes"].items()}


def test_the_stored_config_which_is_read_whole_has_every_top_level_key():
    path = HERE / "format_2/home/config.toml"
    assert set(tomllib.loads(path.read_text("utf-8"))) == set(RECORDED["config"])
    assert load_config(path).model


@pytest.mark.parametrize("table", ["sampling", "loading"])
def test_the_config_takes_every_parameter(table, tmp_path):
    lines = [f"{name} = {json.dumps(value)}" for name, value in RECORDED[table].items()]
    (tmp_path / "config.toml").write_text("\n".join([f"[{table}]", *lines]))
    read = getattr(load_config(tmp_path / "config.toml"), table)
    assert json.loads(json.dumps(read)) == RECORDED[table]


def test_every_action_keeps_its_id():
    assert set(RECORDED["actions"]) <= set(ACTIONS)


def test_the_python_api_keeps_its_names_and_parameters():
    assert set(RECORDED["names"]) <= {name for name in termchat.__all__ if getattr(termchat, name)}
    assert set(RECORDED["ask"]) <= set(inspect.signature(termchat.ask).parameters)
    assert set(RECORDED["answer"]) <= set(inspect.signature(termchat.Answer).parameters)
