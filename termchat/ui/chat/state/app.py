"""The state of the app as a whole: which conversations are open, and with which models."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.message import Message
from termchat.runtime import events
from termchat.runtime.client import StartEngine
from termchat.runtime.models.downloads import Downloads
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.tasks import TICK_S, in_thread, until_next
from termchat.runtime.workspace import Workspace
from termchat.ui.chat.state.chat import ChatState
from termchat.ui.chat.state.open_chats import OpenChats
from termchat.ui.compare.state import parse_models, parse_variants
from termchat.ui.composer.state.history import PromptHistory
from termchat.ui.updates import (
    ComparisonChanged,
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


class AppState:
    """The app without its widgets. The screen calls it, and shows what `observer` is told."""

    def __init__(
        self,
        workspace: Workspace,
        session: Path | None = None,
        start_engine: StartEngine | None = None,
    ) -> None:
        self.workspace, self.runtime = workspace, Runtime(workspace, start_engine, interactive=True)
        self.resolver = self.runtime.resolver
        self.observer: Emit = lambda _: None
        self.history = PromptHistory(workspace.state)
        self.downloads = Downloads(workspace.folders.models, self.refresh)
        self.chats = OpenChats(self.runtime, session, self.emit)
        self._usual: ModelHandle | None = None
        """The model of the next new conversation: the one last chosen, or last written to."""
        self._untouched_draft: Message | None = None
        """Set while a conversation is only looked at, and its model is left unloaded."""
        self._published: dict[type, Status | ComparisonChanged] = {}
        self._publishing = self._embedder_offered = False
        self._noted_path: Path | None = None
        self._closing: asyncio.Task[None] | None = None
        self.runtime.observer, workspace.state.save = self._on_runtime_event, self._save_state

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
            indexing=chat.session.documents.indexing,
            costs=chat.meter.costs,
            forecasts=chat.meter.forecaster.forecasts,
            tools=chat.tool_status,
            elsewhere=self.chats.activity,
        )

    def emit(self, update: Update) -> None:
        if self._noted_path != self.chat.saver.path:
            self._noted_path = self.chat.saver.path
            self.runtime.recovery.note_open(self._noted_path)
        if not isinstance(update, events.Progressed):
            self.observer(update)
        self.refresh()

    def refresh(self) -> None:
        """Have the status and the comparison told to the screen soon, if they have changed."""
        if not self._publishing:
            self._publishing = True
            asyncio.get_running_loop().call_soon(self._publish)

    def start(self) -> None:
        """Begin loading the model that the flags or the conversation name, or the usual one."""
        self._find_model(flagged=True)
        self.runtime.tasks.start(self.chat.saver.warm_up())
        if self.model:
            self._use(self.model)
        else:
            self.emit(ModelWanted(self.chat.model_problem))

    async def mention_unused_gpu(self) -> None:
        """Say, once ever, that a rebuild would put the machine's GPU to work."""

        def hint() -> str | None:
            from termchat.models.memory import gpu

            mentioned = _GPU_NOTICE in self.workspace.state.read().said
            return None if mentioned or gpu.build_has_backend() else gpu.rebuild_hint()

        if text := await in_thread(hint):
            self.workspace.state.update(lambda state: state.said.append(_GPU_NOTICE))
            self.emit(events.Noticed(f"{text} (termchat doctor repeats this.)", "warning"))

    async def send(self) -> bool:
        """Send the draft, and keep it among the earlier prompts. False if it has to stay."""
        chat, text = self.chat, self.chat.composer.draft.text
        if sent := await chat.send():
            self.history.add(text, chat.saver)
            self._make_usual(self.model)
        return sent

    async def variants(self, typed: str) -> None:
        if self.chat.can_reply() and self.model:
            await self.chat.compare(parse_variants(typed, self.model))
            if self.chat.session.sampling.temperature == 0:
                self.emit(events.Noticed("At temperature 0 they are all alike. Try /temp 0.8."))

    async def compare(self, typed: str) -> None:
        await self.chat.compare(parse_models(typed, self._handle))

    def toggle_download(self, reference: str) -> None:
        """Start a download, or pause the one that is running."""
        if reference in self.downloads.active:
            self.downloads.pause(reference)
        else:
            self.runtime.tasks.start(self._download(reference))

    def take_embedder_offer(self) -> bool:
        """Tell whether to offer the embedder's download, which is done once in a run."""
        offered, self._embedder_offered = self._embedder_offered, True
        return not (offered or self.downloads.active) and self.resolver.lacks_embedder()

    def download_embedder(self) -> None:
        """Start the recommended embedder's download, unless there is one or it is under way."""
        from termchat.models.catalog.starters import EMBEDDER

        if EMBEDDER.reference not in self.downloads.active and self.resolver.lacks_embedder():
            self.toggle_download(EMBEDDER.reference)

    def use_model(self, name: str) -> None:
        """Choose the conversation's model. A reply that is under way keeps the one it has."""
        self._use(model := self._handle(name))
        self.chat.conversation.model = model.name
        self.chat.saver.touch()

    async def unload(self) -> None:
        """Free every model, except those that other conversations are being answered by."""
        await self.chat.stop()
        self._untouched_draft = None
        self._free(self.runtime.models.values())

    def enlarge_context(self, size: int) -> None:
        if self.model:
            self.resolver.remember_option(self.model.name, "ctx", size)
            self.use_model(self.model.name)

    async def enlarge_and_go_on(self, outgrown: ContextOutgrown) -> None:
        self.enlarge_context(outgrown.size)
        await self.chat.go_on(outgrown)

    async def stop(self) -> bool:
        """Stop the reply, or else an attaching, a load or indexing. False if there was none."""
        chat, comparison = self.chat, self.chat.session.comparison
        if comparison and comparison.running:
            await chat.session.stop_replies()
        elif comparison or chat.busy:
            await chat.stop()
        elif chat.attacher.progress:
            chat.attacher.stop()
        elif self.model and self.model.progress is not None:
            self._free([self.model])
        elif chat.session.documents.indexing:
            chat.session.documents.stop_indexing()
        else:
            return False
        return True

    def open(self, path: Path | None) -> None:
        """Turn to a saved conversation, or to a new one. The one that is left goes on replying."""
        if path and path == self.chat.saver.path:
            return
        questions, chat = self.chats.show(path), self.chat
        if self.model is None:
            self.runtime.tasks.start(chat.saver.warm_up())
            chat.session.use(self._usual)
            if chat.conversation.model not in ("", self.status.model):
                self._find_model(flagged=False)
        self._untouched_draft, self._published = chat.composer.draft, {}
        chat.attacher.start([] if path else chat.session.persona_files)
        shown = (chat.branch(fresh=True), DraftChanged(chat.composer.draft), SettingsChanged())
        for update in (*shown, *questions):
            self.emit(update)

    async def keep_ticking(self) -> None:
        told = set[str]()
        while True:
            await asyncio.sleep(until_next(TICK_S))
            try:
                self.tick()
            except Exception as error:  # saving has to go on, and one mention is enough
                if repr(error) not in told:
                    told.add(repr(error))
                    self.emit(events.Failed(as_termchat_error(error)))

    def tick(self) -> None:
        """Save what has changed, and get the model ready for what is being typed."""
        for chat in self.chats:
            chat.saver.tick()
            chat.composer.save()
        self.history.store()
        self.chats.tidy()
        before, draft = self._untouched_draft, self.chat.composer.draft
        if before is not None and draft.parts not in ((), before.parts) and draft.text[:1] != "/":
            self._untouched_draft = None
            if self.model:
                self.model.start_loading()
        self.chat.update_meter()
        self.refresh()

    async def close(self, *, interrupted: bool = False) -> None:
        """Save and end everything, once. With `interrupted`, the next start reopens this chat."""
        self._closing = self._closing or asyncio.create_task(self._close(interrupted))
        await asyncio.shield(self._closing)

    async def _close(self, interrupted: bool) -> None:
        self.observer = lambda _: None
        for chat in self.chats:
            await chat.stop("interrupted" if interrupted else "cancelled")
            chat.put_away()
        await self.runtime.close()
        await self.chats.flush()  # the figures of a reply that was just stopped
        if not interrupted:
            self.runtime.recovery.note_open(None)

    def _publish(self) -> None:
        self._publishing = False
        for update in (self.chat.comparison, self.status):
            if update != self._published.get(type(update)):
                self._published[type(update)] = update
                self.observer(update)

    @property
    def _unsaved(self) -> Unsaved | None:
        if self.chat.problem:
            return "conversation" if self.chat.saver.problem else "draft"
        return "elsewhere" if any(chat.problem for chat in self.chats) else None

    def _save_state(self) -> None:
        async def report(writing: asyncio.Future[TermchatError | None]) -> None:
            error = await writing
            if error and not self.chat.problem:  # which would have told of the bad disk already
                lost = "Your choices and the prompt history hold for this run only."
                self.emit(events.Noticed(f"{error.message} {lost}", "warning"))

        self.runtime.tasks.start(report(self.runtime.writes.submit(self.workspace.state.write)))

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
        """Load a model. Earlier ones stay while they fit, but not this one with other options."""
        others = [other for other in self.runtime.models.values() if other is not model]
        self._free(other for other in others if not other.info or other.name == model.name)
        self.chat.session.use(model)
        model.start_loading()
        self._make_usual(model)
        self.emit(SettingsChanged())

    def _free(self, models: Iterable[ModelHandle]) -> None:
        for model in models:
            if not self.chats.using(model):
                model.unload()

    def _make_usual(self, model: ModelHandle | None) -> None:
        """Use it for new conversations, and also at the next start once it is known to load."""
        if model and model is not self._usual:
            self._usual = model
            if model.info:
                self.resolver.note_use(model.name)

    def _on_runtime_event(self, event: events.RuntimeEvent) -> None:
        if not isinstance(event, events.ModelReady):
            self.emit(event)
            return
        if self._usual and self._usual.info is event.info:
            self.resolver.note_use(event.info.name)
        self.emit(SettingsChanged())

    async def _download(self, reference: str) -> None:
        from termchat.models.catalog.starters import EMBEDDER, is_starter
        from termchat.models.gguf.checks import USABLE

        try:
            if (name := await self.downloads.pull(reference)) is None:
                return
            entry = await in_thread(self.workspace.catalog.find, name, USABLE)
        except TermchatError as error:
            self.emit(DownloadEnded(reference, error))
            return
        self.emit(DownloadEnded(reference, name, embedding := entry.header.kind == "embedding"))
        if embedding:
            ready = f"The model that {EMBEDDER.description} is ready."
            other = f"{name} is an embedding model. To use it, make it the config's embedder."
            self.emit(events.Noticed(ready if name.startswith(EMBEDDER.reference) else other))
            self.chat.meter.forecaster.stop()  # so that the draft's documents are indexed with it
            return
        if is_starter(name):
            self.download_embedder()
        if self.model:
            self.emit(events.Noticed(f"{name} is downloaded, and ready in the model picker."))
            return
        try:
            self.use_model(name)
        except TermchatError as error:
            self.emit(ModelWanted(error.message))
