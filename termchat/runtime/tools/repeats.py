"""Tells when a model is making the same call again to no purpose."""

import json

from termchat.core.calls import arguments_of
from termchat.core.message import ToolCallPart
from termchat.core.tools import FILES

_WRITING = {f"{FILES}.{name}" for name in ("edit", "write", "append")}
_READING = {f"{FILES}.{name}" for name in ("list", "read", "search")}
_Key = tuple[str, str]


class RepeatWatch:
    """Remembers what each call of a turn has given, since another call last did something.

    A call is a repeat once it has given one result in two rounds running. After a denial, or a
    change to a file, it is one at once.
    """

    def __init__(self) -> None:
        self._latest: dict[_Key, tuple[int, str]] = {}
        self._spent: set[_Key] = set()

    def is_repeat(self, call: ToolCallPart) -> bool:
        return _key(call) in self._spent

    def note(self, call: ToolCallPart, round_: int, error: str, result: str) -> None:
        key = _key(call)
        earlier_round, earlier = self._latest.get(key, (round_, ""))
        if not (error or call.name in _READING):
            self._latest.clear()
            self._spent.clear()
        self._latest[key] = round_, result
        same = earlier_round != round_ and earlier == result
        if same or error == "denied" or (call.name in _WRITING and not error):
            self._spent.add(key)


def _key(call: ToolCallPart) -> _Key:
    return call.name, json.dumps(arguments_of(call) or call.arguments, sort_keys=True)
