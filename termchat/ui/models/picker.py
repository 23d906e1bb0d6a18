"""The model picker."""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.text import byte_size
from termchat.system.folders import current_folder
from termchat.ui.attachments.file_dialog import FileDialog
from termchat.ui.chat.state.app import AppState
from termchat.ui.dialogs.base import Picker
from termchat.ui.dialogs.prompts import LineDialog, TextDialog
from termchat.ui.jobs import ask, job, spawn
from termchat.ui.models.state.listing import ModelRow
from termchat.ui.models.state.picker import ModelPickerState
from termchat.ui.text import Styled, fitted, meter
from termchat.ui.transcript.labels import short_model
from termchat.ui.updates import DownloadEnded, Status, Update
from termchat.ui.widgets.controls import Control, control_for
from termchat.ui.widgets.form import Form
from termchat.ui.widgets.label import Label

_VERDICTS = {"fits": "$success", "tight": "$warning", "too big": "$error"}
_FACTS_WIDTH = 46
_TONES = {"plain": "", "aside": "$muted", "warning": "$warning", "error": "$error"}


class ModelPicker(Picker[ModelRow, str]):
    """Gives the name of the model to use."""

    HINTS = (("Enter", "use or download"), ("Tab", "load options"))

    def __init__(self, state: AppState, reason: str = "", *, vision: bool = False) -> None:
        title = "Vision models" if vision else "Models"
        super().__init__(title, "Type to filter, or give a repository: org/name")
        self._state = state
        self._picker = ModelPickerState(state, reason, self._show_listing, vision=vision)
        self._wanted = ""
        """The name to put the cursor on, once it is listed."""
        self._notice, self._details = Label(id="notice"), Label(id="details")
        self._form = Form(map(control_for, LOADING.values()))
        self._form.display = False

    @property
    def filling(self) -> bool:
        return not self._picker.ready

    def content(self) -> ComposeResult:
        yield self._notice
        yield self.field
        yield self.rows
        with Horizontal(id="below"):
            yield self._details
            yield self._form

    def on_mount(self) -> None:
        spawn(self, self._picker.refresh())
        self._show_listing()

    def describe(self, item: ModelRow, width: int) -> Sequence[Styled]:
        name = item.name.removesuffix(f":{item.quantisation}")
        room = max(width - _FACTS_WIDTH, 12)
        if len(name) >= room - 2 and item.kind != "repository":
            name = name.rpartition("/")[2]
        mark = {"download": "↓ ", "repository": "→ "}.get(item.kind, "")
        style = "bold" if item.name == self._state.status.model else ""
        label = (fitted(mark + name, room), style)
        if progress := self._state.downloads.active.get(item.name):
            return [
                label,
                " ",
                *meter(progress.fraction, 26),
                f" {progress.fraction:4.0%} {progress.stage}",
            ]
        size = byte_size(item.size) if item.size else ""
        context = f"{round(item.context / 1024)}k" if item.context >= 1024 else item.context or ""
        facts = f"{size:>7} {fitted(item.quantisation, 7)}{context:>5} {'vision' * item.vision:6} "
        if item.source == "starter":
            facts = f"{size:>7}  {' '.join(item.abilities) or 'text only':18} "
        verdict = (f"{item.verdict or '':7} ", _VERDICTS.get(item.verdict or "", ""))
        return [label, (facts, "$muted"), verdict, (fitted(item.source, 11), "$muted")]

    def filter(self, typed: str, keep: str = "") -> None:
        found = self._picker.rows(typed)
        names = [row.name for row in found]
        preferred = next((row.name for row in found if row.preferred), "")
        name = next((name for name in (self._wanted, keep, preferred) if name in names), None)
        self._wanted = "" if name == self._wanted else self._wanted
        self.rows.empty = "Nothing matches." if self._picker.ready else "Looking for models…"
        self.rows.show(found, names.index(name) if name else 0)

    def choose(self, item: ModelRow) -> None:
        if item.kind == "download":
            self._picker.download(item.name)
        elif item.kind == "repository":
            spawn(self, self._picker.look_up(item.name))
        elif item.kind == "browse":
            self._browse()
        else:
            self._use(item.name)

    def pressed(self, key: str) -> bool:
        if self._form.has_focus_within and key in ("escape", "tab", "shift+tab"):
            self.set_focus(self.field)
            return True
        if key == "tab":
            self.update_filter()
            if self.rows.current and self.rows.current.entry:
                self._form.display = True
                self._form.reveal(next(iter(LOADING)))
            return True
        return super().pressed(key)

    def observe(self, update: Update) -> None:
        if isinstance(update, Status):
            self.rows.refresh()
            self._show_details()
        elif isinstance(update, DownloadEnded) and isinstance(update.result, TermchatError):
            self._picker.set_notice(update.result.message, "error")
            if self.rows.current and self.rows.current.name == update.reference:
                self.rows.move_to(self.rows.index + 1)  # so the next choice is one key away
        elif isinstance(update, DownloadEnded) and not (self._state.model or update.embedding):
            self.finish()
        elif isinstance(update, DownloadEnded):
            if self.rows.current and self.rows.current.name == update.reference:
                self._wanted = str(update.result)
                self.field.put("")
            spawn(self, self._picker.refresh())

    def on_row_list_moved(self) -> None:
        row = self.rows.current
        if row and row.entry:
            self._form.show(vars(self._state.resolver.options(row.name)))
        elif self._form.display:
            self.set_focus(self.field)
        self._show_details()

    def on_descendant_focus(self, _: events.DescendantFocus) -> None:
        if self.focused is self.field:
            self._form.display = False
        self._show_details()

    def on_control_changed(self, event: Control.Changed) -> None:
        self._set_option(event.name, event.value)

    def on_control_opened(self, event: Control.Opened) -> None:
        self._edit_option(event.name)

    @job
    async def _edit_option(self, name: str) -> None:
        option, value = LOADING[name], self._form.controls[name].value
        if isinstance(value, tuple):
            editor = TextDialog(option.label, "\n".join(value), f"{option.help} One a line.")
            lines = (await ask(self, editor)).splitlines()
            self._set_option(name, [line.strip() for line in lines])
        else:
            self._set_option(
                name, await ask(self, LineDialog(option.label, str(value), option.help))
            )

    @job
    async def _browse(self) -> None:
        paths = await ask(self, FileDialog("Model file", current_folder()))
        self._use(str(paths[0]))

    def _set_option(self, name: str, value: object) -> None:
        if row := self.rows.current:
            self._picker.set_option(row, name, value)

    def _use(self, name: str) -> None:
        if self._picker.usable(name):
            self.finish(name)

    def _show_listing(self) -> None:
        if self.is_attached:  # an answer can come after the picker has closed
            text, tone = self._picker.notice
            self._notice.display = bool(text)
            self._notice.show_text((text, _TONES[tone]))
            self.filter(self.field.value, self.rows.current.name if self.rows.current else "")

    def _show_details(self) -> None:
        row = self.rows.current
        parts: list[Styled] = [(f"{short_model(row.name)}\n", "bold"), row.note] if row else []
        if row and (progress := self._state.downloads.active.get(row.name)):
            parts[1:] = [
                progress.describe(),
                ("\nEnter pauses. Esc lets it go on behind.", "$muted"),
            ]
        elif row and row.kind == "download":
            parts.append(("\n" * bool(row.note) + "Enter downloads it.", "$muted"))
        elif isinstance(self.focused, Control):
            parts.append((f"\n{self.focused.row.help}", "$primary"))
        elif row and row.entry:
            header = row.entry.header
            billions = header.parameters / 1e9
            count = f"{billions:.1f}B" if billions >= 1 else f"{billions * 1000:.0f}M"
            parts.append(
                (f"\n{header.architecture}, {count} parameters\n{row.entry.path}", "$muted")
            )
        self._details.show_text(*parts)
