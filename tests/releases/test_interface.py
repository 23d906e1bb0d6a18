"""Every flag, route, key and public name of the first release is still there."""

import inspect
import json
import tomllib
from pathlib import Path

import click
import pytest

import termchat
from termchat.cli.main import root
from termchat.store.settings.config import load_config
from termchat.ui.actions import ACTIONS
from tests.support.serving import client, termchat_server

RELEASE = Path(__file__).with_name("format_1")
RECORDED = json.loads((RELEASE / "interface.json").read_bytes())


@pytest.mark.parametrize("words", RECORDED["commands"], ids=lambda words: words or "the app")
def test_a_command_has_all_its_flags(words):
    command = root
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    assert set(RECORDED["commands"][words]) <= flags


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
    path = RELEASE / "home/config.toml"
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
    fields = list(inspect.signature(termchat.Answer).parameters)
    assert fields[: len(RECORDED["answer"])] == RECORDED["answer"]
