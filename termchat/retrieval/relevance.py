"""Tells whether anything in the documents fits a question at all.

How near is near differs by embedder, so it is measured on a few questions and their answers.
"""

import numpy as np

from termchat.retrieval.contents import Scores

_PAIRS = {
    "When does the library close?": "Opening hours are nine to six, and until noon on Saturdays.",
    "How long do I boil the eggs?": "Lower them into simmering water, and wait seven minutes.",
    "Who signed the treaty?": "The two foreign ministers put their names to the accord in 1921.",
    "Why does the build fail?": "The compiler stops because a header file is missing.",
    "What does the ticket cost?": "A return fare is 48 euros, and children travel for half.",
    "Where do penguins breed?": "The birds gather on Antarctic sea ice to lay their eggs.",
    "Can I take this with alcohol?": "Do not drink wine or beer while you are on these tablets.",
    "Which team won the final?": "The visitors lifted the cup after a goal in extra time.",
}
PROBES = [*_PAIRS, *_PAIRS.values()]
_LEAST_NEARNESS = 0.5
"""On a scale from 0 for a text that is unrelated to a question to 1 for its answer."""
_WORDS_THAT_OUTWEIGH = 0.6


def fits_by_meaning(cosine: float, probes: Scores, coverage: float) -> bool:
    """Judge the best cosine by the vectors of `PROBES`. A name or a code has only its letters."""
    cosines = probes[: len(_PAIRS)] @ probes[len(_PAIRS) :].T
    right = np.eye(len(_PAIRS), dtype=bool)
    unrelated, answers = float(cosines[~right].mean()), float(cosines[right].mean())
    floor = unrelated + _LEAST_NEARNESS * (answers - unrelated)
    return cosine >= floor or coverage >= _WORDS_THAT_OUTWEIGH
