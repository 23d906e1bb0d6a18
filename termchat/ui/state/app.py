"""The state of the app as a whole: which conversations are open, and with which models."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.runtime import events
from termchat.runtime.client import StartEngine
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.workspace import Workspace
from termchat.ui.state.chat import ChatState
from termchat.ui.state.comparison_commands import read_models, read_variants
from termchat.ui.state.downloads import Downloads
from termchat.ui.state.history import PromptHistory
from termchat.ui.state.open_chats import OpenChats
from termchat.ui.state.updates import (
    ContextOutgrown,
    DownloadEnded,
    DraftChanged,
    Emit,
    ModelWanted,
    SettingsChanged,
    Status,
    Unsaved,
    Update,
)

_GPU_NOTICE = "gpu"
_T = TypeVar("_T")


class AppState:
    """The screen calls its methods, shows what its `observer` is told, and runs its `pump`."""

    def __init__(
        self,
        workspace: Workspace,
        session: Path | None = None,
        start_engine: StartEngine | None = None,
    ) -> None:
        self.workspace, self.runtime = workspace, Runtime(workspace, start_engine, habits=False)
        self.pump, self.resolver = self.runtime.pump, self.runtime.resolver
        self.observer: Emit = lambda _: None
        self.history = PromptHistory(workspace.state)
        self.downloads = Downloads(workspace.folders.models, self.pump, self._on_download)
        self.chats = OpenChats(self.runtime, session, self.emit)
        self._usual: ModelHandle | None = None
        """The model of the next new conversation: the one last chosen, or last written to."""
        self._untouched_draft: Message | None = None
        """Set while a conversation is only looked at, and its model is left unloaded."""
        self._status: Status | None = None
        self._noted_path: Path | None = None
        self.runtime.observer = self._on_model_event
        workspace.state.on_failure = self._on_state_failure
        self.pump.on_frame, self.pump.on_tick = self.publish_status, self.tick

    @property
    def chat(self) -> ChatState:
        return self.chats.shown

    @property
    def model(self) -> ModelHandle | None:
        return self.chat.session.model

    @property
    def status(self) -> Status:
        model, chat, composer = self.model, self.chat, self.chat.composer
        entry = model.resolved.entry if model else None
        loading = model.progress if model else None
        return Status(
            title=chat.conversation.title,
            persona=chat.conversation.persona,
            model=model.name if model else "",
            quantisation=entry.header.quantisation if entry else "",
            vision=bool(model and entry and not model.text_only),
            info=model.info if model else None,
            loading=loading,
            context=chat.context,
            busy=chat.busy or loading is not None or chat.attacher.progress is not None,
            thinking=bool(entry) and any(turn.thinking for turn in chat.session.turns),
            editing=composer.editing is not None,
            waiting=len(composer.waiting),
            unsaved=self._unsaved,
            downloads=tuple(self.downloads.active.values()),
            costs=chat.meter.costs,
            forecasts=chat.meter.forecaster.forecasts,
            tools=chat.tools.status,
            elsewhere=self.chats.activity,
        )

    def publish_status(self) -> None:
        """Tell the screen the status, if that has changed."""
        if (status := self.status) != self._status:
            self._status = status
            self.emit(status)

    def start(self) -> None:
        """Begin loading the model that the flags, the conversation or habit point to."""
        self._find_model(flagged=True)
        if self.model:
            self._use(self.model)
        else:
            self.emit(ModelWanted(self.chat.model_problem))

    def mention_unused_gpu(self) -> None:
        """Say, once ever, that a rebuild would put the machine's GPU to work."""

        def hint() -> str | None:
            from termchat.models.memory import gpu

            said = _GPU_NOTICE in self.workspace.state.read().said
            return None if said or gpu.build_has_backend() else gpu.rebuild_hint()

        def say(text: str | TermchatError | None) -> None:
            if isinstance(text, str):
                self.workspace.state.update(lambda state: state.said.append(_GPU_NOTICE))
                self.emit(events.Noticed(f"{text} (termchat doctor repeats this.)", "warning"))

        self.pump.background(hint, say)

    def send(self) -> bool:
        """Send the draft, and keep it among the earlier prompts. False if it has to stay."""
        text = self.chat.composer.draft.text
        if sent := self.chat.send():
            self.history.add(text)
            self._make_usual(self.model)
        return sent

    def variants(self, typed: str) -> None:
        if self.model:
            self.chat.compare(read_variants(typed, self.model))
            if self.chat.session.sampling.temperature == 0:
                self.emit(events.Noticed("At temperature 0 they are all alike. Try /temp 0.8."))
        else:
            self.emit(ModelWanted(self.chat.model_problem))

    def compare(self, typed: str) -> None:
        self.chat.compare(read_models(typed, self._handle))

    def use_model(self, name: str) -> None:
        """A reply that is under way goes on with the model that it has."""
        self._use(model := self._handle(name))
        self.chat.conversation.model = model.name
        self.chat.saver.touch()

    def unload(self) -> None:
        """Free every model, except those that other conversations are being answered by."""
        self.chat.stop()
        self._untouched_draft = None
        self._free(self.runtime.models.values())

    def enlarge_context(self, size: int) -> None:
        if self.model:
            self.resolver.remember_option(self.model.name, "ctx", size)
            self.use_model(self.model.name)

    def enlarge_and_go_on(self, outgrown: ContextOutgrown) -> None:
        self.enlarge_context(outgrown.size)
        self.chat.go_on(outgrown)

    def stop(self) -> bool:
        """Stop the reply, or else an attaching or a load. Returns whether there was one."""
        if (comparison := self.chat.comparer.comparison) and comparison.running:
            self.chat.comparer.stop()
        elif comparison or self.chat.busy:
            self.chat.stop()
        elif self.chat.attacher.progress:
            self.chat.attacher.stop()
        elif self.model and self.model.progress is not None:
            self._free([self.model])
        else:
            return False
        return True

    def open(self, path: Path | None) -> None:
        """Turn to a saved conversation, or to a new one. The one that is left goes on replying."""
        if path and path == self.chat.saver.path:
            return
        questions, chat = self.chats.show(path), self.chat
        if self.model is None:
            chat.session.use(self._usual)
            if chat.conversation.model not in ("", self.status.model):
                self._find_model(flagged=False)
        self._untouched_draft = chat.composer.draft
        shown = (chat.branch(fresh=True), chat.comparer.update, DraftChanged(chat.composer.draft))
        for update in (*shown, SettingsChanged(), *questions):
            self.emit(update)

    def on_disk(self, work: Callable[[], _T], then: Callable[[_T], object]) -> None:
        """Do work that locks or syncs, off the screen's thread. A failure is told to the user."""

        def done(result: _T | TermchatError) -> None:
            try:
                if isinstance(result, TermchatError):
                    raise result
                then(result)
            except TermchatError as error:
                self.emit(events.Failed(error))

        self.workspace.disk.submit(work, done)

    def tick(self) -> None:
        for chat in self.chats:
            chat.autosave()
        self.chats.tidy()
        before, draft = self._untouched_draft, self.chat.composer.draft
        if before is not None and draft.parts not in ((), before.parts) and draft.text[:1] != "/":
            self._untouched_draft = None
            if self.model:
                self.model.load()
        self.chat.tick()

    def close(self, *, interrupted: bool = False) -> None:
        """With `interrupted`, the next start opens this conversation again."""
        self.observer = lambda _: None
        self.pump.deliver()
        for chat in self.chats:
            chat.stop("interrupted" if interrupted else "cancelled")
            chat.put_away()
        self.runtime.close()
        for chat in self.chats:
            chat.flush()  # the figures of a reply that was just stopped
        self.workspace.disk.stop()
        if not interrupted:
            self.runtime.recovery.note_open(None)

    @property
    def _unsaved(self) -> Unsaved | None:
        if self.chat.problem:
            return "conversation" if self.chat.saver.problem else "draft"
        return "elsewhere" if any(chat.problem for chat in self.chats) else None

    def _on_state_failure(self, error: TermchatError) -> None:
        lost = "Your choices and the prompt history hold for this run only."
        if not self.chat.problem:  # which says enough of a bad disk
            self.emit(events.Noticed(f"{error.message} {lost}", "warning"))

    def _handle(self, name: str) -> ModelHandle:
        return self.runtime.model(self.resolver.resolve(name))

    def _find_model(self, *, flagged: bool) -> None:
        """Give the conversation its model, without loading it."""
        try:
            model = self.runtime.starting_model(self.chat.conversation.model, flagged=flagged)
        except TermchatError as error:
            model, self.chat.model_problem = None, error.message
        self.chat.session.use(model)

    def _use(self, model: ModelHandle) -> None:
        """The engine keeps earlier models while they fit, but not this one with other options."""
        others = [other for other in self.runtime.models.values() if other is not model]
        self._free(other for other in others if not other.info or other.name == model.name)
        self.chat.session.use(model)
        model.load()
        self._make_usual(model)
        self.emit(SettingsChanged())
        self.publish_status()

    def _free(self, models: Iterable[ModelHandle]) -> None:
        for model in models:
            if not self.chats.using(model):
                model.unload()

    def _make_usual(self, model: ModelHandle | None) -> None:
        """For the next start too, once it is known to load."""
        if model and model is not self._usual:
            self._usual = model
            if model.info:
                self.resolver.note_use(model.name)

    def _on_model_event(self, event: events.ModelEvent) -> None:
        if not isinstance(event, events.ModelReady):
            self.emit(event)
            return
        if self._usual and self._usual.info is event.info:
            self.resolver.note_use(event.info.name)
        self.emit(SettingsChanged())

    def _on_download(self, ended: DownloadEnded) -> None:
        self.emit(ended)
        if isinstance(name := ended.result, TermchatError):
            return
        if self.model:
            self.emit(events.Noticed(f"{name} is downloaded, and ready in the model picker."))
            return
        try:
            self.use_model(name)
        except TermchatError as error:
            self.emit(ModelWanted(error.message))

    def emit(self, update: Update) -> None:
        if self._noted_path != self.chat.saver.path:
            self._noted_path = self.chat.saver.path
            self.runtime.recovery.note_open(self._noted_path)
        self.observer(update)
