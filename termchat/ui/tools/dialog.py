"""The list of tools, with a switch for each."""

from collections.abc import Sequence

from textual.app import ComposeResult

from termchat.core.text import counted
from termchat.runtime.session.session import Session
from termchat.ui.dialogs.base import Dialog
from termchat.ui.jobs import job
from termchat.ui.text import Styled, fitted
from termchat.ui.tools.state.switches import ToolRow, ToolSwitches
from termchat.ui.updates import SettingsChanged, Update
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.rows import RowList

_SWITCHES = {"on": ("[✓] ", "$success"), "some": ("[–] ", "$success"), "off": ("[ ] ", "$muted")}
_STATES = {"failed": "$error", "missing": "$error", "allowed": "$warning", "--allow": "$warning"}
_STATE_WIDTH, _TOKENS_WIDTH = 12, 13
_NO_SERVERS = "For more tools, add MCP servers to config.toml, or start with --mcp-config FILE."


class ToolsDialog(Dialog[None]):
    HINTS = (("Space", "switch"), ("Del", "take back “allowed”"))

    def __init__(self, session: Session) -> None:
        super().__init__("Tools")
        self._session, self._switches = session, ToolSwitches(session)
        self.rows: RowList[ToolRow] = RowList(self._describe)
        self._details = Label(id="preview")
        self._label_width = 0

    def content(self) -> ComposeResult:
        yield from (self.rows, self._details)

    def on_mount(self) -> None:
        self._refresh()

    def observe(self, update: Update) -> None:
        if isinstance(update, SettingsChanged):  # the model has loaded
            self._refresh()

    def pressed(self, key: str) -> bool:
        row = self.rows.current
        if row and key in ("space", "enter"):
            self._switches.toggle(row)
            self._refresh()
        elif row and key in ("delete", "backspace"):
            self._session.tools.revoke(row.grants)
            self._show()
        else:
            return self.rows.press(key) or super().pressed(key)
        return True

    def on_row_list_chosen(self) -> None:
        self.pressed("enter")

    def on_row_list_moved(self) -> None:
        if row := self.rows.current:
            self._details.show_text(*self._explained(row))

    @job
    async def _refresh(self) -> None:
        """Start the servers that are on, since only a running one can list its tools."""
        self.call_next(self._show)  # by then they are starting
        await self._session.tools.start()
        self._show()
        await self._switches.measure()
        self._show()

    def _show(self) -> None:
        rows, current = self._switches.rows(), self.rows.current
        at = next((n for n, row in enumerate(rows) if current and row.name == current.name), None)
        self._label_width = max(len(row.label) for row in rows) + 4
        self.rows.show(rows, self.rows.index if at is None else at)
        count, total = len(self._session.tools.on), self._switches.total
        cost = f", which add {counted(total, 'token')} to the prompt" if total and count else ""
        self.retitle(f"Tools: {count or 'none'} on{cost}")

    def _describe(self, row: ToolRow, width: int) -> Sequence[Styled]:
        indent = "" if row.heading else "  "
        label_width = min(self._label_width, width // 3) - len(indent)
        room = width - label_width - len(indent) - 4 - _STATE_WIDTH - _TOKENS_WIDTH
        tokens = "" if row.tokens is None else counted(row.tokens, "token")
        return [
            indent,
            _SWITCHES[row.switch],
            (fitted(row.label, label_width - 1) + " ", "bold" if row.heading else ""),
            (fitted(row.about, room), "$muted"),
            (f"{row.state:>{_STATE_WIDTH}}", _STATES.get(row.state, "$muted")),
            (f"{tokens:>{_TOKENS_WIDTH}}", "$muted" if row.switch == "off" else ""),
        ]

    def _explained(self, row: ToolRow) -> list[Styled]:
        if row.problem:
            again = " Switch it off and on to try again." if row.state == "failed" else ""
            return [(row.problem, "$error"), again]
        parts: list[Styled] = [(row.label if row.heading else row.name, "bold"), f"  {row.about}"]
        if row.grants:
            what = f"{counted(len(row.grants), 'tool')} of it" if row.heading else "it"
            warning = f"You let {what} run unasked here. Del takes that back.\n"
            parts.insert(0, (warning, "$warning"))
        if row.state == "not started":
            parts.append(("\nSwitch it on to start it and list its tools.", "$muted"))
        elif row.heading and self._switches.problems:
            parts.append((f"\n{' '.join(self._switches.problems)}", "$error"))
        elif row.heading and not self._switches.has_servers:
            parts.append((f"\n{_NO_SERVERS}", "$muted"))
        return parts
