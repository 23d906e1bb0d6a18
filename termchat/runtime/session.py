"""An open conversation, with its file, settings, model and turns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from termchat.core.calls import with_every_result
from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.events import ConversationChanged, SessionEvent, TurnObserver
from termchat.runtime.history import prompt_from
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.recorder import TurnRecorder, TurnRequest
from termchat.runtime.saver import SessionSaver
from termchat.runtime.session_tools import SessionTools
from termchat.runtime.settings import Overlay, SettingsResolver
from termchat.runtime.tool_loop import ToolLoop
from termchat.runtime.turn import Turn, TurnState
from termchat.runtime.workspace import Workspace
from termchat.store.sessions.attachments import located
from termchat.store.sessions.file import SessionFile

ALTERNATIVES = 20
"""How many of each token's alternatives are kept for a person to inspect."""
PromptMaker = Callable[[], Prompt]
"""It looks at every message and file, so the app calls it off the screen's thread."""


class Session:
    """Starts turns in one conversation. They go on whether or not any screen shows them."""

    def __init__(
        self,
        workspace: Workspace,
        overlay: Overlay,
        path: Path | None = None,
        *,
        keep: bool = True,
        interactive: bool = False,
    ) -> None:
        """Open the conversation at `path`, or a new one, which gets a file if `keep` is set.

        An `interactive` session never replays a cached reply, and records tokens' alternatives.
        Its front answers `ApprovalWanted`; any other denies the calls that are not allowed.
        """
        self.observer: Callable[[SessionEvent], object] = lambda _: None
        file = SessionFile(path) if path else None
        self.conversation = file.read() if file else overlay.new_conversation()
        self.saver = SessionSaver(
            self.conversation, file, workspace, lambda event: self.observer(event), keep=keep
        )
        self.settings = SettingsResolver(workspace.config, self.conversation, overlay)
        self.tools = SessionTools(workspace, self.settings, asks=interactive)
        self.model: ModelHandle | None = None
        self._disk, self._interactive = workspace.disk, interactive
        self._turns: list[Turn] = []

    @property
    def turns(self) -> list[Turn]:
        """Those that are under way."""
        return [turn for turn in self._turns if not turn.ended]

    @property
    def being_saved(self) -> list[Message]:
        """The questions that have been sent, but may not be on disk yet."""
        requests = (turn.request for turn in self.turns if turn.state is TurnState.NEW)
        return [request.question for request in requests if request and request.question]

    def use(self, model: ModelHandle | None) -> None:
        self.model, self.settings.model = model, model.resolved if model else None

    def adopt(self, persona: Persona | None) -> None:
        """Give a resumed conversation the persona that was named with it, if there was one."""
        if persona and self.saver.file:
            self.settings.adopt(persona)
            self.apply_settings()

    def prompt(self, last: int, *unsent: Message) -> Prompt:
        """The branch up to `last`, without the replies that never got to an answer."""
        return self.prompt_maker(last, *unsent)()

    def prompt_maker(self, last: int, *unsent: Message) -> PromptMaker:
        branch = [*self.conversation.branch(last), *unsent]
        return partial(_filled, self._blank(self.settings), branch, self.saver.folder)

    def make_prompt(self, maker: PromptMaker, then: Callable[[Prompt], object]) -> None:
        def done(prompt: Prompt | TermchatError) -> None:
            assert isinstance(prompt, Prompt), "a missing file is no error here"
            then(prompt)

        self._disk.submit(maker, done)

    def start(self, request: TurnRequest, observer: TurnObserver) -> Turn:
        """Save the request's messages, and only then ask the model."""
        assert self.model, "a front chooses the model first"
        self.conversation.model = name = self.model.name
        recorder = TurnRecorder(self.saver, request, model=name, **self.settings.differences())
        settings, sampling, tools = replace(self.settings), self.sampling, None
        if request.variant is not None:
            sampling = sampling.variant(request.variant)
        elif self.tools.wanted:
            tools = ToolLoop(self.tools, self.model, recorder)

        def saved() -> None:
            if not turn.ended:
                blank, reply = self._blank(settings), recorder.reply.id
                blank = blank if request.variant is None else replace(blank, tools=())
                branch, folder = self.conversation.branch(reply), self.saver.folder
                self.make_prompt(partial(_filled, blank, branch, folder, reply), begin)

        def begin(prompt: Prompt) -> None:
            if not turn.ended:
                turn.prompt = prompt
                turn.start()
                self.observer(ConversationChanged())

        turn = Turn(self.model, Prompt(()), sampling, recorder, tools, replay=not self._interactive)
        turn.observers.append(observer)
        self._turns = [*self.turns, turn]
        self.saver.save(saved)
        return turn

    @property
    def sampling(self) -> Sampling:
        sampling = self.settings.sampling
        if self._interactive and self.model and self.model.resolved.entry:
            # Cheap locally, and the inspector then needs no second pass.
            return replace(sampling, n_probs=max(sampling.n_probs, ALTERNATIVES))
        return sampling

    def apply_settings(self) -> None:
        """After a change of `settings`: save it, and pass it on to the replies being written."""
        self.saver.touch()
        for turn in self.turns:
            turn.retune(self.sampling)

    def stop(self, reason: FinishReason = "cancelled") -> None:
        for turn in self.turns:
            turn.stop(reason)

    def _blank(self, settings: SettingsResolver) -> Prompt:
        date, owner, tools = self.conversation.created, self.saver.owner, self.tools.specs
        return Prompt((), settings.system, settings.think, date=date, owner=owner, tools=tools)


def _filled(
    blank: Prompt, branch: list[Message], folder: Path | None, continued: int = 0
) -> Prompt:
    """The reply being `continued` counts as soon as it has some thinking."""
    if branch and (end := branch[-1]).role == "assistant":
        begun = end.text or (end.id == continued and end.thinking)
        words = end.revised(tool_calls=()) if end.tool_calls else end
        branch[-1:] = [words] if begun else []
    messages = with_every_result(branch)
    return prompt_from([located(folder, m) for m in messages] if folder else messages, blank)
