"""Recognises the same message in two versions of a conversation, whatever its id in each."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping

from termchat.core.message import ROOT, Message
from termchat.core.text import common_prefix

Messages = Mapping[int, Message]
_MAX_VERSIONS = 16


def match_by_identity(old: Messages, new: Messages) -> dict[int, int]:
    """Map each new id to an old one, by what no writer changes: a uid, or a role and a date."""
    pairs: dict[int, int] = {}

    def in_context(message: Message, version: Messages) -> Hashable:
        parent = version.get(message.parent)
        return _identity(message), message.text, parent and parent.text

    _pair(old, new, pairs, in_context)
    _pair(old, new, pairs, lambda message, _: (_identity(message), message.text))
    _pair_grown(old, new, pairs)
    return pairs


def match_edited(old: Messages, new: Messages) -> dict[int, int]:
    """Map each new id to an old one, where `new` was made from `old`, perhaps in an editor."""
    pairs = match_by_identity(old, new)
    # Pair the messages of which only the date was edited.
    _pair(old, new, pairs, lambda m, _: (m.id, m.parent, m.role, m.text) if m.text else None)
    # Typed messages have no date, so one whose text was edited is known by its place.
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for message in _unpaired(old, set(pairs.values())):
        if message.created is None:
            places[message.parent, message.role].append(message.id)
    for message in _unpaired(new, set(pairs)):
        parent = ROOT if message.parent == ROOT else pairs.get(message.parent)
        if message.created is None and (waiting := places.get((parent, message.role))):
            pairs[message.id] = waiting.popleft()
    return pairs


def _identity(message: Message) -> Hashable:
    return message.uid or (message.role, message.created)


def _unpaired(version: Messages, paired: set[int]) -> list[Message]:
    return [message for message in version.values() if message.id not in paired]


def _pair(
    old: Messages,
    new: Messages,
    pairs: dict[int, int],
    key: Callable[[Message, Messages], Hashable],
) -> None:
    """Pair, in order, the remaining messages that have the same key. None is no key."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for message in _unpaired(old, set(pairs.values())):
        waiting[key(message, old)].append(message.id)
    waiting.pop(None, None)
    for message in _unpaired(new, set(pairs)):
        if found := waiting.get(key(message, new)):
            pairs[message.id] = found.popleft()


def _pair_grown(old: Messages, new: Messages, pairs: dict[int, int]) -> None:
    """Pair the versions of a message that share its identity, by how alike their starts are."""
    groups: dict[Hashable, tuple[list[Message], list[Message]]] = defaultdict(lambda: ([], []))
    for side, left in enumerate((_unpaired(old, set(pairs.values())), _unpaired(new, set(pairs)))):
        for message in left:
            if message.uid or message.created:
                groups[_identity(message)][side].append(message)
    for olds, news in groups.values():
        if len(olds) + len(news) > _MAX_VERSIONS:  # a typed file that gives every message one date
            couples = list(zip(olds, news, strict=False))
        else:
            couples = sorted(((a, b) for a in olds for b in news), key=_similarity, reverse=True)
        taken = set()
        for before, after in couples:
            if before.id not in taken and after.id not in pairs:
                pairs[after.id] = before.id
                taken.add(before.id)


def _similarity(couple: tuple[Message, Message]) -> tuple[int, bool]:
    before, after = couple
    return common_prefix(before.text, after.text), after.text.startswith(before.text)
