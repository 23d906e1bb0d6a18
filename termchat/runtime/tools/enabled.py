"""The tools that one session has on, and the rules under which they run."""

import asyncio
from collections.abc import Sequence
from functools import partial

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.core.tools import ToolSpec
from termchat.runtime.settings import SettingsResolver
from termchat.runtime.workspace import Workspace
from termchat.store.state import State
from termchat.tools.approval import ApprovalRules, matches
from termchat.tools.tool import Tool, Toolset


class SessionTools:
    """Looks the session's names up in the workspace's toolbox, which is made on first use."""

    def __init__(self, workspace: Workspace, settings: SettingsResolver, *, asks: bool) -> None:
        """The user's earlier answers of "always" count only in a front that `asks`."""
        self._workspace, self._settings, self._asks = workspace, settings, asks
        self.limits = workspace.config.tools
        flagged = settings.overlay.tools
        if flagged and (unknown := workspace.toolbox.unknown(flagged)):
            raise TermchatError("setting", unknown[0])

    @property
    def wanted(self) -> bool:
        overlay = self._settings.overlay
        return bool(self._settings.tools or overlay.functions or overlay.allow)

    @property
    def rules(self) -> ApprovalRules:
        state, patterns = self._workspace.state, self._settings.overlay.allow
        return ApprovalRules(patterns, (lambda: state.read().allowed_tools) if self._asks else None)

    @property
    def toolsets(self) -> list[Toolset]:
        names = self._settings.tools
        return self._workspace.toolbox.named(names) if names else []

    @property
    def starting(self) -> list[str]:
        """The names of the servers that are being waited for."""
        return [toolset.name for toolset in self.toolsets if toolset.starting]

    @property
    def on(self) -> list[Tool]:
        names = self._settings.tools
        named = self._workspace.toolbox.tools(names) if names else []
        return [*self._settings.overlay.functions, *named]

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.on)

    async def start(self) -> None:
        """Start the MCP servers side by side, and wait until each has its tools or its problem."""
        loop, waits = asyncio.get_running_loop(), []
        for toolset in (each for each in self.toolsets if not each.listed):
            listed = asyncio.Event()
            toolset.start(partial(loop.call_soon_threadsafe, listed.set))
            waits.append(listed)
        for listed in waits:
            await listed.wait()

    def problems(self) -> list[str]:
        """Give a sentence on each tool that was asked for and is missing, after `start`."""
        names = self._settings.tools
        found = [toolset.problem for toolset in self.toolsets if toolset.problem]
        found += self._workspace.toolbox.unknown(names) if names else []
        return found or self._idle_patterns(self._settings.overlay.allow)

    def allow_always(self, tool: Tool) -> None:
        self._workspace.state.update(lambda state: state.allowed_tools.append(tool.grant))

    def revoke(self, grants: Sequence[str]) -> None:
        def change(state: State) -> None:
            state.allowed_tools = [grant for grant in state.allowed_tools if grant not in grants]

        self._workspace.state.update(change)

    def _idle_patterns(self, patterns: Sequence[str]) -> list[str]:
        if self._asks:  # there, a pattern may be meant for a tool that is turned on later
            return []
        names = [tool.name for tool in self.on]
        advice = "Turn tools on with --tools."
        if names:
            advice = f"A pattern is a glob on SOURCE.TOOL, such as {names[-1]}."
        idle = (pattern for pattern in patterns if not any(matches(pattern, n) for n in names))
        return [f"{one_line(pattern)} allows no tool that is on. {advice}" for pattern in idle]
