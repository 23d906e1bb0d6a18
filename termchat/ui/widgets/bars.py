"""The title above the conversation, and the status line below it."""

import re
from typing import Literal

from rich.cells import cell_len

from termchat.core.text import counted
from termchat.ui.actions import Action
from termchat.ui.keymap import Keymap
from termchat.ui.state.updates import Status
from termchat.ui.text import Styled, fitted, hints, meter
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.label import Label

Focus = Literal["composer", "message", "chip", "panel"]
_METER = 8
_NEARLY_FULL = 0.75
_HINTS = {
    "idle": {
        Action.ATTACH: "attach",
        Action.MODEL: "model",
        Action.SAMPLING: "sampling",
        Action.CHATS: "chats",
    },
    "busy": {Action.STOP: "stop", Action.SAMPLING: "sampling"},
    "editing": {Action.SEND: "send as a new branch", Action.STOP: "cancel"},
    "message": {
        Action.COPY: "copy",
        Action.EDIT: "edit",
        Action.RETRY: "retry",
        Action.CONTINUE: "continue",
        Action.INSPECT: "inspect",
        Action.DELETE: "delete",
        Action.STOP: "back",
        Action.COPY_CODE: "code",
    },
    "panel": {Action.STOP: "close"},
}
_CHIP_HINTS = (("Enter", "place in text"), ("v", "view"), ("Del", "remove"))


class TitleBar(Label):
    def show(self, status: Status) -> None:
        name = re.sub(
            rf"(?i)[-:._]{re.escape(status.quantisation)}$", "", short_model(status.model)
        )
        facts = [name or "no model", status.quantisation, "vision" * status.vision]
        right = fitted(" · ".join(filter(None, facts)), self.size.width * 2 // 3).rstrip()
        title = fitted(status.title or "New conversation", self.size.width - cell_len(right) - 2)
        self.say((title, "bold"), (f"  {right}", "$muted"))


class StatusLine(Label):
    """What is going on at the left, and the keys that suit the moment at the right."""

    def show(self, status: Status, keymap: Keymap, focus: Focus) -> None:
        writing = "editing" if status.editing else "busy" if status.busy else "idle"
        actions = _HINTS.get(writing if focus == "composer" else focus, {})
        pairs = [(keymap.label(action), text) for action, text in actions.items()]
        pairs = [(key.replace("Ctrl+", "^"), text) for key, text in pairs or _CHIP_HINTS]
        left = [] if focus == "message" and not status.busy else _state(status)
        room = self.size.width - _width(left)
        helping = keymap.label(Action.HELP)
        right = [*hints(*pairs, width=room - len(helping) - 4), f"  {helping}"]
        self.say(*left, " " * max(room - _width(right), 0), *right)


def _state(status: Status) -> list[Styled]:
    parts = _work(status) or _context(status)
    if status.waiting:
        parts.append((f" · {counted(status.waiting, 'message')} waiting", "$warning"))
    if status.unsaved:
        parts.insert(0, ("Not saved: /save-as  ", "bold $error"))
    for progress in status.downloads[:1]:
        parts.append((f" · {progress.stage} {progress.fraction:.0%}", "$primary"))
    return parts


def _work(status: Status) -> list[Styled]:
    if status.loading is not None:
        label, fraction = "loading", status.loading
    elif progress := status.context.progress:
        label = "encoding image" if progress.stage == "image" else "reading"
        fraction = progress.fraction
    else:
        return [("attaching…", "$muted")] if status.attaching else []
    return [(f"{label} ", "$muted"), *meter(fraction, _METER), (f" {fraction:.0%}", "$muted")]


def _context(status: Status) -> list[Styled]:
    info, used = status.info, status.context.used
    if info is None:
        return [("not loaded" if status.model else "no model", "$muted")]
    if not info.context:
        return [(info.device, "$muted")]
    share = used / info.context
    style = "$error" if share > 1 else "$warning" if share > _NEARLY_FULL else "$primary"
    return [*meter(share, _METER, style), (f" {used:,}/{info.context:,} · {info.device}", "$muted")]


def _width(parts: list[Styled]) -> int:
    return sum(cell_len(part if isinstance(part, str) else part[0]) for part in parts)
