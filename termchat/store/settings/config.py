"""Loads `config.toml`, which belongs to the user and is never written."""
# ruff: noqa: RUF012  # msgspec copies an empty default for each struct

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from termchat.core.loading import LOADING, Remote
from termchat.core.parameters import Overrides
from termchat.core.sampling import SAMPLING
from termchat.core.text import one_line
from termchat.core.tools import ToolSettings
from termchat.media.paths import typed_path
from termchat.store.entry import Entry, Shape, listed
from termchat.store.settings.tools import tool_settings
from termchat.store.toml_file import load_entry
from termchat.system.cache import DEFAULT_LIMIT


@dataclass(frozen=True)
class ModelConfig:
    """The settings under `[models."NAME"]`, for that model alone."""

    sampling: Overrides = field(default_factory=dict)
    loading: Overrides = field(default_factory=dict)
    system: str | None = None


@dataclass(frozen=True)
class Config:
    """All of `config.toml`, validated."""

    model: str = ""
    embedder: str = ""
    system: str = ""
    think: bool | None = None
    theme: str = ""
    notify: bool = True
    """Whether the end of a long reply is announced to a user who is in another window."""
    model_folders: tuple[Path, ...] = ()
    cache_limit: int = DEFAULT_LIMIT
    """The cache's size limit, in bytes."""
    sampling: Overrides = field(default_factory=dict)
    loading: Overrides = field(default_factory=dict)
    models: Mapping[str, ModelConfig] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    """The keys of each binding's id, separated by commas. The UI validates both."""
    remotes: Mapping[str, Remote] = field(default_factory=dict)
    tools: ToolSettings = field(default_factory=ToolSettings)


class _ModelKeys(Shape):
    sampling: Any = {}
    loading: Any = {}
    system: str | None = None


class _ConfigKeys(Shape):
    model: str = ""
    embedder: str = ""
    system: str = ""
    think: bool | None = None
    theme: str = ""
    notify: bool = True
    model_folders: list[str] = []
    cache_gb: Annotated[float, Meta(ge=0, le=10**6)] = DEFAULT_LIMIT / 10**9
    sampling: Any = {}
    loading: Any = {}
    models: dict[str, Any] = {}
    keys: Any = {}
    remotes: dict[str, Any] = {}
    tools: Any = {}
    mcp_servers: Any = {}


class _RemoteKeys(Shape):
    url: str
    key_env: str = Remote.key_env


def load_config(path: Path) -> Config:
    """Return the user's settings, or the defaults if there is no file."""
    if not os.path.lexists(path):
        return Config()
    top = load_entry(path, "config")
    _refuse_misplaced(top, "")
    keys = top.parse(_ConfigKeys)
    return Config(
        model=keys.model.strip(),
        embedder=keys.embedder.strip(),
        system=keys.system,
        think=keys.think,
        theme=keys.theme.strip(),
        notify=keys.notify,
        model_folders=tuple(typed_path(text, path.parent) for text in keys.model_folders),
        cache_limit=round(keys.cache_gb * 10**9),
        sampling=top.child(keys.sampling, "sampling").settings(SAMPLING),
        loading=top.child(keys.loading, "loading").settings(LOADING),
        models={name: _model(top, name, raw) for name, raw in keys.models.items()},
        keys=_bindings(top.child(keys.keys, "keys")),
        remotes={name: _remote(top, name, raw) for name, raw in keys.remotes.items()},
        tools=tool_settings(top, keys.tools, keys.mcp_servers, path.parent),
    )


def _refuse_misplaced(entry: Entry, prefix: str) -> None:
    present = entry.normalised()
    for name, table in (("sampling", SAMPLING), ("loading", LOADING)):
        if misplaced := next((key for key in table if key in present), None):
            raise entry.error(f"{misplaced} belongs under [{prefix}{name}]. Move it there.")


def _model(top: Entry, name: str, raw: object) -> ModelConfig:
    entry = top.child(raw, f"models.{one_line(name, 60)}")
    _refuse_misplaced(entry, 'models."NAME".')
    keys = entry.parse(_ModelKeys)
    return ModelConfig(
        entry.child(keys.sampling, "sampling").settings(SAMPLING),
        entry.child(keys.loading, "loading").settings(LOADING),
        keys.system,
    )


def _bindings(entry: Entry) -> dict[str, str]:
    bindings = entry.normalised()
    entry.unknown(bindings)  # refuses an id that is there in two spellings
    for name, keys in bindings.items():
        if not all(isinstance(key, str) for key in listed(keys)):
            raise entry.wrong(name, keys, "text in quotes, or a list of such")
    return {name: ",".join(listed(keys)) for name, keys in bindings.items()}


def _remote(top: Entry, name: str, raw: object) -> Remote:
    entry = top.child(raw, f"remotes.{one_line(name, 60)}")
    keys = entry.parse(_RemoteKeys)
    url, key_env = keys.url.strip(), keys.key_env.strip()
    if not re.fullmatch(r"(?i)https?://[^\s/]+\S*", url):
        raise entry.wrong("url", url, "an address that starts with http:// or https://")
    if not re.fullmatch(r"[A-Za-z_]\w*", key_env):
        # The value is not repeated: it may be the secret.
        raise entry.error("key_env must name an environment variable, not hold the key itself.")
    return Remote(name, url, key_env)
