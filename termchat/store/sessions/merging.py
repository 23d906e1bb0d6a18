"""Merges the version of a conversation on disk into the one in memory, losing neither's words.

An editor saves the file as it was when opened, plus the edits. So what is missing from their
version, or shorter in it, may simply be newer than their copy: it stays unless that is ruled out.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from termchat.core.conversation import Conversation
from termchat.core.message import ROOT, THINK_WORDS, Message
from termchat.store.sessions.identity import Messages, match_by_identity, match_edited
from termchat.store.sessions.writer import rounded

_DETAILS = (row.name for row in fields(Message) if row.name not in ("id", "parent", "parts"))
_WORDS = ("text", "thinking", "attachments", "tool_calls", "tool_result", "summary")
_CONTENT = {*_WORDS, "readings", *_DETAILS}
_SETTINGS = (
    *("title", "created", "model", "system", "think"),
    *("pinned", "persona", "tools", "working_folder"),
)
_TABLES = ("sampling", "extra")
_Settings = dict[str | tuple[str, str], Any]


@dataclass(frozen=True)
class MergeBase:
    """The file as we last saw it: the ancestor of both versions."""

    messages: Messages = field(default_factory=dict)
    """The messages under their ids in memory, which are negative for those that we removed."""
    original: frozenset[int] = frozenset()
    """The ids of the messages that have been in every version since we opened the file."""
    settings: tuple[_Settings, ...] = ()
    """Each version of the top of the file, oldest first."""

    @classmethod
    def opened(cls, conversation: Conversation) -> "MergeBase":
        messages = dict(conversation.messages)
        return cls(messages, frozenset(messages), (_settings(conversation),))

    def written(self, conversation: Conversation) -> "MergeBase":
        messages = dict(conversation.messages)
        return self.followed_by(messages, _same_ids(self.messages, messages), conversation)

    def followed_by(
        self, messages: Messages, earlier: Mapping[int, int], top: Conversation
    ) -> "MergeBase":
        """Return the next base. `earlier` maps the ids in `messages` to their ids in this one."""
        original = frozenset(new for new, old in earlier.items() if old in self.original)
        latest = _settings(top)
        earlier_settings = (old for old in self.settings if not _same(old, latest))
        return MergeBase(messages, original, (*earlier_settings, latest))


def merge(ours: Conversation, theirs: Conversation, base: MergeBase) -> tuple[MergeBase, bool]:
    """Merge into `ours`. Return the next base, and whether there is anything to show or save."""
    before = ours.copy()
    tree = _TreeMerge(before, theirs, base)
    _merge_settings(ours, theirs, base, stale=tree.stale)
    ours.highest_removed = before.highest_id
    ours.messages.clear()
    ours.messages.update(tree.result)
    ours.note_deleted(theirs.deleted)
    _keep_reply_settings(ours, before, before.messages.keys() - tree.live_id.values())
    _keep_reply_settings(ours, theirs, tree.result.keys() - before.messages.keys())
    _move_head(ours, before, tree.live_id.get(theirs.head))
    changed = ours.messages != before.messages or not _same(_settings(ours), _settings(before))
    return base.followed_by(*tree.next_base(), theirs), changed or tree.stale


class _TreeMerge:
    """Merges the messages. Those that only they have get ids above all of ours."""

    def __init__(self, our: Conversation, their: Conversation, base: MergeBase) -> None:
        ours, theirs = our.messages, their.messages
        self.stale = False
        """Whether we kept something that their version had dropped."""
        self.live_id: dict[int, int] = {}
        """The id in the result of each message of theirs that is in it."""
        self.result = dict(ours)
        self._ours, self._theirs, self._base = ours, dict(theirs), base
        self._base_id = match_edited(base.messages, theirs)
        self._kept = _same_ids(base.messages, ours)
        self._kept |= match_by_identity(_rest(ours, self._kept), _rest(base.messages, self._kept))
        self._add_theirs(self._merge_shared(), our.highest_id)
        self._drop_deleted(set(their.deleted))

    def next_base(self) -> tuple[Messages, dict[int, int]]:
        ids = {ROOT: ROOT} | {n: self.live_id.get(n, -n) for n in self._theirs}
        messages = {ids[n]: _placed(m, ids[n], ids[m.parent]) for n, m in self._theirs.items()}
        return messages, {ids[n]: old for n, old in self._base_id.items()}

    def _merge_shared(self) -> set[int]:
        """Merge the messages that both sides have. Return those of theirs that we must add."""
        unsaved = _rest(self._ours, self._kept.values())
        both_new = match_by_identity(unsaved, _rest(self._theirs, self._base_id))
        wanted = set()
        for n, their in self._theirs.items():
            old = self._base.messages.get(self._base_id.get(n, ROOT))
            if old and old.timings and rounded(old.timings) == their.timings:
                their = replace(their, timings=old.timings)
            if old and _is_earlier(their, old):
                their, self.stale = _placed(old, n, their.parent), True
            self._theirs[n] = their
            our = self._ours.get(self._kept.get(old.id, ROOT) if old else both_new.get(n, ROOT))
            if our and (merged := self._merged(our, their, old or _ancestor(our, their))):
                self.live_id[n], self.result[our.id] = our.id, merged
            elif our or not old or _reworded(old, their):
                wanted.add(n)
        return wanted

    def _merged(self, our: Message, their: Message, old: Message) -> Message | None:
        """Merge one message. Return None if both changed its text, so that each needs a branch."""
        if not (changes := _changes(old, their)):
            return our
        own = _changes(old, our)
        clashes = [name for name in ("text", "thinking") if name in changes and name in own]
        if not all(getattr(our, name).startswith(changes[name]) for name in clashes):
            return None
        # How a reply ended goes with the side that wrote it.
        if "text" in own or "thinking" in own or not changes.keys() & {"text", "thinking"}:
            changes = {name: value for name, value in changes.items() if name not in own}
        return our.revised(**changes) if changes else our

    def _add_theirs(self, wanted: set[int], highest: int) -> None:
        for n in sorted(_with_ancestors(self._theirs, wanted | self.live_id.keys())):
            if n not in self.live_id:
                self.live_id[n] = highest = max(highest + 1, n)
                self.result[highest] = self._theirs[n]
        # Only an editor moves a message. Taking every parent from one side rules out a circle.
        for n, live in self.live_id.items():
            parent = self.live_id.get(self._theirs[n].parent, ROOT)
            self.result[live] = _placed(self.result[live], live, parent)

    def _drop_deleted(self, listed: set[str]) -> None:
        held = set(self._base_id.values())
        missing = {live: self._base.messages[n] for n, live in self._kept.items() if n not in held}
        # Their copy once had these, so they were taken out on purpose.
        seen = _with_ancestors(self._base.messages, held) | (self._base.original if held else set())
        deleted = {
            live
            for live, old in missing.items()
            if not _reworded(old, self._ours[live])
            and (
                old.uid in listed
                or old.id in seen
                or not (old.text or old.thinking or old.attachments or old.tool_calls)
            )
        }
        for live in deleted - _with_ancestors(self.result, self.result.keys() - deleted):
            del self.result[live]
        self.stale |= any(live in self.result for live in missing)


def _same(one: object, other: object) -> bool:
    # Under an unknown key there may be a NaN, which equals nothing.
    return one == other or (isinstance(one, dict | float | list) and repr(one) == repr(other))


def _changes(old: Message, new: Message) -> dict[str, Any]:
    if old == new:
        return {}
    values = ((name, getattr(new, name)) for name in _CONTENT)
    return {name: value for name, value in values if not _same(value, getattr(old, name))}


def _reworded(old: Message, new: Message) -> bool:
    """Whether the content differs. New figures or settings do not bring back a deleted message."""
    return bool(_changes(old, new).keys() & _WORDS)


def _same_ids(old: Messages, new: Messages) -> dict[int, int]:
    """Match the messages of two versions in memory, where each keeps its id."""
    return {n: n for n in new if n in old}


def _rest(messages: Messages, ids: Iterable[int]) -> Messages:
    taken = set(ids)
    return {n: message for n, message in messages.items() if n not in taken}


def _placed(message: Message, message_id: int, parent: int) -> Message:
    if (message.id, message.parent) == (message_id, parent):
        return message
    return replace(message, id=message_id, parent=parent)


def _with_ancestors(messages: Messages, ids: Iterable[int]) -> set[int]:
    found = {ROOT}
    for current in ids:
        while current not in found:
            found.add(current)
            current = messages[current].parent
    return found - {ROOT}


def _extends(longer: Message, shorter: Message) -> bool:
    return longer.text.startswith(shorter.text) and longer.thinking.startswith(shorter.thinking)


def _ancestor(our: Message, their: Message) -> Message:
    """Make up a base for a message that reached both sides by different ways."""
    if _extends(our, their):
        return their
    return our if _extends(their, our) else their.revised(text="", thinking="")


def _is_earlier(their: Message, old: Message) -> bool:
    """Whether theirs is a reply that had yet to grow, rather than one that a person cut short."""
    if their.role == "tool":  # its text is replaced when the call ends
        return their.error == "interrupted" != old.error
    if their.finish == "interrupted" and len(their.tool_calls) < len(old.tool_calls):
        return _extends(old, their)
    if _extends(their, old) or not _extends(old, their):
        return False
    unfinished = (
        their.role == "assistant" and their.created and their.finish in (None, "interrupted")
    )
    return bool(unfinished) or (their.finish, their.usage) != (old.finish, old.usage)


def _settings(conversation: Conversation) -> _Settings:
    flat: _Settings = {name: getattr(conversation, name) for name in _SETTINGS}
    for table in _TABLES:
        flat |= {(table, key): value for key, value in getattr(conversation, table).items()}
    return flat | {("tags", tag): True for tag in conversation.tags}  # each is merged by itself


def _merge_settings(
    ours: Conversation, theirs: Conversation, base: MergeBase, *, stale: bool
) -> None:
    merged, offered = _settings(ours), _settings(theirs)
    # A stale copy may hold any earlier value without anybody having chosen it again.
    olds = (base.settings if stale else base.settings[-1:]) or (_settings(Conversation()),)
    for key in list(merged | offered):
        our, their = merged.get(key), offered.get(key)
        if _same(our, their) or any(_same(their, old.get(key)) for old in olds):
            continue
        if _same(our, olds[-1].get(key)):
            merged[key] = their
        elif key == "title" and their:
            merged[key] = _both_titles(ours.title, theirs.title)
        elif key == "system" and their:
            merged["extra", "replaced_system"] = their
    for name in _SETTINGS:
        setattr(ours, name, merged.pop(name))
    for table in _TABLES:
        values = {key[1]: v for key, v in merged.items() if key[0] == table and v is not None}
        setattr(ours, table, values)
    ours.tags = tuple(key[1] for key, value in merged.items() if key[0] == "tags" and value)


def _both_titles(our: str, their: str) -> str:
    if our in their or their in our:
        return max(our, their, key=len)
    return f"{our} / {their}"


def _keep_reply_settings(merged: Conversation, source: Conversation, ids: Iterable[int]) -> None:
    """Give the replies that only `source` had its settings, where the merged ones differ."""
    for message in (merged.messages.get(n) for n in ids):
        if message is None or message.role != "assistant":
            continue
        if message.system is None and source.system != merged.system:
            merged.update(message.id, system=source.system or "")
        if message.sampling is None and source.sampling != merged.sampling:
            merged.update(message.id, sampling=dict(source.sampling))
        if message.think is None and source.think != merged.think:
            merged.update(message.id, think=THINK_WORDS[source.think])


def _move_head(merged: Conversation, before: Conversation, their_head: int | None) -> None:
    """Stay on our branch, and follow it where they have made it longer."""
    while merged.head != ROOT and merged.head not in merged.messages:
        merged.head = before.messages[merged.head].parent
    if their_head is not None and (their_head not in before.messages or merged.head != before.head):
        below = _with_ancestors(merged.messages, [their_head])
        if merged.head == ROOT or merged.head in below:
            merged.head = their_head
