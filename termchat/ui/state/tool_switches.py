"""What `/tools` lists, and what its switches do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from termchat.core import protocol as p
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.text import one_line
from termchat.core.tools import FILES, SHELL, ToolSpec
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.tools.tool import Tool, Toolset, belongs, chosen, with_only

_GREETING = (Message.of("user", "Hi"),)
_FIRST = ToolSpec("first")
"""Measured with each tool, so that what a template says once about tools is not counted in each."""


@dataclass(frozen=True)
class ToolRow:
    """A toolset, or one of its tools."""

    name: str
    label: str
    about: str
    switch: Literal["on", "off", "some"]
    heading: bool = False
    state: str = ""
    """Such as `starting…`, `failed` or `always`."""
    tokens: int | None = None
    problem: str = ""
    grants: tuple[str, ...] = ()
    """The user's answers of "always" that it covers."""


class ToolSwitches:
    """Starts the servers that the chat has on, since only a running one can list its tools."""

    def __init__(self, session: Session, runtime: Runtime, changed: Callable[[], object]) -> None:
        self._session, self._runtime, self._changed = session, runtime, changed
        self._toolbox = runtime.workspace.toolbox
        self._costs: dict[ToolSpec, int] = {}
        self.total: int | None = None
        """The tokens that all the tools which are on add to each prompt."""
        self._request = 0

    @property
    def problems(self) -> Sequence[str]:
        return self._toolbox.problems

    @property
    def has_servers(self) -> bool:
        return bool(self._toolbox.toolsets.keys() - {FILES, SHELL})

    def open(self) -> None:
        self._session.tools.start(self._runtime.pump, self.measure)
        self._changed()

    def rows(self) -> list[ToolRow]:
        grants = self._runtime.workspace.state.read().allowed_tools
        toolsets = self._toolbox.toolsets.values()
        rows = [row for toolset in toolsets for row in self._toolset_rows(toolset, grants)]
        listed = {row.name for row in rows}
        for name in (name for name in self._session.settings.tools if name not in listed):
            if unknown := self._toolbox.unknown([name]):
                rows.append(ToolRow(name, name, "", "on", True, "missing", problem=unknown[0]))
        covered = {grant for row in rows for grant in row.grants}
        for grant in (grant for grant in grants if grant not in covered):
            name, about = grant.partition(" @")[0], "of a server that is not configured now"
            rows.append(ToolRow(grant, name, about, "off", True, "always", grants=(grant,)))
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
        self.open()

    def revoke(self, row: ToolRow) -> None:
        self._session.tools.revoke(row.grants)
        self._changed()

    def measure(self) -> None:
        """Have the model's own template and tokenizer count the costs, if it is loaded."""
        self._changed()
        model, client = self._session.model, self._runtime.client
        if model is None or model.info is None:
            return
        known = (tool.spec for toolset in self._toolbox.toolsets.values() for tool in toolset.tools)
        new = [spec for spec in known if spec not in self._costs]
        offers = [(), self._session.tools.specs, (_FIRST,), *((_FIRST, spec) for spec in new)]
        prompts = tuple(Prompt(_GREETING, tools=tools) for tools in offers)

        def on_event(event: p.Event) -> None:
            if isinstance(event, p.PromptsMeasured) and event.sizes:
                bare, offered, first, *each = (size.tokens for size in event.sizes)
                self._costs |= {spec: size - first for spec, size in zip(new, each, strict=True)}
                self.total = offered - bare
                self._changed()

        client.abandon(self._request)
        self._request = client.request(lambda id_: p.Measure(id_, model.spec, prompts), on_event)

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
            state="always" if granted else allowed,
            tokens=self._costs.get(tool.spec),
            grants=(tool.grant,) if granted else (),
        )
