"""Where termchat keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Folders:
    """termchat's folders. None need exist: whoever writes to one creates it."""

    config: Path
    """Holds `config.toml`, which termchat never writes."""
    state: Path
    """Holds what the app remembers between runs."""
    sessions: Path
    models: Path
    cache: Path
    logs: Path

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def themes(self) -> Path:
        return self.config / "themes"

    @property
    def personas(self) -> Path:
        return self.config / "personas"

    @property
    def changes(self) -> Path:
        return self.state / "changes"

    @classmethod
    def locate(cls, sessions: Path | None = None) -> "Folders":
        """Under `TERMCHAT_HOME` if that is set, else in the platform's usual places."""
        if moved := os.environ.get("TERMCHAT_HOME"):
            config = data = Path(moved).expanduser().absolute()
            cache, logs = data / "cache", data / "logs"
        else:
            usual = platformdirs.PlatformDirs("termchat", appauthor=False)
            config, data = usual.user_config_path, usual.user_data_path
            cache, logs = usual.user_cache_path, usual.user_log_path
        sessions = sessions.expanduser().absolute() if sessions else data / "sessions"
        return cls(config, data / "state", sessions, data / "models", cache, logs)


def with_tilde(path: Path) -> str:
    """Shorten a path in the user's home, for showing."""
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def current_folder() -> Path:
    """Return the folder to browse and name files from: the current one, or home if it is gone."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path.home()
