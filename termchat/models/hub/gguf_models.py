"""Works out from a repository's file list which models it offers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.models.gguf import filenames, quantisations
from termchat.models.hub.client import RemoteFile
from termchat.models.hub.references import PART, Reference

_UNSAFE = re.compile(r'(?:^|/)\.{0,2}(?:/|$)|[\x00-\x1f\x7f\\:*?"<>|\ud800-\udfff]')


@dataclass(frozen=True)
class HubModel:
    """One quantisation of a ready-made model."""

    label: str
    shards: tuple[RemoteFile, ...]
    projector: RemoteFile | None

    @property
    def files(self) -> tuple[RemoteFile, ...]:
        return (*self.shards, self.projector) if self.projector else self.shards

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def gguf_models(files: Sequence[RemoteFile]) -> list[HubModel]:
    """List the GGUF models among `files`, smallest first."""
    groups: dict[str, list[RemoteFile]] = {}
    for file in sorted(files, key=lambda file: file.path):
        if filenames.may_be_model(file.name):
            groups.setdefault(filenames.stem(file.path), []).append(file)
    projectors = [file for file in files if filenames.is_projector(file.name)]
    labels = _labels(list(groups))
    models = [
        HubModel(labels[stem], tuple(shards), _projector(shards[0], projectors))
        for stem, shards in groups.items()
    ]
    return sorted(models, key=lambda hub_model: hub_model.size)


def choose(models: Sequence[HubModel], reference: Reference) -> HubModel:
    """Choose the model that was asked for, or else the one nearest the default quantisation."""
    wanted = reference.wanted.lower()
    named = [model for model in models if model.label.lower() == wanted]
    matching = named or [model for model in models if not wanted or wanted in _aliases(model)]
    if not matching:
        labels = ", ".join(hub_model.label for hub_model in models)
        raise TermchatError(
            "download",
            f"{reference.repo} has no {one_line(reference.wanted, 80)}. "
            f"Choose one of {one_line(labels, 600)}.",
        )
    hub_model = min(matching, key=lambda model: quantisations.distance_from_default(model.label))
    _check_files(hub_model, reference.repo)
    return hub_model


def _aliases(hub_model: HubModel) -> set[str]:
    quantisation = quantisations.named_in(hub_model.label)
    names = {quantisation, quantisation.removeprefix("UD-")}
    for file in hub_model.files:
        names |= {file.path, file.name, file.path.rpartition("/")[0]}
    return {name.lower() for name in names}


def _check_files(hub_model: HubModel, repo: str) -> None:
    for file in hub_model.files:
        if _UNSAFE.search(file.path):
            raise TermchatError(
                "download",
                f"{repo} lists a file with the unsafe name {one_line(file.path)}, so nothing was "
                "downloaded. Choose another repository.",
            )
    listed = {file.name for file in hub_model.shards}
    for name in filenames.shard_names(hub_model.shards[0].name):
        if name not in listed:
            raise TermchatError(
                "download",
                f"{repo} lacks the shard {one_line(name)}. Choose another quantisation.",
            )


def _labels(stems: list[str]) -> dict[str, str]:
    """Label each model by its quantisation, or by its whole path where that is ambiguous."""
    short = {stem: quantisations.named_in(stem) for stem in stems}
    uses = Counter(short.values())
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for number, stem in enumerate(stems, 1):
        label = short[stem]
        if not label or uses[label] > 1:
            label = re.sub(r"[^A-Za-z0-9_.-]+", "-", stem)[-80:].strip(".-")
        if label.lower() in taken or not re.fullmatch(PART, label):
            label = f"{label[:80]}_{number}"
        labels[stem] = label
        taken.add(label.lower())
    return labels


def _projector(model: RemoteFile, projectors: Sequence[RemoteFile]) -> RemoteFile | None:
    def rank(file: RemoteFile) -> tuple[bool, int, int]:
        foreign = not filenames.family(file.path) <= filenames.family(model.path)
        return foreign, -len(filenames.family(file.path)), filenames.projector_rank(file.name)

    return min(projectors, key=rank, default=None)
