"""The title above the conversation, and the status line below it."""

import re

from rich.cells import cell_len

from termchat.chat.controller import Chat
from termchat.core.text import counted
from termchat.ui.keymap import Keymap
from termchat.ui.text import Styled, fitted, hints, meter
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.label import Label

_METER = 8
_NEARLY_FULL = 0.75
_HINTS = {
    "idle": {"attach": "attach", "model": "model", "sampling": "sampling", "chats": "chats"},
    "busy": {"stop": "stop", "sampling": "sampling"},
    "editing": {"send": "send as a new branch", "stop": "cancel"},
    "message": {
        "copy": "copy",
        "edit": "edit",
        "retry": "retry",
        "continue": "continue",
        "inspect": "inspect",
        "delete": "delete",
        "stop": "back",
        "copy_code": "code",
    },
    "panel": {"stop": "close"},
}
_CHIP_HINTS = (("Enter", "place in text"), ("v", "view"), ("Del", "remove"))


class TitleBar(Label):
    def show(self, chat: Chat) -> None:
        model, entry = chat.model, chat.model.choice and chat.model.choice.entry
        quantisation = entry.header.quantisation if entry else ""
        name = re.sub(rf"(?i)[-:._]{re.escape(quantisation)}$", "", short_model(model.name))
        facts = [name or "no model", quantisation]
        facts.append("vision" if entry and not model.blind else "")
        right = fitted(" · ".join(filter(None, facts)), self.size.width * 2 // 3).rstrip()
        title = chat.dialogue.conversation.title or "New conversation"
        self.say(
            (fitted(title, self.size.width - cell_len(right) - 2), "bold"), (f"  {right}", "$muted")
        )


class StatusLine(Label):
    def show(self, chat: Chat, keymap: Keymap, focus: str) -> None:
        """`focus` is `composer`, `message`, `chip` or `panel`."""
        dialogue = chat.dialogue
        busy = (
            dialogue.exchange.reply
            or dialogue.exchange.consulting
            or chat.model.progress is not None
        )
        if focus == "composer":
            focus = "editing" if dialogue.drafting.editing else "busy" if busy else "idle"
        pairs = [(keymap.label(action), text) for action, text in _HINTS.get(focus, {}).items()]
        pairs = [(key.replace("Ctrl+", "^"), text) for key, text in pairs or _CHIP_HINTS]
        left = [] if focus == "message" and not busy else _state(chat)
        room = self.size.width - _width(left)
        helping = keymap.label("help")
        right = [*hints(*pairs, width=room - len(helping) - 4), f"  {helping}"]
        self.say(*left, " " * max(room - _width(right), 0), *right)


def _state(chat: Chat) -> list[Styled]:
    dialogue = chat.dialogue
    waiting = len(dialogue.drafting.waiting)
    parts = _work(chat) or _gauge(chat)
    if waiting:
        parts.append((f" · {counted(waiting, 'message')} waiting", "$warning"))
    if dialogue.session.problem:
        parts.insert(0, ("Not saved: /save-as  ", "bold $error"))
    for progress in list(chat.downloads.active.values())[:1]:
        parts.append((f" · {progress.stage} {progress.fraction:.0%}", "$primary"))
    return parts


def _work(chat: Chat) -> list[Styled]:
    progress = chat.dialogue.exchange.gauge.progress
    if chat.model.progress is not None:
        label, fraction = "loading", chat.model.progress
    elif progress:
        label, fraction = (
            "encoding image" if progress.stage == "image" else "reading",
            progress.fraction,
        )
    elif chat.dialogue.drafting.reading:
        return [("attaching…", "$muted")]
    else:
        return []
    return [(f"{label} ", "$muted"), *meter(fraction, _METER), (f" {fraction:.0%}", "$muted")]


def _gauge(chat: Chat) -> list[Styled]:
    info, used = chat.model.info, chat.dialogue.exchange.gauge.used
    if info is None:
        return [("not loaded" if chat.model.choice else "no model", "$muted")]
    if not info.context:
        return [(info.device, "$muted")]
    share = used / info.context
    style = "$error" if share > 1 else "$warning" if share > _NEARLY_FULL else "$primary"
    return [*meter(share, _METER, style), (f" {used:,}/{info.context:,} · {info.device}", "$muted")]


def _width(parts: list[Styled]) -> int:
    return sum(cell_len(part if isinstance(part, str) else part[0]) for part in parts)
