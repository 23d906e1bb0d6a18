"""Chooses the files of the working folder that a request is about, and what to show of each."""

import re
from collections.abc import Sequence

from termchat.core.passages import Passage
from termchat.retrieval.cutting import cut
from termchat.retrieval.terms import Word, indexed, words_of
from termchat.tools.confinement import ConfinedFolder, plain_text
from termchat.tools.inventory import Inventory
from termchat.tools.narrowing import PATH

_MOST_FILES = 3
_LONGEST_REQUEST = 2000
_WHOLE_BYTES, _PASSAGE_BYTES = 4000, 600
_MOST_SEARCHED_BYTES, _LARGEST_SEARCHED = 500_000, 100_000
_LEAST_SHARE = 0.25
"""How much of a request has to occur in a file that it does not name."""
_GRAMS_FOR_A_MATCH = 0.6


def previews(request: str, folder: ConfinedFolder, room: int, *, guess: bool) -> list[Passage]:
    """Give each file whole, or else its passage that is nearest to the request."""
    inventory, request = Inventory.of(folder), request[:_LONGEST_REQUEST]
    names, words = _named(request, inventory.files), words_of(PATH.sub(" ", request))
    if guess and inventory.complete and not names:
        names = _guessed(words, folder, inventory.visible)
    passages, size = [], min(room // max(len(names), 1), _WHOLE_BYTES)
    for name in names:
        if not (text := folder.public_text(name).rstrip("\n")).strip():
            continue
        if len(text.encode(errors="replace")) > size:
            passages.append(_nearest_passage(words, name, text, size))
        else:
            passages.append(Passage(name, "", text))
    return passages


def _named(request: str, files: Sequence[str]) -> list[str]:
    """List the files whose path is in the request, or whose name is and is theirs alone."""
    lower, found = request.lower(), dict[str, list[str]]()
    for file in files:
        for name in dict.fromkeys((file.lower(), file.lower().rpartition("/")[2])):
            alone = rf"(?<![\w/.-])(\./)?{re.escape(name)}(?![\w/-]|\.\w)"
            if name in lower and re.search(alone, lower):
                found.setdefault(name, []).append(file)
    sure = (each[0] for name, each in found.items() if len(each) == 1 or each[0].lower() == name)
    return list(dict.fromkeys(sure))[:_MOST_FILES]


def _guessed(words: Sequence[Word], folder: ConfinedFolder, files: Sequence[str]) -> list[str]:
    """Find the file of a small folder that has most of the words, if it has enough of them."""
    texts, left = {}, _MOST_SEARCHED_BYTES
    for name in (name for name in files if not (folder.root / name).is_symlink()):
        if text := plain_text(folder.root / name, _LARGEST_SEARCHED):
            texts[name] = text
        if (left := left - len(text)) < 0:
            return []
    in_texts, in_names = _shares(words, [*texts.values()]), _shares(words, [*texts])
    shares = {name: a + 2 * b for name, a, b in zip(texts, in_texts, in_names, strict=True)}
    best = max(shares, key=shares.__getitem__, default="")
    return [best] if shares.get(best, 0) >= _LEAST_SHARE else []


def _nearest_passage(words: Sequence[Word], name: str, text: str, size: int) -> Passage:
    """Find the passage that has most of the words. If none has enough, give the file's start."""
    spans = list(cut(text[:_MOST_SEARCHED_BYTES], min(size, _PASSAGE_BYTES)))
    shares = _shares(words, [text[start:stop] for start, stop in spans])
    best = max(shares, default=0)
    start, stop = spans[shares.index(best)] if best >= _LEAST_SHARE / 2 else next(cut(text, size))
    first, last, total = (text.count("\n", 0, end) + 1 for end in (start, stop, len(text)))
    return Passage(name, f"lines {first}-{last} of {total}", text[start:stop])


def _shares(words: Sequence[Word], texts: Sequence[str]) -> list[float]:
    """Say how much of the words each text has. Long words, identifiers and rare words weigh most.

    Those are what a topic is made of in any language.
    """
    weights = {word: len(word.term) * (3 if word.pieces else 1) for word in words}
    terms = [set(" ".join(indexed(text)).split()) for text in texts]
    shares, total = [0.0] * len(texts), sum(weights.values())
    for word, weight in weights.items():
        holders = [number for number, each in enumerate(terms) if _occurs(word, each)]
        for number in holders:
            shares[number] += weight / len(holders) / total
    return shares


def _occurs(word: Word, terms: set[str]) -> bool:
    """Whether a word is there as it is, or in another form with most of its runs of letters."""
    shared = len(terms.intersection(word.grams))
    return word.term in terms or shared > max(len(word.grams) * _GRAMS_FOR_A_MATCH, 1)
