"""Keeps count of the context, by having the engine prefill the draft while it is being written."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.protocol import Prepare, PromptAccepted
from termchat.runtime.events import ContextUsage, Progressed
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import TaskSlot
from termchat.ui.attachments.state.forecasts import DraftForecaster
from termchat.ui.updates import Emit


class _Subject(NamedTuple):
    before: object
    """All that decides the prompt up to the draft's text."""
    draft: Message | None


_NOTHING = _Subject(None, None)


class ContextMeter:
    """Sends `Prepare` once the draft and all around it have stood still for a tick.

    Attachments and earlier messages come before the draft's text, so they wait for no pause in it.
    """

    def __init__(self, session: Session, emit: Emit) -> None:
        self._session, self._preparing = session, TaskSlot(session.runtime.tasks)
        self.context = ContextUsage(_recorded_tokens(session.conversation))
        self.costs: dict[str, int] = {}
        """The tokens of the draft's attachments, by path."""
        self.forecaster = DraftForecaster(session, emit)
        self._seen: _Subject = _NOTHING
        self._prepared: _Subject = _NOTHING

    def consider(self, parent: int, draft: Message) -> None:
        session, model = self._session, self._session.model
        if model is None or model.info is None:
            self._prepared = _NOTHING
            return
        if (sent := self.forecaster.as_sent(model, parent, draft)) is None:
            return
        last, settings = session.conversation.messages.get(parent), session.settings
        before = (
            model,
            last,
            sent.attachments,
            settings.system,
            settings.think,
            session.tools.specs,
        )
        state = _Subject(before, sent)
        paused = state == self._seen != self._prepared
        unread = (last or sent.attachments) and before == self._seen.before != self._prepared.before
        if paused or unread:
            self.cancel()
            self._prepared = state
            self._preparing.start(self._prepare(model, parent, sent))
        self._seen = state

    def cancel(self) -> None:
        self._preparing.cancel()
        self.context, self._prepared = replace(self.context, progress=None, work=None), _NOTHING

    async def _prepare(self, model: ModelHandle, parent: int, draft: Message) -> None:
        prompt = await self._session.prompt(parent, draft)
        request = model.client.request(Prepare, model.spec, prompt, self._session.sampling)
        with request, suppress(TermchatError):  # sending the draft says what is wrong with it
            async for event in request:
                if isinstance(event, PromptAccepted):
                    paths = (attachment.path for attachment in prompt.messages[-1].attachments)
                    self.costs = dict(zip(paths, event.file_tokens, strict=False))
                self.context = self.context.after(event, prompt.messages)
                self._session.observer(Progressed())
        self.context = replace(self.context, progress=None)


def _recorded_tokens(conversation: Conversation) -> int:
    """Return what the latest reply took, which stands until the engine has counted."""
    usages = (message.usage for message in reversed(conversation.branch()) if message.usage)
    return next((usage.prompt_tokens + usage.completion_tokens for usage in usages), 0)
