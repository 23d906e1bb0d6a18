"""Lines up a reply's text with the probabilities of its tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.protocol import TokenProbability
from termchat.runtime.client import EngineClient
from termchat.runtime.events import Failed
from termchat.runtime.session import ALTERNATIVES, Session
from termchat.ui.state.updates import Emit

_TELLING_WITHIN = 40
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
        """The tokens up to `index`, with that one replaced by one of its alternatives."""
        text, p = self.tokens[index].top[choice]
        chosen = replace(self.tokens[index], token=text if index else text.lstrip() or text, p=p)
        return [*self.tokens[:index], chosen]


class ProbabilityCache:
    """Holds the token probabilities of the latest replies, and has older ones computed again."""

    def __init__(self, session: Session, client: EngineClient, emit: Emit) -> None:
        self._session, self._client, self._emit = session, client, emit
        self._known: dict[int, Sequence[TokenProbability]] = {}
        self.scoring: Message | None = None
        self.progress: p.PromptProgressed | None = None
        self._request = 0

    @property
    def latest(self) -> Sequence[TokenProbability]:
        """Of the last reply that has any."""
        return next(filter(None, reversed(self._known.values())), ())

    def of(self, message_id: int) -> Sequence[TokenProbability]:
        return self._known.get(message_id, ())

    def keep(self, message_id: int, tokens: Sequence[TokenProbability]) -> None:
        others = [item for item in self._known.items() if item[0] != message_id]
        self._known = dict([*others, (message_id, tokens)][-_REMEMBERED_REPLIES:])

    def inspection(self, message: Message) -> Inspection | None:
        tokens = aligned(message.text, self.of(message.id))
        return Inspection(message.id, message.model, tokens) if tokens else None

    def score(self, message: Message, show: Callable[[Inspection], None]) -> None:
        """Compute a reply's probabilities, under the settings that it had."""
        model = self._session.model
        assert model
        system, think, sampling = self._session.settings.behind(message)
        prompt = replace(self._session.prompt(message.id), system=system, think=think)
        effort = sampling.reasoning_effort

        def on_event(event: p.Event) -> None:
            self.progress = event if isinstance(event, p.PromptProgressed) else None
            if isinstance(event, p.RequestFailed):
                self.abandon()
                self._emit(Failed(event.error))
            elif isinstance(event, p.ReplyScored):
                self.abandon()
                if tokens := aligned(message.text, event.tokens) or event.tokens:
                    show(Inspection(message.id, model.name, tokens))

        def loaded(error: TermchatError | None) -> None:
            if self.scoring is message and error:
                on_event(p.RequestFailed(0, error))
            elif self.scoring is message:
                self._client.abandon(self._request)
                self._request = self._client.request(
                    lambda id_: p.Score(id_, model.spec, prompt, ALTERNATIVES, effort), on_event
                )

        self.scoring = message
        model.load(loaded)

    def abandon(self) -> None:
        self._client.abandon(self._request)
        self.scoring = self.progress = None


def aligned(text: str, tokens: Sequence[TokenProbability]) -> tuple[TokenProbability, ...]:
    """The tokens that spell `text`, without the thinking before or a stop sequence after.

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


def telling_moment(tokens: Sequence[TokenProbability]) -> tuple[str, TokenProbability] | None:
    """An early point at which the model was torn, with the text before it."""
    early = [index for index, token in enumerate(tokens[:_TELLING_WITHIN]) if token.top]
    if not early:
        return None
    # Neither certain nor clueless: there the samplers have the most to show.
    index = min(early, key=lambda i: abs(tokens[i].top[0][1] - 0.35))
    return "".join(token.token for token in tokens[:index]), tokens[index]
