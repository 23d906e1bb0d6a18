"""Chooses among ranked passages those that a question is given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from termchat.core.passages import Passage
from termchat.retrieval.index import Extent, PassageIndex
from termchat.retrieval.places import place_of
from termchat.retrieval.ranking import Ranked

_USUAL_TOKENS = 1100
_USUAL_CHARACTERS = 4400
_SHARE_OF_DOCUMENTS = 6
# Beside the best score: one below the first is never taken, one above the second is worth more.
_WEAK, _STRONG = 0.15, 0.35


class Budget(NamedTuple):
    """How much of the documents one question may be given."""

    usual: int
    """Tokens for any passage that matches."""
    most: int
    """Tokens for strong matches, in a script where `usual` holds little text."""
    characters: int
    """The most text. Less than half of it is little."""

    @classmethod
    def of(cls, room: int, documents: int, scale: int = 1) -> "Budget":
        """For the tokens that the context has free, and those that the documents take whole.

        The usual budget leaves room for a second question's passages beside the first one's.
        """
        usual = min(_USUAL_TOKENS * scale, room // 2)
        most = min(room, max(usual, documents // _SHARE_OF_DOCUMENTS))
        return cls(usual, most, _USUAL_CHARACTERS * scale)


def select(
    indexes: Sequence[PassageIndex], hits: Sequence[Ranked], costs: Sequence[int], budget: Budget
) -> list[Ranked]:
    """The best that fit, given what each costs in tokens."""
    chosen: list[Ranked] = []
    tokens = characters = 0
    for hit, cost in zip(hits, costs, strict=True):
        if hit.score < hits[0].score * _WEAK:
            break
        extent = indexes[hit.document].extents[hit.passage]
        strong = hit.score >= hits[0].score * _STRONG and characters < budget.characters // 2
        within = tokens + cost <= (budget.most if strong else budget.usual)
        if within and (not chosen or characters < budget.characters):
            chosen.append(hit)
            tokens, characters = tokens + cost, characters + extent.stop - extent.start
    return chosen


def passages_of(indexes: Sequence[PassageIndex], hits: Sequence[Ranked]) -> list[Passage]:
    """Best first. Those that follow one another in their document become one."""
    runs = sorted(_runs(indexes, hits), key=lambda run: -max(hit.score for hit in run))
    passages = []
    for run in runs:
        index = indexes[run[0].document]
        first, last = index.extents[run[0].passage], index.extents[run[-1].passage]
        section, extent = index.sections[first.section], Extent(*first[:2], last.stop)
        where = place_of(section, extent.start, extent.stop)
        passages.append(Passage(section.name, where, index.text(extent)))
    return passages


def _runs(indexes: Sequence[PassageIndex], hits: Sequence[Ranked]) -> Iterator[list[Ranked]]:
    run: list[Ranked] = []
    for hit in sorted(hits):
        follows = run and run[-1][:2] == (hit.document, hit.passage - 1)
        if run and not (follows and indexes[hit.document].gap_after(hit.passage - 1) is not None):
            yield run
            run = []
        run.append(hit)
    if run:
        yield run
