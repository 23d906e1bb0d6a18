"""The controller: which conversation is open, and with which model."""

import time
from collections.abc import Callable
from pathlib import Path

from termchat.chat.archive import Archive
from termchat.chat.dialogue import Dialogue
from termchat.chat.downloads import Downloads
from termchat.chat.history import PromptHistory
from termchat.chat.link import Link
from termchat.chat.model import ActiveModel
from termchat.chat.recovery import Recovery
from termchat.chat.router import Router
from termchat.chat.session import Session
from termchat.chat.shelf import Shelf
from termchat.chat.tuning import Tuning
from termchat.chat.updates import (
    BranchChanged,
    ContextOutgrown,
    DraftChanged,
    Failed,
    ModelWanted,
    Noticed,
    Observer,
    SettingsChanged,
    StatusChanged,
    Update,
)
from termchat.chat.workspace import Workspace
from termchat.core.errors import TermchatError
from termchat.core.protocol import Engine, Listener
from termchat.store.drafts import Drafts
from termchat.store.session_file import SessionFile

TICK_S = 0.5
_GPU_NOTICE = "gpu"


class Chat:
    """A front calls `pump` when the link wakes it and `tick` every `TICK_S`, on one thread."""

    def __init__(
        self,
        workspace: Workspace,
        session: Path | None = None,
        *,
        interactive: bool = True,
        scratch: Path | None = None,
        start_engine: Callable[[Listener], Engine] | None = None,
    ) -> None:
        """With a `scratch` folder for its attachments, a new conversation is never saved."""
        self.workspace, self._scratch = workspace, scratch
        self.observer: Observer = lambda _: None
        self.shelf = Shelf(workspace)
        self.history = PromptHistory(workspace.state)
        self.link = Link(start_engine or (lambda listener: Router(listener, workspace.cache)))
        self._recovery = Recovery(workspace.folders.state)
        self._drafts = Drafts(workspace.folders.state) if interactive else None
        self.model = ActiveModel(self.shelf, self.link, self._recovery, self._tell, self._loaded)
        self.tuning = Tuning(workspace, self.model, lambda: self.dialogue.session, self._tuned)
        self.downloads = Downloads(workspace.folders.models, self.link, self._tell, self._arrived)
        self.archive = Archive(self)
        self.dialogue = self._dialogue(self._session(session))
        self._marked: Path | None = None
        self._seen: object = None
        self._prepared: object = None

    def start(self) -> None:
        """Begin loading the model that the flags, the conversation or habit point to."""
        stored = self.dialogue.conversation.model
        if flagged := self.shelf.flagged(stored):
            self._try_model(flagged, asked=True)
        elif name := stored or self.shelf.usual():
            self._try_model(name, asked=False)
        else:
            self._tell(ModelWanted())

    def mention_unused_gpu(self) -> None:
        """Say, once ever, that a rebuild would put the machine's GPU to work."""

        def hint() -> str | None:
            from termchat.models import gpu

            said = _GPU_NOTICE in self.workspace.state.read().said
            return None if said or gpu.build_has_backend() else gpu.rebuild_hint()

        def say(text: str | TermchatError | None) -> None:
            if isinstance(text, str):
                self.workspace.state.update(lambda state: state.said.append(_GPU_NOTICE))
                self._tell(Noticed(f"{text} (termchat doctor repeats this.)", "warning"))

        self.link.background(hint, say)

    def send(self) -> bool:
        """Send the draft, and keep it among the earlier prompts. False if it has to stay."""
        text = self.dialogue.drafting.draft.text
        if sent := self.dialogue.send():
            self.history.add(text)
        return sent

    def use_model(self, name: str) -> None:
        choice = self.shelf.choose(name)
        if not self.model.choice or choice.spec != self.model.choice.spec:
            self._release_model()
        self.model.use(choice)
        self.dialogue.conversation.model = self.model.name
        self.dialogue.session.touch()

    def unload(self) -> None:
        self._release_model()
        self.model.unload()

    def enlarge_context(self, size: int) -> None:
        self.shelf.remember_option(self.model.name, "ctx", size)
        self.use_model(self.model.name)

    def enlarge_and_go_on(self, outgrown: ContextOutgrown) -> None:
        """Do again what the context was too small for."""
        self.enlarge_context(outgrown.size)
        outgrown.again()

    def stop(self) -> bool:
        """Stop the reply, or else a scoring or a load. Returns whether there was one."""
        exchange = self.dialogue.exchange
        if exchange.reply:
            self.dialogue.stop()
        elif exchange.consulting:
            exchange.abandon()
        elif self.model.progress is not None:
            self.model.cancel()
        else:
            return False
        self._tell(StatusChanged())
        return True

    def open(self, path: Path | None) -> None:
        """Turn to a saved conversation, or to a new one."""
        if path and path == self.path:
            return
        session = self._session(path)  # first, so that a broken file interrupts nothing
        self.dialogue.stop()
        self._put_away()
        if problem := self.dialogue.session.problem:
            raise TermchatError(
                "disk", f"This conversation is not saved yet, so it stays open. {problem.message}"
            )
        self.dialogue = self._dialogue(session)
        for update in (
            BranchChanged(fresh=True),
            DraftChanged(),
            SettingsChanged(),
            StatusChanged(),
        ):
            self._tell(update)
        stored = self.dialogue.conversation.model
        if stored and stored != self.model.name:
            self._try_model(stored, asked=False)

    @property
    def path(self) -> Path | None:
        file = self.dialogue.session.file
        return file.path if file else None

    def pump(self, wait_s: float = 0) -> None:
        self.link.pump(wait_s)
        self.dialogue.exchange.absorb()

    def tick(self) -> None:
        self.dialogue.session.tick()
        self.dialogue.drafting.save()
        if self._drafts:
            self.dialogue.session.warm_up()
            self._work_ahead()

    def wait_until(self, done: Callable[[], object]) -> None:
        """Pump and tick, for a front whose own loop is absent or held up."""
        ticked = time.monotonic()
        while not done():
            time.sleep(self.link.rest_s)
            self.pump(TICK_S)
            if time.monotonic() - ticked >= TICK_S:
                ticked = time.monotonic()
                self.tick()

    def close(self, *, interrupted: bool = False) -> None:
        """With `interrupted`, the next start opens this conversation again."""
        self.observer = lambda _: None
        self.pump()
        self.dialogue.exchange.stop("interrupted" if interrupted else "cancelled")
        self._put_away()
        self.model.cancel()
        self.link.engine.close()
        self.pump()  # the figures of a reply that was just stopped
        self.dialogue.session.flush()
        if not interrupted:
            self._recovery.note_open(None)

    def _session(self, path: Path | None) -> Session:
        if path:
            file = SessionFile(path)
            return Session(file.read(), file, path.parent, None, self._tell)
        library = None if self._scratch else self.workspace.library
        folder = self._scratch or self.workspace.folders.sessions
        return Session(self.tuning.new_conversation(), None, folder, library, self._tell)

    def _dialogue(self, session: Session) -> Dialogue:
        return Dialogue(session, self.model, self.tuning, self.link, self._drafts, self._tell)

    def _release_model(self) -> None:
        self.dialogue.stop()
        self.dialogue.exchange.abandon()

    def _put_away(self) -> None:
        self.dialogue.exchange.abandon()
        self.dialogue.session.flush()
        self.dialogue.drafting.put_away()

    def _try_model(self, name: str, *, asked: bool) -> None:
        try:
            choice = self.shelf.choose(name)
            if not asked and self._recovery.crashed(choice.spec.name):
                raise TermchatError(
                    "model", f"termchat crashed while loading {name}, so it was not loaded again."
                )
        except TermchatError as error:
            self.model.use(None)
            self._tell(ModelWanted(error.message))
        else:
            self.model.use(choice)

    def _work_ahead(self) -> None:
        """Once the draft has stood still for a tick, let the engine start on it."""
        dialogue = self.dialogue
        if dialogue.exchange.reply or dialogue.exchange.consulting or not self.model.info:
            self._prepared = None
            return
        parent, draft = dialogue.draft_parent, dialogue.drafting.draft
        last = dialogue.conversation.messages.get(parent)
        state = (dialogue, self.model.info, last, draft, self.tuning.system, self.tuning.think)
        if state == self._seen and state != self._prepared:
            self._prepared = state
            dialogue.exchange.prepare(parent, draft)
        self._seen = state

    def _loaded(self, error: TermchatError | None) -> None:
        if error and self.dialogue.exchange.reply:
            self.dialogue.exchange.stop("error", error)
        elif error:
            self.dialogue.exchange.abandon()
            self._tell(Failed(error))

    def _arrived(self, name: str) -> None:
        if self.model.choice is None:
            self._try_model(name, asked=True)
        else:
            self._tell(Noticed(f"{name} is downloaded, and ready in the model picker."))

    def _tuned(self) -> None:
        self.dialogue.exchange.retune()
        self._tell(SettingsChanged())

    def _tell(self, update: Update) -> None:
        if self._drafts and self._marked != self.path:
            self._marked = self.path
            self._recovery.note_open(self._marked)
        self.observer(update)
