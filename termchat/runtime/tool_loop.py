"""What a turn keeps from round to round while its model calls tools."""

from collections.abc import Callable
from dataclasses import replace

from termchat.core.prompt import Prompt
from termchat.core.text import counted
from termchat.runtime import events
from termchat.runtime.call_runner import CallRunner
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.recorder import TurnRecorder
from termchat.runtime.session_tools import SessionTools
from termchat.store.sessions.attachments import located


class ToolLoop:
    """Offers the tools, has each round's calls run, and makes the next round's prompt."""

    def __init__(self, tools: SessionTools, model: ModelHandle, recorder: TurnRecorder) -> None:
        self._tools, self._pump, self._recorder = tools, model.client.pump, recorder
        self.observer: Callable[[events.CallEvent | events.Noticed], object] = lambda _: None
        self.runner = CallRunner(tools, model, recorder, lambda event: self.observer(event))
        self._rounds = 0

    @property
    def spent(self) -> bool:
        return self._rounds >= self._tools.limits.max_rounds

    @property
    def had_words(self) -> bool:
        """Whether an earlier round wrote some text beside its calls."""
        return any(m.text for m in self._recorder.earlier if m.role == "assistant")

    @property
    def starting(self) -> list[str]:
        """The names of the servers that are being waited for."""
        return [toolset.name for toolset in self._tools.toolsets if toolset.starting]

    def start_servers(self, done: Callable[[], object] = lambda: None) -> None:
        self._tools.start(self._pump, done)

    def offering(self, prompt: Prompt) -> Prompt:
        """With the tools that are there, once the servers have started or failed to."""
        for problem in self._tools.problems():
            self.observer(events.Noticed(problem, "warning"))
        return replace(prompt, tools=self._tools.specs)

    def next_round(self, prompt: Prompt) -> Prompt:
        """`prompt` with the reply and its results added, so the cache holds all that came before.

        After the last round the tools stay in it, but the model has to answer in words.
        """
        self._rounds += 1
        added, folder = self._recorder.begin_round(), self._recorder.saver.folder
        continued = prompt.messages[-1].role == "assistant"
        before = prompt.messages[:-1] if continued else prompt.messages
        messages = (*before, *(located(folder, each) if folder else each for each in added))
        if self.spent:
            limit = counted(self._rounds, "round")
            notice = f"After {limit} of calls, the model has to answer."
            self.observer(events.Noticed(f"{notice} The config's max_rounds sets that.", "warning"))
        return replace(prompt, messages=messages, tool_choice="none" if self.spent else "auto")
