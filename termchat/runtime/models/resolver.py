"""Turns a model's name into what an engine needs to load it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions, LocalModel, ModelSpec, Remote, RemoteModel
from termchat.core.parameters import Overrides, Value, layered
from termchat.core.text import did_you_mean
from termchat.runtime.workspace import Workspace
from termchat.store.state import State

if TYPE_CHECKING:
    from termchat.models.catalog.catalog import ModelEntry
    from termchat.models.gguf.checks import Kinds
    from termchat.models.memory.fit import Fit, Verdict
    from termchat.models.memory.free import FreeMemory

_T = TypeVar("_T")
_RECENT_MODELS = 50
_SEARCH_CONTEXT = 256
"""Tokens. It holds a passage, and keeps each batch short, since a question waits for that."""


@dataclass(frozen=True)
class ResolvedModel:
    """What to load, with the settings that go with that model."""

    spec: ModelSpec
    recommended: Overrides = field(default_factory=dict)
    """The sampling that the model's own file suggests."""
    configured: Overrides = field(default_factory=dict)
    """The sampling that the config gives it, above that."""
    system: str = ""
    entry: "ModelEntry | None" = None


class ModelResolver:
    """Finds a model by name, and layers its load options: config, picker, then flags."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._flags, self._config = workspace.flags, workspace.config
        self.embedders = False
        """Whether a name may mean an embedding model, of no use to a front that only chats."""
        self._first_chosen = ""
        """The model that --mmproj and --lora belong to."""
        self._chosen_options: dict[str, dict[str, Value]] = {}
        self._aliases: dict[str, str] = {}
        """Under which the config and the state may hold the settings of a model."""
        self._flagged_remote = flagged = self._remote_of(self._flags.remote)
        self.remotes = {**self._config.remotes, **({flagged.name: flagged} if flagged else {})}
        """The remotes that the user has named. A session file can never add an address."""

    def resolve(self, name: str) -> ResolvedModel:
        """`MODEL@REMOTE` is a remote's model; any other name is looked up in the catalog."""
        from termchat.models.gguf.checks import CHAT, USABLE

        entry = self._find(name, USABLE if self.embedders else CHAT)
        if isinstance(entry, RemoteModel):
            return self._configured(replace(entry, parallel=self.options(name).parallel), None)
        self._note_alias(entry)
        self._first_chosen = self._first_chosen or entry.name
        if self._flags.mmproj and self._first_chosen == entry.name:
            entry = replace(entry, mmproj=self._flags.mmproj)
        embedding = entry.header.kind == "embedding"
        spec = LocalModel(entry.name, entry.path, entry.mmproj, self.options(entry.name), embedding)
        return self._configured(spec, entry)

    def embedder(self) -> ModelSpec | None:
        """Find the config's embedding model, else the recommended one if it is installed."""
        from termchat.models.catalog.starters import EMBEDDER
        from termchat.models.gguf.checks import EMBEDDING

        try:
            found = self._find(self._config.embedder or EMBEDDER.reference, EMBEDDING)
        except TermchatError as error:
            if not self._config.embedder:
                return None
            problem = f"The embedder in {self._workspace.folders.config_file} cannot be used"
            raise TermchatError(error.kind, f"{problem}: {error.message}") from error
        if isinstance(found, RemoteModel):
            return found
        # The other load options, such as a LoRA or a template, are meant for chat models.
        usual = self.options(found.name)
        options = LoadOptions(_SEARCH_CONTEXT, usual.threads, usual.gpu_layers, mmap=usual.mmap)
        return LocalModel(found.name, found.path, options=options, embedding=True)

    def lacks_embedder(self) -> bool:
        """Tell whether the recommended embedder is worth offering."""
        return not (self._config.embedder or self.embedder())

    def flagged(self, stored: str = "") -> str:
        """Name the model that the command line asks for, if any. `stored` is the session's."""
        remote, model = self._flagged_remote, self._flags.model
        if remote is None:
            return model
        suffix = f"@{remote.name}"
        if not model and stored.endswith(suffix):
            return stored
        return model.removesuffix(suffix) + suffix

    def usual(self) -> str:
        """Name the config's model, else the last used that is still there, else the only one."""
        if self._config.model:
            return self._config.model
        for name in self._workspace.state.read().recent_models:
            with suppress(TermchatError):
                if self.resolve(name).entry:
                    return name
        entries = self._workspace.catalog.entries()
        return entries[0].name if len(entries) == 1 else ""

    def note_use(self, name: str) -> None:
        def to_front(state: State) -> None:
            others = [other for other in state.recent_models if other != name]
            state.recent_models = [name, *others][:_RECENT_MODELS]

        self._workspace.state.update(to_front)

    def options(self, name: str, state: State | None = None) -> LoadOptions:
        remembered = self._entry_for(name, (state or self._workspace.state.read()).loading) or {}
        own = self._entry_for(name, self._config.models)
        flagged = dict(self._flags.loading)
        if self._first_chosen not in ("", name):
            flagged.pop("lora", None)
        layers = (self._config.loading, own.loading if own else {}, remembered, flagged)
        return LoadOptions(**layered(*layers, self._chosen_options.get(name, {})))

    def free_memory(self) -> "FreeMemory":
        """Measure the free memory, under the load options that hold for every model."""
        from termchat.engine import hardware

        return hardware.free_memory(self.options("").gpu_layers)

    def assess(
        self, entry: "ModelEntry", memory: "FreeMemory", state: State | None = None
    ) -> "tuple[Fit, Verdict]":
        """Judge how a model would fit, with the options that it would be loaded with."""
        from termchat.models.memory.fit import assess

        self._note_alias(entry)
        return assess(entry.header, entry.projector, self.options(entry.name, state), memory)

    def remember_option(self, model: str, name: str, value: Value | None) -> None:
        """Keep a load option chosen in the app, above any flag of this run. None forgets it."""

        def change(options: dict[str, dict[str, Value]]) -> None:
            options.setdefault(model, dict(self._entry_for(model, options) or {})).pop(name, None)
            if value is not None:
                options[model][name] = value

        change(self._chosen_options)
        self._workspace.state.update(lambda state: change(state.loading))

    def _find(self, name: str, kinds: "Kinds") -> "RemoteModel | ModelEntry":
        model, at, remote = name.rpartition("@")
        if at and remote in self.remotes:
            return RemoteModel(self.remotes[remote], model)
        try:
            return self._workspace.catalog.find(name, kinds)
        except TermchatError as error:
            if not at or "/" in remote or remote.lower().endswith(".gguf"):
                raise
            raise TermchatError(
                "remote",
                f"{name} runs on a remote that you have not named. "
                "To use it, give its address with --remote, or add it to the config.",
            ) from error

    def _note_alias(self, entry: "ModelEntry") -> None:
        if entry.alias:
            self._aliases[entry.name] = entry.alias

    def _entry_for(self, name: str, by_model: Mapping[str, _T]) -> _T | None:
        return by_model.get(name if name in by_model else self._aliases.get(name, name))

    def _remote_of(self, given: str) -> Remote | None:
        if not given or given in self._config.remotes:
            return self._config.remotes.get(given)
        with suppress(ValueError):
            url = urlsplit(given)
            if url.scheme in ("http", "https") and url.hostname:
                return Remote(url.netloc.rpartition("@")[2], given)
        raise TermchatError(
            "remote",
            "--remote takes an http:// or https:// address, or the name of a remote in the config."
            + did_you_mean(given, self._config.remotes),
        )

    def _configured(self, spec: ModelSpec, entry: "ModelEntry | None") -> ResolvedModel:
        own = self._entry_for(spec.name, self._config.models)
        return ResolvedModel(
            spec,
            entry.header.sampling if entry else {},
            layered(self._config.sampling, own.sampling if own else {}),
            own.system if own and own.system is not None else self._config.system,
            entry,
        )
