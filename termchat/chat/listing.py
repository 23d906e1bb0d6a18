"""The models on offer, with what the user needs to know to choose one."""

from dataclasses import dataclass
from typing import Literal

from termchat.chat.shelf import Shelf
from termchat.chat.workspace import Workspace
from termchat.core.loading import LoadOptions, Remote, RemoteModel
from termchat.core.text import byte_size
from termchat.models import fit
from termchat.models.catalog import ModelEntry
from termchat.models.starters import STARTERS, best_starter

_ROOM_FOR_A_REPLY = 512


@dataclass(frozen=True)
class Offer:
    kind: Literal["local", "remote", "download", "repository", "browse"]
    name: str
    source: str = ""
    size: int = 0
    quantisation: str = ""
    context: int = 0
    vision: bool = False
    verdict: fit.Verdict | None = None
    note: str = ""
    preferred: bool = False
    entry: ModelEntry | None = None


@dataclass(frozen=True)
class Listing:
    offers: list[Offer]
    problems: list[str]
    memory: fit.FreeMemory


def local_listing(workspace: Workspace, shelf: Shelf) -> Listing:
    """The user's models, last used first, and then the starters that they lack."""
    state, memory, scan = workspace.state.read(), fit.free_memory(), workspace.catalog.scan()
    rank = {name: place for place, name in enumerate(state.recent_models)}
    offers = [
        local_offer(entry, shelf.options(entry.name, state.loading.get(entry.name, {})), memory)
        for entry in sorted(scan.entries, key=lambda entry: rank.get(entry.name, len(rank)))
    ]
    best = None if offers else best_starter(memory)
    owned = {offer.name.partition(":")[0] for offer in offers}
    offers += [
        _download(each.reference, "starter", each.size, memory, each.description, each is best)
        for each in STARTERS
        if each.reference.partition(":")[0] not in owned
    ]
    return Listing(offers, scan.problems, memory)


def local_offer(entry: ModelEntry, options: LoadOptions, memory: fit.FreeMemory) -> Offer:
    header = entry.header
    needs, verdict = fit.assess(header, entry.projector, options, memory)
    return Offer(
        "local",
        entry.name,
        source=entry.source,
        size=entry.size,
        quantisation=header.quantisation,
        context=header.context,
        vision=entry.mmproj is not None,
        verdict=verdict,
        note=f"Needs {byte_size(needs.total)} of the {byte_size(memory.ram + memory.vram)} free, "
        f"with a context of {needs.context:,}.",
        entry=entry,
    )


def remote_offers(remote: Remote) -> list[Offer]:
    from termchat.remote.client import list_models

    note = f"Runs on {remote.name}: the conversation is sent there."
    names = (RemoteModel(remote, model).name for model in list_models(remote))
    return [Offer("remote", name, "remote", note=note) for name in names]


def repository_offers(reference: str) -> list[Offer]:
    """Each quantisation that a hub repository has."""
    from termchat.models.pull import variants

    memory = fit.free_memory()
    return [
        _download(each.reference, "hub", each.size, memory, "", each.default)
        for each in variants(reference)
    ]


def context_that_fits(
    entry: ModelEntry, options: LoadOptions, current: int, needed: int
) -> int | None:
    """The next doubling that holds `needed` tokens, within the model's training and the memory."""
    size = 2 * current
    while size < needed + _ROOM_FOR_A_REPLY:
        size *= 2
    size = min(size, entry.header.context or size)
    if size <= max(current, needed):
        return None
    now, then = (fit.estimate(entry.header, entry.projector, options, n) for n in (current, size))
    return size if fit.verdict(then - now, fit.free_memory()) == "fits" else None


def _download(
    name: str, source: str, size: int, memory: fit.FreeMemory, note: str, preferred: bool
) -> Offer:
    return Offer(
        "download",
        name,
        source,
        size,
        quantisation=name.partition(":")[2],
        verdict=fit.verdict(fit.rough_estimate(size), memory),
        note=note,
        preferred=preferred,
    )
