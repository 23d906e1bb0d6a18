"""Gives meaning to the keys that a session file of format 1 was free to use for anything.

termchat keeps the keys that it does not know, so a stored file may have a `tags` or a `tool_calls`
of its author's own. The parser therefore leaves these keys unknown. Here each gets its meaning if
its value has the right shape, and otherwise stays as it is, so that the file still opens whole.
"""

from itertools import zip_longest

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.parameters import parse_truth
from termchat.core.text import normal_key
from termchat.store.entry import Entry, listed
from termchat.store.sessions.labels import normal_tags
from termchat.store.sessions.parts import parse_calls, parse_pasted
from termchat.store.settings.personas import toolset_names


def upgrade(conversation: Conversation, top: Entry) -> Conversation:
    """Move the later keys out of `extra`, in place. `top` names the file in errors."""
    for key, value in list(conversation.extra.items()):
        if (parsed := _top_value(normal_key(key), value)) is not None:
            setattr(conversation, normal_key(key), parsed)
            del conversation.extra[key]
    messages = list(conversation.messages.values())
    for number, (message, below) in enumerate(zip_longest(messages, messages[1:]), 1):
        if message.extra:
            entry = top.child(message.extra, f"message {number}")
            answered = below is not None and below.role == "tool"
            conversation.messages[message.id] = _upgraded(message, entry, answered=answered)
    return conversation


def _top_value(name: str, value: object) -> object:
    match name:
        case "pinned":
            return parse_truth(value)
        case "tags" if all(type(tag) in (str, int) for tag in listed(value)):
            return normal_tags(tag for item in listed(value) for tag in str(item).split(","))
        case "persona" | "working_folder" if isinstance(value, str):
            return value
        case "tools":
            return toolset_names(value)
    return None


def _upgraded(message: Message, entry: Entry, *, answered: bool) -> Message:
    """Move a message's pastes and calls out of `extra`.

    Calls that a result has `answered` are surely termchat's, so a fault in them is an error.
    """
    extra, changes = dict(message.extra), dict[str, object]()
    for key, value in message.extra.items():
        if key == "pasted" and (spans := parse_pasted(value, message.text)) is not None:
            changes["pasted"] = spans
            del extra[key]
        elif normal_key(key) == "tool_calls" and message.role == "assistant":
            try:
                if calls := parse_calls(entry, value):
                    changes["tool_calls"] = calls
                    del extra[key]
            except TermchatError:
                if answered:
                    raise
    return message.revised(extra=extra, **changes)
