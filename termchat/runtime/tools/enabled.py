"""The tools that one session has on, and the rules under which they run."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.errors import TermchatError
from termchat.core.prompt import Prompt
from termchat.core.protocol import ModelInfo
from termchat.core.text import one_line, valid_unicode
from termchat.core.tools import FILES, SHELL, ToolSpec
from termchat.media.files import is_folder
from termchat.runtime.history import has_documents
from termchat.runtime.settings import SettingsResolver
from termchat.runtime.tasks import in_thread
from termchat.runtime.workspace import Workspace
from termchat.store.state import State
from termchat.tools.approval import ApprovalRules, matches
from termchat.tools.cutting import briefing_room
from termchat.tools.tool import Tool, Toolset

if TYPE_CHECKING:
    from termchat.runtime.tools.briefing import Briefing
    from termchat.store.changes.history import ChangeHistory
    from termchat.tools.toolbox import Toolbox


class SessionTools:
    """Looks the session's names up in its working folder's toolbox, which is made on first use."""

    def __init__(self, workspace: Workspace, settings: SettingsResolver, *, asks: bool) -> None:
        """The user's earlier answers count only in a front that `asks`."""
        self._workspace, self._settings, self.asks = workspace, settings, asks
        self.limits = workspace.config.tools
        self.starting_folder = _resolved(settings.overlay.folder or workspace.last_folder())
        self._chosen = self.starting_folder if settings.overlay.folder else None
        self._chat_grants: set[str] = set()
        self._briefings: dict[Path, Briefing] = {}
        flagged = settings.overlay.tools
        if flagged and (unknown := self.toolbox.unknown(flagged)):
            raise TermchatError("setting", unknown[0])

    @property
    def wanted(self) -> bool:
        overlay = self._settings.overlay
        return bool(self._settings.tools or overlay.functions or overlay.allow)

    @property
    def folder(self) -> Path:
        """The working folder: the one chosen, else the conversation's, else the starting one."""
        recorded, here = self._settings.conversation.working_folder, self.starting_folder
        elsewhere = recorded not in ("", valid_unicode(str(here)))
        return self._chosen or (_resolved(Path(recorded)) if elsewhere else here)

    @property
    def uses_folder(self) -> bool:
        return bool(self._settings.tools)

    @property
    def folder_in_doubt(self) -> bool:
        """Whether the conversation is resumed away from its folder, and nobody has chosen one."""
        return self._chosen is None and self.folder != self.starting_folder

    @property
    def toolbox(self) -> "Toolbox":
        return self._workspace.toolbox(self.folder)

    @property
    def changes(self) -> "ChangeHistory":
        return self._workspace.changes(self.folder)

    @property
    def rules(self) -> ApprovalRules:
        return ApprovalRules(self._settings.overlay.allow, self.grants if self.asks else None)

    @property
    def toolsets(self) -> list[Toolset]:
        names = self._settings.tools
        return self.toolbox.named(names) if names else []

    @property
    def starting(self) -> list[str]:
        """The names of the servers that are being waited for."""
        return [toolset.name for toolset in self.toolsets if toolset.starting]

    @property
    def on(self) -> list[Tool]:
        names = self._settings.tools
        named = self.toolbox.tools(names) if names else []
        return [*self._settings.overlay.functions, *named]

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.on)

    @property
    def may_read(self) -> bool:
        """Whether the model can read the folder's ordinary files without anybody being asked."""
        return self._is_open(f"{FILES}.read")

    async def offered(self, prompt: Prompt, model: ModelInfo | None) -> Prompt:
        """Add the tools to a prompt, and a briefing on their folder if the model may look there."""
        prompt = replace(prompt, tools=self.specs)
        if self.may_read or self._is_open(f"{SHELL}.run"):
            return await in_thread(self._briefing.introduced, prompt, self._room(model))
        return prompt

    async def with_previews(self, prompt: Prompt, model: ModelInfo | None) -> Prompt:
        """Show the files that a question is about, unless the user has attached what counts."""
        if not self.may_read or prompt.messages[-1].role != "user" or has_documents(prompt):
            return prompt
        # No file leaves the machine on a guess.
        show = partial(self._briefing.with_previews, guess=_is_local(model))
        return await in_thread(show, prompt, self._room(model))

    async def narrowed(self, prompt: Prompt, model: ModelInfo | None) -> Prompt:
        """Hold a local model's calls to what the folder now has, if it may know that."""
        if not (self.may_read and _is_local(model)):
            return prompt
        from termchat.tools.narrowing import narrowed

        tools = await in_thread(narrowed, prompt.tools, self.toolbox.folder, prompt.messages)
        return replace(prompt, tools=tools)

    def work_in(self, folder: Path) -> None:
        """Record the working folder in the conversation."""
        if not is_folder(folder):
            problem = f"The working folder {folder} does not exist."
            raise TermchatError("setting", f"{problem} Start termchat in one that does.")
        self._chosen = folder
        self._settings.conversation.working_folder = valid_unicode(str(folder))

    async def start(self) -> None:
        """Start the MCP servers side by side, and wait until each has its tools or its problem."""
        if self.folder_in_doubt:  # a server would run that folder's code
            return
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
        found += self.toolbox.unknown(names) if names else []
        return found or self._idle_patterns(self._settings.overlay.allow)

    def grants(self) -> list[str]:
        """List what the user has allowed for this chat or this folder."""
        place, kept = self._place, (*self._workspace.state.read().allowed_tools, *self._chat_grants)
        return [each.removesuffix(place) for each in kept if each.endswith(place)]

    def allow_in_chat(self, tool: Tool) -> None:
        self._chat_grants.add(tool.grant + self._place)

    def allow_in_folder(self, tool: Tool) -> None:
        grant = tool.grant + self._place
        self._workspace.state.update(lambda state: state.allowed_tools.append(grant))

    def revoke(self, grants: Sequence[str]) -> None:
        gone = {grant + self._place for grant in grants}

        def change(state: State) -> None:
            state.allowed_tools = [grant for grant in state.allowed_tools if grant not in gone]

        self._chat_grants -= gone
        self._workspace.state.update(change)

    @property
    def _place(self) -> str:
        return f" in {self.folder.as_uri()}"

    @property
    def _briefing(self) -> "Briefing":
        from termchat.runtime.tools.briefing import Briefing

        return self._briefings.setdefault(self.folder, Briefing(self.toolbox.folder))

    def _is_open(self, name: str) -> bool:
        """Whether a tool is on and, where nobody can be asked, allowed."""
        tool = next((tool for tool in self.on if tool.name == name), None)
        return bool(tool and not self.folder_in_doubt and (self.asks or self.rules.allows(tool)))

    def _room(self, model: ModelInfo | None) -> int:
        return briefing_room(self.limits.max_result_bytes, model.context if model else 0)

    def _idle_patterns(self, patterns: Sequence[str]) -> list[str]:
        if self.asks:  # there, a pattern may be meant for a tool that is turned on later
            return []
        names = [tool.name for tool in self.on]
        advice = "Turn tools on with --tools."
        if names:
            advice = f"A pattern is a glob on SOURCE.TOOL, such as {names[-1]}."
        idle = (pattern for pattern in patterns if not any(matches(pattern, n) for n in names))
        return [f"{one_line(pattern)} allows no tool that is on. {advice}" for pattern in idle]


def _is_local(model: ModelInfo | None) -> bool:
    return bool(model and model.device != "remote")


def _resolved(folder: Path) -> Path:
    try:
        return Path(os.path.realpath(folder.expanduser()))
    except (OSError, RuntimeError, ValueError):  # such as when the current folder has been removed
        return Path(Path.home().anchor, "(no folder)")
