"""What `/tools` lists, and what its switches do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import one_line
from termchat.core.tools import FILES, SHELL, ToolSpec
from termchat.runtime.session.session import Session
from termchat.tools.tool import Tool, Toolset, belongs, chosen, with_only

_GREETING = (Message.of("user", "Hi"),)
_FIRST = ToolSpec("first")
"""A dummy that is measured with each tool, so that no tool is charged for the preamble."""


@dataclass(frozen=True)
class ToolRow:
    """A toolset, or one of its tools."""

    name: str
    label: str
    about: str
    switch: Literal["on", "off", "some"]
    heading: bool = False
    state: str = ""
    """Such as `starting…`, `failed` or `allowed`."""
    tokens: int | None = None
    problem: str = ""
    grants: tuple[str, ...] = ()
    """The user's permissions for this chat or folder that it covers."""


class ToolSwitches:
    """Lists the toolsets and their tools, with what each costs, and switches them on and off."""

    def __init__(self, session: Session) -> None:
        self._session, self._toolbox = session, session.tools.toolbox
        self._costs: dict[ToolSpec, int] = {}
        self.total: int | None = None
        """The tokens that all the tools which are on add to each prompt."""

    @property
    def problems(self) -> Sequence[str]:
        return self._toolbox.problems

    @property
    def has_servers(self) -> bool:
        return bool(self._toolbox.toolsets.keys() - {FILES, SHELL})

    def rows(self) -> list[ToolRow]:
        grants = self._session.tools.grants()
        toolsets = self._toolbox.toolsets.values()
        rows = [row for toolset in toolsets for row in self._toolset_rows(toolset, grants)]
        listed = {row.name for row in rows}
        for name in (name for name in self._session.settings.tools if name not in listed):
            if unknown := self._toolbox.unknown([name]):
                rows.append(ToolRow(name, name, "", "on", True, "missing", problem=unknown[0]))
        covered = {grant for row in rows for grant in row.grants}
        for grant in (grant for grant in grants if grant not in covered):
            name, about = grant.partition(" @")[0], "of a server that is not configured now"
            rows.append(ToolRow(grant, name, about, "off", True, "allowed", grants=(grant,)))
        return rows

    def toggle(self, row: ToolRow) -> None:
        """Switching a failed server off and on tries it again."""
        names = self._session.settings.tools
        toolset = self._toolbox.toolsets.get(row.name) if row.heading else None
        if toolset:
            names = with_only(names, toolset, ()) + ((toolset.name,) if row.switch == "off" else ())
            toolset.forget_problem()
        elif row.heading:
            names = tuple(name for name in names if name != row.name)
        else:
            toolset = self._toolbox.named([row.name])[0]
            on = {tool.name for tool in chosen(names, toolset)} ^ {row.name}
            names = with_only(names, toolset, (tool for tool in toolset.tools if tool.name in on))
        self._session.settings.set_tools(names)
        self._session.saver.touch()

    async def measure(self) -> None:
        """Have the model's own template and tokenizer count the costs, if it is loaded."""
        model = self._session.model
        if model is None or model.info is None:
            return
        known = (tool.spec for toolset in self._toolbox.toolsets.values() for tool in toolset.tools)
        new = [spec for spec in known if spec not in self._costs]
        offers = [(), self._session.tools.specs, (_FIRST,), *((_FIRST, spec) for spec in new)]
        with suppress(TermchatError):  # the list is of use without the costs
            sizes = await model.measure(
                [Prompt(_GREETING, tools=each) for each in offers], Sampling()
            )
            bare, offered, first, *each = (size.tokens for size in sizes)
            self._costs |= {spec: size - first for spec, size in zip(new, each, strict=True)}
            self.total = offered - bare

    def _toolset_rows(self, toolset: Toolset, grants: Sequence[str]) -> Iterator[ToolRow]:
        names, tools = self._session.settings.tools, toolset.tools
        on = chosen(names, toolset)
        wanted = any(belongs(name, toolset.name) for name in names)
        own = tuple(grant for grant in grants if belongs(grant, toolset.name))
        costs = [self._costs.get(tool.spec) for tool in on or tools]
        state = "" if toolset.listed else "starting…" if toolset.starting else "not started"
        yield ToolRow(
            toolset.name,
            toolset.name,
            toolset.about,
            "off" if not wanted else "on" if len(on) == len(tools) else "some",
            heading=True,
            state="failed" if toolset.problem else state,
            tokens=sum(filter(None, costs)) if costs and None not in costs else None,
            problem=toolset.problem,
            grants=own,
        )
        for tool in tools:
            yield self._tool_row(toolset, tool, on=tool in on, granted=tool.grant in own)

    def _tool_row(self, toolset: Toolset, tool: Tool, *, on: bool, granted: bool) -> ToolRow:
        allowed = "--allow" if self._session.tools.rules.allows(tool) else ""
        return ToolRow(
            tool.name,
            tool.name.removeprefix(f"{toolset.name}."),
            one_line(tool.spec.description, 1000),
            "on" if on else "off",
            state="allowed" if granted else allowed,
            tokens=self._costs.get(tool.spec),
            grants=(tool.grant,) if granted else (),
        )
