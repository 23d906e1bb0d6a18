"""The title above the conversation, and the status line below it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Literal

from textual import events

from termchat.core.text import counted
from termchat.ui.commands.keymap import Keymap
from termchat.ui.text import Styled, fitted, meter, tail
from termchat.ui.transcript.labels import short_model
from termchat.ui.updates import Activity, Status
from termchat.ui.widgets.clickable import ClickableLabel, Hotspot, cells, hint_spots

Focus = Literal[
    "composer", "draft", "address", "paste", "message", "chip", "document", "comparison", "panel"
]
"""What has the keyboard. The first four are the composer, by what it holds."""
Perform = Callable[[str], object]
ACTIVITY: dict[Activity, tuple[str, str]] = {
    "asking": ("asks you", "bold $warning"),
    "failed": ("failed", "$error"),
    "finished": ("unread", "bold $success"),
    "replying": ("replying", "$primary"),
}
"""The words and the style for what another conversation is doing, the most pressing first."""
_METER = 6
_LONGEST_WORK = 30
_NEARLY_FULL = 0.75
_HINTS = {
    "idle": {"attach": "attach", "model": "model", "sampling": "sampling", "chats": "chats"},
    "busy": {"stop": "stop", "sampling": "sampling"},
    "thinking": {"stop": "stop", "answer_now": "answer now", "sampling": "sampling"},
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
        "source": "source",
    },
    "panel": {"stop": "close"},
}
_DRAFT_HINTS = {
    "composer": {},
    "draft": {"clear_draft": "clear"},
    "address": {"attach_address": "attach the page", "clear_draft": "clear"},
    "paste": {"unfold": "unfold", "clear_draft": "clear"},
}
_UNSAVED = {
    "conversation": "Not saved: /save-as",
    "draft": "Draft not saved",
    "elsewhere": "Another chat is not saved",
}
_CHIP_HINTS = (("Enter", "place in text", "enter"), ("v", "view", "v"), ("Del", "remove", "delete"))
_WIDGET_KEYS = {
    "chip": _CHIP_HINTS,
    "document": (("Enter", "how to read it", "enter"), *_CHIP_HINTS[1:]),
    "comparison": (("Number", "pick", "enter"), ("←→", "move", "right"), ("↑↓", "scroll", "down")),
}


class TitleBar(ClickableLabel):
    """The conversation's title, persona, tools and model. A click on each changes it."""

    def show(self, status: Status, perform: Perform) -> None:
        name = re.sub(
            rf"(?i)[-:._]{re.escape(status.quantisation)}$", "", short_model(status.model)
        )
        facts = [name or "no model", status.quantisation, "vision" * status.vision]
        width = self.size.width

        def spot(text: str, room: int, style: str, action: str) -> Hotspot:
            return Hotspot(((fitted(text, room).rstrip(), style),), partial(perform, action))

        right: list[Styled | Hotspot] = []
        if status.persona:
            right += [spot(status.persona, width // 5, "$primary", "persona"), "  "]
        if sources := ", ".join(status.tools.sources):
            folder = tail(status.tools.folder, width // 5)
            right += [spot(f"tools: {sources}", width // 4, "$primary", "tools"), " "]
            right += [spot(f"in {folder}", width, "$primary", "tools"), "  "]
        model = " · ".join(filter(None, facts))
        right.append(spot(model, max(width * 2 // 3 - cells(right), width // 5), "$muted", "model"))
        room = width - cells(right)
        title = spot(status.title or "New conversation", room - 2, "bold", "rename")
        self.show_pieces(title, " " * (room - cells([title])), *right)


class StatusLine(ClickableLabel):
    """What is going on at the left, and the keys that suit the moment at the right."""

    def show(self, status: Status, keymap: Keymap, focus: Focus, perform: Perform) -> None:
        working = "thinking" if status.thinking else "busy" if status.busy else "idle"
        writing = "editing" if status.editing else working
        actions = _HINTS.get(focus, {})
        if focus in _DRAFT_HINTS:
            usual, own = _HINTS[writing], _DRAFT_HINTS[focus]
            actions = own | usual if writing == "idle" else usual | own
            if status.indexing and writing == "idle":
                actions = {"stop": "stop indexing"} | actions
            if status.elsewhere and writing == "idle":
                actions = {"back": "back"} | actions
        elif focus == "comparison" and status.busy:
            actions = {"stop": "stop"}
        keys = _WIDGET_KEYS.get(focus, ())
        hints = [(label, text, partial(self._press, key)) for label, text, key in keys]
        for action, text in actions.items():
            label = keymap.label(action).replace("Ctrl+", "^")
            hints.insert(len(hints) - len(keys[1:]), (label, text, partial(perform, action)))
        left = [] if focus == "message" and not status.busy else _state(status)
        room = self.size.width - cells(left)
        helping = Hotspot((keymap.label("help"),), partial(perform, "help"))
        right = [*hint_spots(hints, room - cells([helping]) - 4), "  ", helping]
        self.show_pieces(*left, " " * max(room - cells(right), 0), *right)

    def _press(self, key: str) -> object:
        return self.app.post_message(events.Key(key, None))


def _state(status: Status) -> list[Styled]:
    parts = _work(status) or _context(status)
    if status.waiting:
        parts.append((f" · {counted(status.waiting, 'message')} waiting", "$warning"))
    if status.unsaved:
        parts.insert(0, (f"{_UNSAVED[status.unsaved]}  ", "bold $error"))
    for activity, (words, style) in ACTIVITY.items():
        if count := list(status.elsewhere.values()).count(activity):
            parts += [(" · ", "$muted"), (f"{count} {words}", style)]
    if status.indexing and not _work(status):
        parts.append((f" · indexing {status.indexing.fraction:.0%}", "$primary"))
    for progress in status.downloads[:1]:
        parts.append((f" · {progress.stage} {progress.fraction:.0%}", "$primary"))
    return parts


def _work(status: Status) -> list[Styled]:
    if status.loading is not None:
        label, fraction = "loading", status.loading
    elif status.tools.activity:
        return [(f"{fitted(status.tools.activity, _LONGEST_WORK).rstrip()}…", "$muted")]
    elif work := status.context.work:
        wait = f" {work.wait}" if work.wait else f" {work.fraction:.0%}"
        label = fitted(work.label, _LONGEST_WORK).rstrip()
        return [(f"{label} ", "$muted"), *meter(work.fraction, _METER), (wait, "$muted")]
    elif progress := status.context.progress:
        label = "encoding image" if progress.stage == "image" else "reading"
        fraction = progress.fraction
    else:
        return []
    return [(f"{label} ", "$muted"), *meter(fraction, _METER), (f" {fraction:.0%}", "$muted")]


def _context(status: Status) -> list[Styled]:
    info, used = status.info, status.context.used
    if info is None:
        return [("not loaded" if status.model else "no model", "$muted")]
    if not info.context:
        return [(info.device, "$muted")]
    share = used / info.context
    style = "$error" if share > 1 else "$warning" if share > _NEARLY_FULL else "$primary"
    figures = (f" {used:,}/{info.context:,} · {info.device}", "$muted")
    return [("context ", "$muted"), *meter(share, _METER, style), figures]
