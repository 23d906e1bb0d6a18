"""Lines up a reply's text with the probabilities of its tokens."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from termchat.core import protocol as p
from termchat.core.message import Message
from termchat.core.protocol import TokenProbability
from termchat.runtime.events import Progressed
from termchat.runtime.session.session import ALTERNATIVES, Session
from termchat.runtime.tasks import TaskSlot

_EARLY_TOKENS = 40
_REMEMBERED_REPLIES = 20


@dataclass(frozen=True)
class Inspection:
    """A reply as the token inspector shows it."""

    message_id: int
    model: str
    """The model whose probabilities these are."""
    tokens: tuple[TokenProbability, ...]
    """Their texts add up to the reply's."""

    def fork(self, index: int, choice: int) -> list[TokenProbability]:
        """Return the tokens up to `index`, with that one replaced by one of its alternatives."""
        text, p = self.tokens[index].top[choice]
        chosen = replace(self.tokens[index], token=text if index else text.lstrip() or text, p=p)
        return [*self.tokens[:index], chosen]


class ProbabilityCache:
    """Holds the token probabilities of the latest replies, and has older ones computed again."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[int, Sequence[TokenProbability]] = {}
        self.scoring = TaskSlot(session.runtime.tasks)
        self.progress: p.PromptProgressed | None = None

    @property
    def latest(self) -> Sequence[TokenProbability]:
        """The probabilities of the last reply that has any."""
        return next(filter(None, reversed(self._known.values())), ())

    def of(self, message_id: int) -> Sequence[TokenProbability]:
        return self._known.get(message_id, ())

    def keep(self, message_id: int, tokens: Sequence[TokenProbability]) -> None:
        others = [item for item in self._known.items() if item[0] != message_id]
        self._known = dict([*others, (message_id, tokens)][-_REMEMBERED_REPLIES:])

    def inspection(self, message: Message) -> Inspection | None:
        tokens = aligned(message.text, self.of(message.id))
        return Inspection(message.id, message.model, tokens) if tokens else None

    async def score(self, message: Message) -> Inspection | None:
        """Compute a reply's probabilities. None if that is cancelled, or fails and says why."""
        await asyncio.wait([task := self.scoring.start(self._score(message))])
        self.progress = None
        gone = message.id not in self._session.conversation.messages
        return None if gone or task.cancelled() or task.exception() else task.result()

    def cancel(self) -> None:
        self.scoring.cancel()

    async def _score(self, message: Message) -> Inspection | None:
        session, model = self._session, self._session.model
        assert model
        system, think, sampling = session.settings.recorded_in(message)
        prompt = replace(await session.prompt(message.id), system=system, think=think)
        await model.load()
        details = (model.spec, prompt, ALTERNATIVES, sampling.reasoning_effort)
        with model.client.request(p.Score, *details) as request:
            while not isinstance(event := await anext(request), p.ReplyScored):
                self.progress = event if isinstance(event, p.PromptProgressed) else None
                session.observer(Progressed())
        tokens = aligned(message.text, event.tokens) or event.tokens
        return Inspection(message.id, model.name, tokens) if tokens else None


def aligned(text: str, tokens: Sequence[TokenProbability]) -> tuple[TokenProbability, ...]:
    """Keep the tokens that spell `text`, without the thinking before or a stop sequence after.

    Empty if they do not spell it, as after an edit of the session file.
    """
    start = "".join(token.token for token in tokens).rfind(text)
    if start < 0 or not text:
        return ()
    kept, at = [], 0
    for token in tokens:
        piece = token.token[max(0, start - at) : max(0, start + len(text) - at)]
        at += len(token.token)
        if piece:
            kept.append(token if piece == token.token else replace(token, token=piece))
    return tuple(kept)


def uncertain_moment(tokens: Sequence[TokenProbability]) -> tuple[str, TokenProbability] | None:
    """Find an early point at which the model was torn, with the text before it."""
    early = [index for index, token in enumerate(tokens[:_EARLY_TOKENS]) if token.top]
    if not early:
        return None
    # Neither certain nor clueless: there the samplers have the most to show.
    index = min(early, key=lambda i: abs(tokens[i].top[0][1] - 0.35))
    return "".join(token.token for token in tokens[:index]), tokens[index]
