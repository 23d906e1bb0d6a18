"""Decides which projector, if any, belongs to a model."""

from collections.abc import Mapping
from pathlib import Path

from termchat.models import filenames
from termchat.models.checks import widths_agree
from termchat.models.header import Header
from termchat.models.locations import ModelFile


def pair(model: ModelFile, header: Header, projectors: Mapping[Path, Header]) -> Path | None:
    """Width alone is not enough: llama.cpp accepts another model's projector of equal width."""
    ranked = []
    for path, projector in projectors.items():
        if projector.kind == "projector" and widths_agree(header, projector):
            evidence = _evidence(model, header, path, projector)
            if evidence:
                ranked.append((-evidence, filenames.projector_rank(path.name), path))
    return min(ranked)[2] if ranked else None


def _evidence(model: ModelFile, header: Header, path: Path, projector: Header) -> int:
    """0 for none; the more words of the names agree, the higher."""
    ours, theirs = filenames.family(model.path.name), filenames.family(path.name)
    if theirs and theirs <= ours:
        return 2 + len(theirs)
    if filenames.family(header.name) and header.name == projector.name:
        return 2
    return int(model.bundled or (model.alone and not (theirs and ours)))
