"""All the toolsets that the user has, by name."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from termchat.core.text import did_you_mean, one_line
from termchat.core.tools import McpServer, ToolSettings
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.files import files_toolset
from termchat.tools.mcp_toolset import McpToolset
from termchat.tools.shell import shell_toolset
from termchat.tools.tool import Tool, Toolset, belongs, chosen


class Toolbox:
    """Holds the toolsets for all of a folder's chats. Creating it starts no server."""

    def __init__(
        self,
        folder: Path,
        servers: Iterable[McpServer],
        settings: ToolSettings,
        protected: Sequence[Path] = (),
        problems: Sequence[str] = (),
    ) -> None:
        """Collect the toolsets. Of two `servers` with one name, the later counts.

        `problems` say why any servers are missing.
        """
        self.folder = ConfinedFolder(folder, protected)
        toolsets = [files_toolset(self.folder), shell_toolset(self.folder, settings)]
        toolsets += (McpToolset(server, folder, settings.timeout_s) for server in servers)
        self.toolsets = {toolset.name: toolset for toolset in toolsets}
        self.problems = problems

    def named(self, names: Sequence[str]) -> list[Toolset]:
        """Return the toolsets in a fixed order, so that one choice always gives one prompt."""
        return [
            each for each in self.toolsets.values() if any(belongs(n, each.name) for n in names)
        ]

    def tools(self, names: Sequence[str]) -> list[Tool]:
        return [tool for toolset in self.named(names) for tool in chosen(names, toolset)]

    def unknown(self, names: Sequence[str]) -> list[str]:
        """Return a sentence on each unknown name, as far as is known without starting servers."""
        return list(filter(None, map(self._unknown, names)))

    def close(self) -> None:
        for toolset in self.toolsets.values():
            toolset.stop()
        for toolset in self.toolsets.values():
            toolset.join()

    def _unknown(self, name: str) -> str:
        if not (toolsets := self.named([name])):
            choices = (
                did_you_mean(name, self.toolsets) or f" There are: {', '.join(self.toolsets)}."
            )
            return " ".join(
                [f"There is no toolset named {one_line(name)}.{choices}", *self.problems]
            )
        toolset = toolsets[0]
        if name in self.toolsets or toolset.problem or not toolset.listed or self.tools([name]):
            return ""
        hint = did_you_mean(name, [tool.name for tool in toolset.tools])
        return f"There is no tool named {one_line(name)}.{hint}"
