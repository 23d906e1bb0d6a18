"""What every front starts from: the folders, the config and the command line's choices."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.parameters import Overrides
from termchat.core.passages import ReadChoice
from termchat.core.tools import McpServer
from termchat.store.changes.removal import expire_changes
from termchat.store.library.library import SessionLibrary
from termchat.store.sessions.seals import Seals
from termchat.store.settings.config import load_config
from termchat.store.settings.mcp_files import load_mcp_file
from termchat.store.settings.personas import PersonaLibrary
from termchat.store.state import StateFile
from termchat.system.cache import Cache
from termchat.system.folders import Folders

if TYPE_CHECKING:
    from termchat.models.catalog.catalog import Catalog
    from termchat.retrieval.index import DocumentIndex
    from termchat.store.changes.history import ChangeHistory
    from termchat.tools.toolbox import Toolbox


@dataclass(frozen=True)
class Flags:
    """Choices made for this run only. They outrank everything that is stored."""

    model: str = ""
    mmproj: Path | None = None
    loading: Overrides = field(default_factory=dict)
    sampling: Overrides = field(default_factory=dict)
    system: str | None = None
    think: bool | None = None
    remote: str = ""
    """A URL, or the name of a remote in the config."""
    sessions: Path | None = None
    cache: bool | None = None
    """False for no cache, and True to cache unsaved conversations on disk as well."""
    persona: Persona | None = None
    """The settings to start from, which the other flags outrank."""
    read: ReadChoice = "auto"
    tools: tuple[str, ...] | None = None
    allow: tuple[str, ...] = ()
    folder: Path | None = None
    mcp_files: tuple[Path, ...] = ()
    mcp_servers: tuple[McpServer, ...] = ()
    """The servers that `mcp_files` list."""


class Workspace:
    """Everything that the user keeps on disk, as this run sees it."""

    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.folders = Folders.locate(flags.sessions)
        self.config = load_config(self.folders.config_file)
        folder = None if flags.cache is False else self.folders.cache
        self.cache = Cache(folder, self.config.cache_limit, keep_unsaved=bool(flags.cache))
        self.state = StateFile(self.folders.state)
        self.seals = Seals(self.folders.state)
        self.library = SessionLibrary(self.folders, self.cache)
        self.personas = PersonaLibrary(self.folders.personas)
        self._toolboxes: dict[Path, Toolbox] = {}
        self._last_folder = Path()
        expire_changes(self.folders)

    def last_folder(self) -> Path:
        """Return the current folder, even once it is removed: tools must not move to another."""
        with suppress(FileNotFoundError):
            self._last_folder = Path.cwd()
        return self._last_folder

    @cached_property
    def catalog(self) -> "Catalog":
        from termchat.models.catalog.catalog import Catalog

        return Catalog(self.folders.models, self.config.model_folders, self.cache)

    @cached_property
    def index(self) -> "DocumentIndex":
        from termchat.retrieval.index import DocumentIndex

        return DocumentIndex(self.cache)

    @property
    def own_paths(self) -> list[Path]:
        """What decides which commands run, or holds other conversations. No tool may touch it."""
        folders, servers = self.folders, (*self.config.tools.mcp_files, *self.flags.mcp_files)
        own = (folders.config_file, folders.state, folders.personas, folders.cache, folders.logs)
        return [Path(os.path.realpath(path)) for path in (*own, folders.sessions, *servers)]

    def toolbox(self, folder: Path) -> "Toolbox":
        if folder not in self._toolboxes:
            self._toolboxes[folder] = self._new_toolbox(folder)
        return self._toolboxes[folder]

    def changes(self, folder: Path) -> "ChangeHistory":
        from termchat.store.changes.history import ChangeHistory

        return ChangeHistory(self.folders, folder, self.own_paths)

    def _new_toolbox(self, folder: Path) -> "Toolbox":
        """A broken `mcpServers` file in the config costs only its own servers."""
        from termchat.tools.toolbox import Toolbox

        settings = self.config.tools
        servers: list[McpServer] = []
        problems = []
        for path in settings.mcp_files:
            try:
                servers += load_mcp_file(path)
            except TermchatError as error:
                problems.append(error.message)
        servers += (*settings.servers, *self.flags.mcp_servers)
        return Toolbox(folder, servers, settings, self.own_paths, problems)

    def close(self) -> None:
        """End the MCP servers that were started."""
        for toolbox in self._toolboxes.values():
            toolbox.close()
