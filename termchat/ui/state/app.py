"""The state of the app as a whole: which conversation is open, and with which model."""

from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.runtime import events
from termchat.runtime.client import StartEngine
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Workspace
from termchat.ui.state.chat import ChatState
from termchat.ui.state.downloads import Downloads
from termchat.ui.state.history import PromptHistory
from termchat.ui.state.updates import (
    ContextOutgrown,
    DownloadEnded,
    DraftChanged,
    Emit,
    ModelWanted,
    SettingsChanged,
    Status,
    Update,
)

_GPU_NOTICE = "gpu"


class AppState:
    """The screen calls its methods, shows what its `observer` is told, and runs its `pump`."""

    def __init__(
        self,
        workspace: Workspace,
        session: Path | None = None,
        start_engine: StartEngine | None = None,
    ) -> None:
        self.workspace, self.runtime = workspace, Runtime(workspace, start_engine)
        self.pump, self.resolver = self.runtime.pump, self.runtime.resolver
        self.observer: Emit = lambda _: None
        self.history = PromptHistory(workspace.state)
        self.downloads = Downloads(workspace.folders.models, self.pump, self._on_download)
        self._overlay = Overlay.of(workspace.flags)
        self.chat = self._open(session)
        self._status: Status | None = None
        self._noted_path: Path | None = None
        self.runtime.observer = self._on_model_event
        self.pump.on_frame, self.pump.on_tick = self.publish_status, self.tick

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
            editing=composer.editing is not None,
            waiting=len(composer.waiting),
            unsaved=chat.saver.problem is not None,
            downloads=tuple(self.downloads.active.values()),
            costs=chat.meter.costs,
            forecasts=chat.meter.forecaster.forecasts,
            tools=chat.tools.status,
        )

    def publish_status(self) -> None:
        """Tell the screen the status, if that has changed."""
        if (status := self.status) != self._status:
            self._status = status
            self._emit(status)

    def start(self) -> None:
        """Begin loading the model that the flags, the conversation or habit point to."""
        self._use_stored_model(flagged=True)

    def mention_unused_gpu(self) -> None:
        """Say, once ever, that a rebuild would put the machine's GPU to work."""

        def hint() -> str | None:
            from termchat.models import gpu

            said = _GPU_NOTICE in self.workspace.state.read().said
            return None if said or gpu.build_has_backend() else gpu.rebuild_hint()

        def say(text: str | TermchatError | None) -> None:
            if isinstance(text, str):
                self.workspace.state.update(lambda state: state.said.append(_GPU_NOTICE))
                self._emit(events.Noticed(f"{text} (termchat doctor repeats this.)", "warning"))

        self.pump.background(hint, say)

    def send(self) -> bool:
        """Send the draft, and keep it among the earlier prompts. False if it has to stay."""
        text = self.chat.composer.draft.text
        if sent := self.chat.send():
            self.history.add(text)
        return sent

    def use_model(self, name: str) -> None:
        model = self.runtime.model(self.resolver.resolve(name))
        self._use(model)
        self.chat.conversation.model = model.name
        self.chat.saver.touch()

    def unload(self) -> None:
        self.chat.stop()
        if self.model:
            self.model.unload()

    def enlarge_context(self, size: int) -> None:
        if self.model:
            self.resolver.remember_option(self.model.name, "ctx", size)
            self.use_model(self.model.name)

    def enlarge_and_go_on(self, outgrown: ContextOutgrown) -> None:
        self.enlarge_context(outgrown.size)
        self.chat.go_on(outgrown)

    def stop(self) -> bool:
        """Stop the reply, or else an attaching or a load. Returns whether there was one."""
        if self.chat.busy:
            self.chat.stop()
        elif self.chat.attacher.progress:
            self.chat.attacher.stop()
        elif self.model and self.model.progress is not None:
            self.model.unload()
        else:
            return False
        return True

    def open(self, path: Path | None) -> None:
        """Turn to a saved conversation, or to a new one."""
        if path and path == self.chat.saver.path:
            return
        chat = self._open(path)  # first, so that a broken file interrupts nothing
        self.chat.stop()
        self.chat.put_away()
        if problem := self.chat.saver.problem:
            raise TermchatError(
                "disk", f"This conversation is not saved yet, so it stays open. {problem.message}"
            )
        chat.session.use(self.model)
        self.chat = chat
        self._emit(chat.branch(fresh=True))
        self._emit(DraftChanged(chat.composer.draft))
        self._emit(SettingsChanged())
        if chat.conversation.model not in ("", self.status.model):
            self._use_stored_model(flagged=False)

    def tick(self) -> None:
        self.chat.tick()

    def close(self, *, interrupted: bool = False) -> None:
        """With `interrupted`, the next start opens this conversation again."""
        self.observer = lambda _: None
        self.pump.deliver()
        self.chat.session.stop("interrupted" if interrupted else "cancelled")
        self.chat.put_away()
        self.runtime.close()
        self.chat.saver.flush()  # the figures of a reply that was just stopped
        if not interrupted:
            self.runtime.recovery.note_open(None)

    def _open(self, path: Path | None) -> ChatState:
        def emit(update: Update) -> None:
            if self.chat.session is session or isinstance(update, events.Noticed | events.Failed):
                self._emit(update)

        session = Session(self.workspace, self._overlay, path, interactive=True)
        return ChatState(session, self.runtime, emit)

    def _use(self, model: ModelHandle | None) -> None:
        if model is not self.model:
            self.unload()
        self.chat.session.use(model)
        if model:
            model.load()
        self._emit(SettingsChanged())
        self.publish_status()

    def _use_stored_model(self, *, flagged: bool) -> None:
        model, reason = None, ""
        try:
            model = self.runtime.starting_model(self.chat.conversation.model, flagged=flagged)
        except TermchatError as error:
            reason = error.message
        self._use(model)
        if model is None:
            self._emit(ModelWanted(reason))

    def _on_model_event(self, event: events.ModelEvent) -> None:
        self._emit(SettingsChanged() if isinstance(event, events.ModelReady) else event)

    def _on_download(self, ended: DownloadEnded) -> None:
        self._emit(ended)
        if isinstance(name := ended.result, TermchatError):
            return
        if self.model:
            self._emit(events.Noticed(f"{name} is downloaded, and ready in the model picker."))
            return
        try:
            self.use_model(name)
        except TermchatError as error:
            self._emit(ModelWanted(error.message))

    def _emit(self, update: Update) -> None:
        if self._noted_path != self.chat.saver.path:
            self._noted_path = self.chat.saver.path
            self.runtime.recovery.note_open(self._noted_path)
        self.observer(update)
