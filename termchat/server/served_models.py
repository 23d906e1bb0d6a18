"""The models that a request may name."""

from datetime import UTC, datetime
from itertools import chain, count
from pathlib import PurePath

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean, one_line
from termchat.models.catalog import ModelEntry
from termchat.runtime.model_resolver import ModelResolver, ResolvedModel
from termchat.runtime.workspace import Workspace
from termchat.server.errors import RefusalError


class ServedModels:
    """Names from requests are only ever compared with this list; none reaches the file system."""

    def __init__(self, workspace: Workspace, resolver: ModelResolver) -> None:
        self._catalog = workspace.catalog
        self._resolver = resolver
        self._chosen: dict[str, ResolvedModel] = {}
        self.default: ResolvedModel | None = None
        """The model given with `-m`."""
        if workspace.flags.model:
            self.default = self._resolver.resolve(workspace.flags.model)
            if self.default.entry is None:
                problem = "serve lends the models on this machine, not a remote's."
                raise TermchatError("model", f"{problem} Point the client at that remote.")
            self._chosen[_public(self.default.entry.name)] = self.default

    def listed(self) -> dict[str, ModelEntry]:
        """By name, with the default first."""
        first = [self.default.entry] if self.default and self.default.entry else []
        listed: dict[str, ModelEntry] = {}
        for entry in (*first, *self._catalog.entries()):
            stem = _public(entry.name)
            names = chain([stem], (f"{stem} ({number})" for number in count(2)))
            free = (name for name in names if listed.get(name, entry).path == entry.path)
            listed.setdefault(next(free), entry)
        return listed

    def choose(self, asked: str) -> tuple[str, ResolvedModel]:
        """The listed name that `asked` means, and what to load for it."""
        if asked in self._chosen:  # spares each request a scan of the disk
            return asked, self._chosen[asked]
        listed = self.listed()
        name = self._match(asked, listed)
        if name not in self._chosen:
            self._chosen[name] = self._resolver.resolve(str(listed[name].path))
        return name, self._chosen[name]

    def _match(self, asked: str, listed: dict[str, ModelEntry]) -> str:
        names = list(listed)
        if not asked:
            if self.default or len(names) == 1:
                return names[0]
            raise RefusalError(400, "The request names no model. Set model to a listed name.")
        wanted = asked.casefold().removesuffix(":latest")
        formerly = {e.former_name: name for name, e in listed.items() if e.former_name}
        matches = (
            [name for name in names if name == asked]
            or [name for name in names if name.casefold().removesuffix(":latest") == wanted]
            or [
                now
                for old, now in formerly.items()
                if _public(old) == old and old.casefold() == wanted
            ]
            or [name for name in names if name.casefold().rpartition(":")[0] == wanted != ""]
        )
        if len(matches) == 1:
            return matches[0]
        shown = one_line(asked, 80)
        hint = did_you_mean(shown, matches or names) or " GET /v1/models lists them."
        raise RefusalError(404, f"No model is listed as {shown}.{hint}", "model_not_found")


def _public(name: str) -> str:
    """A model that was given by its path is listed without its folder."""
    return PurePath(name).stem if PurePath(name).is_absolute() else name


def modified(entry: ModelEntry) -> datetime:
    try:
        return datetime.fromtimestamp(entry.path.stat().st_mtime, UTC)
    except OSError:
        return datetime.fromtimestamp(0, UTC)
