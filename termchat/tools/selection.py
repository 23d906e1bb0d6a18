"""A chat's choice of tools: a list of names, each of a whole toolset or of one of its tools."""

from collections.abc import Iterable, Sequence

from termchat.tools.tool import Tool, Toolset


def belongs(name: str, toolset: str) -> bool:
    return name == toolset or name.startswith(f"{toolset}.")


def chosen(names: Sequence[str], toolset: Toolset) -> list[Tool]:
    return [tool for tool in toolset.tools if toolset.name in names or tool.name in names]


def with_only(names: Sequence[str], toolset: Toolset, tools: Iterable[Tool]) -> tuple[str, ...]:
    """`names`, with exactly these `tools` of one toolset. All of them go by the toolset's name."""
    others = tuple(name for name in names if not belongs(name, toolset.name))
    wanted = [tool.name for tool in tools]
    return (*others, toolset.name) if 0 < len(wanted) == len(toolset.tools) else (*others, *wanted)
