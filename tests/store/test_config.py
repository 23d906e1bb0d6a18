from pathlib import Path

import pytest

from termchat.core.errors import TermchatError
from termchat.core.loading import Remote
from termchat.store.settings.config import Config, ModelConfig, load_config

TEXT = """\
model = "smol"
system = "Be brief."
think = true
theme = "light"
model_folders = ["~/models", "more"]
cache_gb = 0.5

[sampling]
top_p = 1.0

[loading]
ctx = 4096

[models."Org/Model:Q8_0"]
system = ""
sampling = { temperature = 0.2 }

[keys]
new_chat = "ctrl+t,f2"

[remotes.Home]
url = "http://localhost:8080/v1"
key_env = "HOME_KEY"
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_text(text, encoding)
        return load_config(tmp_path / "config.toml")

    return load_text


def test_no_file_and_an_empty_one_give_the_defaults(tmp_path, load):
    assert load_config(tmp_path / "none.toml") == load("") == Config()


def test_every_key_is_read(tmp_path, load):
    assert load(TEXT, "utf-16") == Config(
        model="smol",
        system="Be brief.",
        think=True,
        theme="light",
        model_folders=(Path.home() / "models", tmp_path / "more"),
        cache_limit=500_000_000,
        sampling={"top_p": 1.0},
        loading={"ctx": 4096},
        models={"Org/Model:Q8_0": ModelConfig({"temperature": 0.2}, {}, "")},
        keys={"new_chat": "ctrl+t,f2"},
        remotes={"Home": Remote("Home", "http://localhost:8080/v1", "HOME_KEY")},
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cache_gb = 0.5", 'Cache-GB = "0.5"'),
        ("[sampling]\ntop_p = 1.0", "[Sampling]\ntop-p = 1"),
        ("ctx = 4096", 'ctx = "4096"'),
        ('new_chat = "ctrl+t,f2"', 'New-Chat = ["ctrl+t", "f2"]'),
    ],
)
def test_a_spelling_with_one_meaning_changes_nothing(load, old, new):
    assert load(TEXT.replace(old, new)) == load(TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('thme = "x"', ": thme looks misspelt. Did you mean theme?"),
        ("colour = 1", ": there is no key named colour. The keys are: model,"),
        ("temperature = 1", ": temperature belongs under [sampling]"),
        ("cache_gb = -1", ": cache_gb must be a number from 0"),
        ("sampling = 3", ": sampling must be a table"),
        ("[models.a.loading]\nctx = -5", ", models.a, loading: ctx must be a whole number"),
        ("[models.a]\nctx = 5", ', models.a: ctx belongs under [models."NAME".loading]'),
        ("[keys]\nquit = 3", ", keys: quit must be text"),
        ('[keys]\nquit = "a"\nQuit = "b"', ", keys: quit is set twice"),
        ("[remotes.a]", ", remotes.a: url is missing"),
        ('[remotes.a]\nurl = "localhost"', ", remotes.a: url must be an address"),
    ],
)
def test_a_mistake_is_named_with_file_entry_and_cause(tmp_path, load, text, message):
    with pytest.raises(TermchatError) as raised:
        load(text)
    assert raised.value.kind == "config"
    assert raised.value.message.startswith(f"{tmp_path / 'config.toml'}{message}")


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (r'model_folders = ["C:\Users\me"]', "single quotes"),
        ("theme = light", "Put text in quotes"),
        ("```toml", "Markdown fence"),
        ('theme =\xa0"light"', "not a plain space"),
        ("think = True", "lower case"),
        ("cache_gb = 0,5", "decimal point"),
    ],
)
def test_a_usual_slip_of_syntax_gets_its_fix(load, text, hint):
    with pytest.raises(TermchatError, match=f"line 1 .*{hint}"):
        load(text)


def test_a_secret_in_the_wrong_place_is_not_repeated(load):
    with pytest.raises(TermchatError) as raised:
        load(TEXT.replace("HOME_KEY", "sk-secret"))
    assert "key_env" in raised.value.message and "sk-secret" not in raised.value.message
