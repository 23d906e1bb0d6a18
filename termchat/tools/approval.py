"""The rules for which calls run, which are put to the user, and which are denied."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from termchat.tools.tool import Review, Tool

Verdict = Literal["run", "ask", "deny"]


@dataclass(frozen=True)
class ApprovalRules:
    """Decides whether a call runs. No rule comes from a session file, a persona or a server."""

    patterns: Sequence[str] = ()
    """The patterns given with `--allow`."""
    grants: Callable[[], Collection[str]] | None = None
    """What the user has allowed here. None where there is nobody to ask: `run` and the API."""

    def verdict(self, tool: Tool, review: Review) -> Verdict:
        allowed = tool.trusted or self.allows(tool)
        if self.grants is None:
            return "run" if allowed and (review.waived or not review.caution) else "deny"
        allowed = allowed or tool.only_reads or tool.grant in self.grants()
        return "run" if allowed and not review.caution else "ask"

    def allows(self, tool: Tool) -> bool:
        return any(matches(pattern, tool.name) for pattern in self.patterns)


def matches(pattern: str, name: str) -> bool:
    """Whether a glob matches `SOURCE.TOOL`. A toolset's name alone means all its tools."""
    return fnmatchcase(name, pattern) or name.partition(".")[0] == pattern
