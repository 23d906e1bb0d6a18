"""The models that a request may name."""

import re
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import PurePath

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean, one_line
from termchat.models.catalog.catalog import ModelEntry
from termchat.models.gguf import quantisations
from termchat.models.gguf.checks import USABLE, Kinds, wrong_kind
from termchat.runtime.models.resolver import ModelResolver, ResolvedModel
from termchat.runtime.workspace import Workspace
from termchat.server.errors import RefusalError

_HUB = re.compile(r"(?i)^(?:https?://)?(?:hf|huggingface)\.co/")


class ServedModels:
    """Lists the models. A request's name is only compared with these, and is never a path."""

    def __init__(self, workspace: Workspace, resolver: ModelResolver) -> None:
        self._catalog = workspace.catalog
        self._resolver = resolver
        resolver.embedders = True
        self._chosen: dict[str, ResolvedModel] = {}
        self.default: ResolvedModel | None = None
        """The model given with `-m`."""
        self.default_name = ""
        if workspace.flags.model:
            self.default = self._resolver.resolve(workspace.flags.model)
            if self.default.entry is None:
                problem = "serve lends the models on this machine, not a remote's."
                raise TermchatError("model", f"{problem} Point the client at that remote.")
            self.default_name = _public_name(self.default.entry.name)
            self._chosen[self.default_name] = self.default

    def listed(self) -> dict[str, ModelEntry]:
        """Return the models by name, with the default first and the embedding models last."""
        first = [self.default.entry] if self.default and self.default.entry else []
        listed: dict[str, ModelEntry] = {}
        others = sorted(self._catalog.entries(USABLE), key=lambda each: each.header.kind != "chat")
        for entry in (*first, *others):
            stem = _public_name(entry.name)
            names = chain([stem], (f"{stem} ({number})" for number in count(2)))
            free = (name for name in names if listed.get(name, entry).path == entry.path)
            listed.setdefault(next(free), entry)
        return listed

    def choose(self, asked: str, kinds: Kinds) -> tuple[str, ResolvedModel]:
        """Return the listed name that `asked` means, and what to load for it."""
        name = asked
        if name not in self._chosen:  # spares most requests a scan of the disk
            listed = self.listed()
            name = self._match(asked, listed) if asked else self._unnamed_choice(listed, kinds)
            if name not in self._chosen:
                self._chosen[name] = self._resolver.resolve(str(listed[name].path))
        if (entry := self._chosen[name].entry) and entry.header.kind not in kinds:
            raise RefusalError(400, wrong_kind(name, entry.header.kind).message, "wrong_model")
        return name, self._chosen[name]

    def _unnamed_choice(self, listed: dict[str, ModelEntry], kinds: Kinds) -> str:
        """Choose the default, or else the only model of the first of `kinds` that has any."""
        if self.default_name and listed[self.default_name].header.kind in kinds:
            return self.default_name
        by_kind = ([name for name in listed if listed[name].header.kind == kind] for kind in kinds)
        names = next(filter(None, by_kind), [])
        if len(names) == 1:
            return names[0]
        raise RefusalError(400, "The request names no model. Set model to a listed name.")

    def _match(self, asked: str, listed: dict[str, ModelEntry]) -> str:
        for spelling in dict.fromkeys([asked, _HUB.sub("", asked)]):
            if matches := _matches(spelling, listed):
                break
        if len(matches) == 1:
            return matches[0]
        shown = one_line(asked, 80)
        hint = did_you_mean(shown, matches or list(listed)) or " GET /v1/models lists them."
        raise RefusalError(404, f"No model is listed as {shown}.{hint}", "model_not_found")


def _matches(asked: str, listed: dict[str, ModelEntry]) -> list[str]:
    """Find the names meant. With no quantisation, or `:latest`, it is what a pull would take."""
    wanted = asked.casefold().removesuffix(":latest")
    variants = [name for name in listed if name.casefold().rpartition(":")[0] == wanted != ""]
    return (
        [name for name in listed if name == asked]
        or [name for name in listed if name.casefold().removesuffix(":latest") == wanted]
        or _nearest_default(variants)
    )


def _nearest_default(names: list[str]) -> list[str]:
    """Choose among quantisations. Other tags, such as Ollama's sizes, stay ambiguous."""
    labels = {name: name.rpartition(":")[2] for name in names}
    if not all(quantisations.named_in(label) == label.upper() for label in labels.values()):
        return names
    return sorted(names, key=lambda name: quantisations.distance_from_default(labels[name]))[:1]


def _public_name(name: str) -> str:
    """Leave out the folder of a model that was given by its path."""
    return PurePath(name).stem if PurePath(name).is_absolute() else name


def modified_at(entry: ModelEntry) -> datetime:
    try:
        return datetime.fromtimestamp(entry.path.stat().st_mtime, UTC)
    except OSError:
        return datetime.fromtimestamp(0, UTC)
