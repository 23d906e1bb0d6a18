"""Reads `config.toml`, which belongs to the user and is never written."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from termchat.core.loading import LOADING, Remote
from termchat.core.parameters import Overrides
from termchat.core.sampling import SAMPLING
from termchat.core.text import normal_key
from termchat.media.paths import typed_path
from termchat.store.entry import Entry
from termchat.store.toml_file import read_entry
from termchat.system.cache import DEFAULT_LIMIT

_KEYS = ("model", "system", "think", "theme", "model_folders", "cache_gb")
_TABLES = ("sampling", "loading", "models", "keys", "remotes")
_MAX_CACHE_GB = 10**6


@dataclass(frozen=True)
class ModelConfig:
    sampling: Overrides = field(default_factory=dict)
    loading: Overrides = field(default_factory=dict)
    system: str | None = None


@dataclass(frozen=True)
class Config:
    model: str = ""
    system: str = ""
    think: bool | None = None
    theme: str = ""
    model_folders: tuple[Path, ...] = ()
    cache_limit: int = DEFAULT_LIMIT
    """In bytes."""
    sampling: Overrides = field(default_factory=dict)
    loading: Overrides = field(default_factory=dict)
    models: Mapping[str, ModelConfig] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    """A binding's id to its keys, separated by commas. The UI validates both."""
    remotes: Mapping[str, Remote] = field(default_factory=dict)


def load_config(path: Path) -> Config:
    """The user's settings; the defaults if there is no file."""
    if not os.path.lexists(path):
        return Config()
    top = read_entry(path, "config")
    _check_keys(top, (*_KEYS, *_TABLES), "")
    cache_gb = top.number("cache_gb", high=_MAX_CACHE_GB)
    return Config(
        model=top.text("model").strip(),
        system=top.text("system"),
        think=top.truth("think"),
        theme=top.text("theme").strip(),
        model_folders=tuple(typed_path(text, path.parent) for text in top.texts("model_folders")),
        cache_limit=DEFAULT_LIMIT if cache_gb is None else round(cache_gb * 10**9),
        sampling=top.table("sampling").settings(SAMPLING),
        loading=top.table("loading").settings(LOADING),
        models={name: _model(entry) for name, entry in top.tables("models").items()},
        keys=_bindings(top.table("keys")),
        remotes={name: _remote(name, entry) for name, entry in top.tables("remotes").items()},
    )


def _check_keys(entry: Entry, known: tuple[str, ...], prefix: str) -> None:
    for name, table in (("sampling", SAMPLING), ("loading", LOADING)):
        if misplaced := next((key for key in table if key in entry), None):
            raise entry.error(f"{misplaced} belongs under [{prefix}{name}]. Move it there.")
    entry.only(known)


def _model(entry: Entry) -> ModelConfig:
    _check_keys(entry, ("sampling", "loading", "system"), 'models."NAME".')
    return ModelConfig(
        entry.table("sampling").settings(SAMPLING),
        entry.table("loading").settings(LOADING),
        entry.optional_text("system"),
    )


def _bindings(entry: Entry) -> dict[str, str]:
    ids = [normal_key(key) for key in entry.raw]
    entry.only(ids)  # refuses an id that is there in two spellings
    return {name: ",".join(entry.texts(name)) for name in ids}


def _remote(name: str, entry: Entry) -> Remote:
    entry.only(("url", "key_env"))
    entry.require("url")
    url = entry.text("url").strip()
    if not re.fullmatch(r"(?i)https?://[^\s/]+\S*", url):
        raise entry.wrong("url", "an address that starts with http:// or https://")
    key_env = entry.text("key_env", Remote.key_env).strip()
    if not re.fullmatch(r"[A-Za-z_]\w*", key_env):
        # The value is not repeated: it may be the secret.
        raise entry.error("key_env must name an environment variable, not hold the key itself.")
    return Remote(name, url, key_env)
