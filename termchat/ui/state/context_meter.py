"""Keeps count of the context, by having the engine read the draft while it is being written."""

from dataclasses import replace
from functools import partial

from termchat.core.loading import ModelSpec
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import Event, Prepare, PromptAccepted
from termchat.runtime.client import EngineClient
from termchat.runtime.events import ContextUsage
from termchat.runtime.session import Session
from termchat.ui.state.read_choices import DraftForecaster


class ContextMeter:
    """Sends `Prepare` once the draft and all around it have stood still for a tick."""

    def __init__(self, session: Session, client: EngineClient) -> None:
        self._session, self._client = session, client
        self.context = ContextUsage()
        self.costs: dict[str, int] = {}
        """The tokens of the draft's attachments, by path."""
        self.forecaster = DraftForecaster(session)
        self._seen: object = None
        self._prepared: object = None
        self._request = 0

    def consider(self, parent: int, draft: Message) -> None:
        session, model = self._session, self._session.model
        if model is None or model.info is None:
            self._prepared = None
            return
        if (sent := self.forecaster.as_sent(model, parent, draft)) is None:
            return
        draft = sent
        last, settings = session.conversation.messages.get(parent), session.settings
        state = (model, last, draft, settings.system, settings.think, session.tools.specs)
        if state == self._seen and state != self._prepared:
            self.abandon()
            self._prepared = state
            prepare = partial(self._prepare, state, model.spec)
            session.make_prompt(session.prompt_maker(parent, draft), prepare)
        self._seen = state

    def _prepare(self, state: object, model: ModelSpec, prompt: Prompt) -> None:
        def on_event(event: Event) -> None:
            if isinstance(event, PromptAccepted):
                paths = (attachment.path for attachment in prompt.messages[-1].attachments)
                self.costs = dict(zip(paths, event.file_tokens, strict=False))
            self.context = self.context.after(event, prompt.messages)

        if state is self._prepared:
            self._request = self._client.request(
                lambda id_: Prepare(id_, model, prompt, self._session.sampling), on_event
            )

    def abandon(self) -> None:
        self._client.abandon(self._request)
        self.context, self._prepared = replace(self.context, progress=None, work=None), None
