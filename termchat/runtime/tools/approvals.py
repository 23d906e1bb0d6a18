"""Puts a turn's questions about its tools to the user, or answers them for a script."""

from collections.abc import Callable

from termchat.core.errors import TermchatError
from termchat.core.message import ToolCallPart
from termchat.core.text import counted, one_line
from termchat.media.files import is_folder
from termchat.runtime import events
from termchat.runtime.tools.enabled import SessionTools
from termchat.system.folders import with_tilde
from termchat.tools.tool import Review, Tool, ToolError

_DENIED = "The user denied this call"
_NOT_ALLOWED = "This call was denied: the user has not allowed it. Do not call it again."
_UNCONFINED = "Run it once unconfined: with the network and all your files"


class DeniedError(ToolError):
    """The user, or the rules that stand in for the user, did not approve a call."""


class Approvals:
    def __init__(self, tools: SessionTools, emit: Callable[[events.CallEvent], object]) -> None:
        self._tools, self._emit = tools, emit
        self._question: events.ApprovalWanted | None = None

    @property
    def waiting(self) -> events.ApprovalWanted | None:
        return self._question if self._question and not self._question.answer.done() else None

    async def settle_folder(self) -> None:
        """Record the working folder, after asking if the conversation is resumed elsewhere."""
        tools = self._tools
        folder, here = tools.folder, tools.starting_folder
        if tools.folder_in_doubt:
            before, now = with_tilde(folder), with_tilde(here)
            note = f"This conversation's tools worked in {before}, but termchat is in {now}."
            if not tools.asks:
                way_out = "Say which is meant with --folder DIR, or folder= in Python."
                raise TermchatError("setting", f"{note} {way_out}")
            choices = {"there": f"Carry on in {before}"} if is_folder(folder) else {}
            choices["here"] = f"Move to {now}"
            answer = await self._ask(events.ApprovalWanted("Which folder?", choices, note=note))
            folder = here if answer.choice == "here" else folder
        tools.work_in(folder)

    async def approve(self, call: ToolCallPart, tool: Tool, review: Review) -> bool:
        """Raise unless the call may run. Return whether it is to run unconfined."""
        verdict, name = self._tools.rules.verdict(tool, review), one_line(tool.name)
        if verdict == "run":
            return False
        if verdict == "deny":
            notice = f"--allow {name} would let it run."
            if review.caution and not review.waived:
                notice = f"{review.caution} {review.way_out or 'Only the app can approve that.'}"
            self._emit(events.Noticed(f"{name} was denied. {notice}", "warning"))
            raise DeniedError(_NOT_ALLOWED)
        choices = {"once": "Run it once"}
        if not review.caution:
            choices["chat"] = f"Allow {name} for this chat"
            choices["folder"] = f"Allow {name} for this folder, in every chat"
        choices |= {"unconfined": _UNCONFINED} if review.confined else {}
        about = (self._tools.folder, review.caution, call, review.diff)
        choices["deny"] = "Deny"
        answer = await self._ask(events.ApprovalWanted(f"Run {name}?", choices, *about))
        if answer.choice == "deny":
            reason = answer.reason.strip()
            raise DeniedError(f"{_DENIED}: {reason}" if reason else f"{_DENIED}.")
        if answer.choice == "chat":
            self._tools.allow_in_chat(tool)
        elif answer.choice == "folder":
            self._tools.allow_in_folder(tool)
        return answer.choice == "unconfined"

    async def retry_unconfined(self, call: ToolCallPart, output: str) -> bool:
        """Ask whether a command that the sandbox seems to have stopped may run without it."""
        if not self._tools.asks:
            return False
        ending = one_line(" ".join(output.splitlines()[-3:]))
        about = (self._tools.folder, f"It failed, perhaps because of the sandbox: {ending}", call)
        choices = {"leave": "Leave it at that", "unconfined": _UNCONFINED}
        answer = await self._ask(events.ApprovalWanted("Run it again?", choices, *about))
        return answer.choice == "unconfined"

    async def go_on(self, rounds: int) -> bool:
        """Ask whether a model that has used up its rounds may have as many again."""
        note = f"After {counted(rounds, 'round')} of calls, the model has not finished."
        if not self._tools.asks:
            self._emit(events.Noticed(f"{note} The config's max_rounds sets the limit.", "warning"))
            return False
        more = counted(self._tools.limits.max_rounds, "more round")
        choices = {"more": f"Go on, for up to {more}", "answer": "Have it answer now"}
        answer = await self._ask(events.ApprovalWanted("Go on?", choices, self._tools.folder, note))
        return answer.choice == "more"

    async def _ask(self, question: events.ApprovalWanted) -> events.ApprovalAnswer:
        self._question = question
        self._emit(question)
        return await question.answer
