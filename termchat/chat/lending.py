"""Lends one engine to many callers, who take turns."""

from collections import deque
from dataclasses import dataclass, field, replace

from termchat.chat.link import Link
from termchat.chat.shelf import Choice
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel, ModelSpec
from termchat.core.parameters import Overrides, layered
from termchat.core.prompt import Prompt
from termchat.core.protocol import (
    Event,
    Generate,
    Listener,
    Load,
    ModelInfo,
    ModelLoaded,
    ModelUnloaded,
    NoticeRaised,
    ReplyFinished,
    RequestFailed,
)
from termchat.core.sampling import Sampling

QUEUE_LENGTH = 32


class UnavailableError(TermchatError):
    """Nothing is wrong with the request, which may be sent again later."""


@dataclass(frozen=True)
class Order:
    choice: Choice
    prompt: Prompt | None = None
    """None only loads the model."""
    sampling: Overrides = field(default_factory=dict)
    cached: bool = True
    """Whether the computed prefix and remembered replies may be used."""


@dataclass(eq=False)
class Loan:
    order: Order
    listener: Listener | None
    """None once the caller has gone or has had its last event."""
    request: int = 0
    """The id of its `Generate`, once that is submitted."""

    def tell(self, event: Event, *, last: bool = False) -> None:
        listener = self.listener
        if last:
            self.listener = None
        if listener:
            listener(event)


class Lender:
    """Lives on the thread that pumps `link`."""

    def __init__(self, link: Link, capacity: int = QUEUE_LENGTH) -> None:
        self._link, self._capacity = link, capacity
        self._waiting: deque[Loan] = deque()
        self._current: Loan | None = None
        self._spec: ModelSpec | None = None
        self._closed = False
        self.info: ModelInfo | None = None
        """Set while a model is loaded."""

    @property
    def loading(self) -> bool:
        return self._current is not None and self.info is None

    def lend(self, order: Order, listener: Listener) -> Loan:
        """Queue an order. Its events end in `ReplyFinished` or `RequestFailed`."""
        if self._closed:
            raise _shutting_down()
        if self._current and len(self._waiting) >= self._capacity:
            problem = f"The queue is full, with {self._capacity} waiting."
            raise UnavailableError("engine", f"{problem} Try again shortly.")
        loan = Loan(order, listener)
        self._waiting.append(loan)
        if self._current is None:
            self._advance()
        return loan

    def cancel(self, loan: Loan) -> None:
        """A load carries on, or a caller that gives up early could never get a large model."""
        loan.listener = None
        if loan in self._waiting:
            self._waiting.remove(loan)
        elif loan is self._current and loan.request:
            self._link.cancel(loan.request)

    def close(self) -> None:
        self._closed = True
        for loan in filter(None, (self._current, *self._waiting)):
            self._fail(loan, _shutting_down())
        self._link.engine.close()

    def _advance(self) -> None:
        self._current = None
        while self._waiting and self._current is None:
            loan = self._waiting.popleft()
            if self.info and loan.order.choice.spec == self._spec:
                self._generate(loan, self.info)
            else:
                self._load(loan)

    def _load(self, loan: Loan) -> None:
        spec = loan.order.choice.spec

        def on_event(event: Event) -> None:
            match event:
                case NoticeRaised():
                    loan.tell(event)
                    return
                case ModelLoaded(info=info):
                    self.info = info
                    if loan.listener:
                        self._waiting.appendleft(loan)
                case RequestFailed(error=error):
                    self._fail(loan, _without_paths(error, spec))
                case ModelUnloaded():
                    self._fail(loan, _shutting_down())
                case _:
                    return
            self._link.forget(event.id)
            self._advance()

        self._current, self._spec, self.info = loan, spec, None
        self._link.request(lambda id_: Load(id_, spec), on_event)

    def _generate(self, loan: Loan, info: ModelInfo) -> None:
        order, prompt = loan.order, loan.order.prompt
        if prompt is None:
            loan.tell(ReplyFinished(0, "stop"), last=True)
            return
        # The app shows what a model does not see. A caller cannot be shown, so it is refused.
        if not info.vision and any(turn.attachments for turn in prompt.messages):
            problem = "This model reads text only. Name a vision model, or leave out the images."
            self._fail(loan, TermchatError("attachment", problem))
            return

        def on_event(event: Event) -> None:
            last = isinstance(event, ReplyFinished | RequestFailed)
            loan.tell(event, last=last)
            if last:
                self._link.forget(event.id)
                self._advance()

        whole = replace(prompt, whole=True)
        layers = (order.choice.recommended, order.choice.configured, order.sampling)
        sampling = Sampling(**layered(*layers))
        self._current = loan
        loan.request = self._link.request(
            lambda id_: Generate(id_, whole, sampling, replay=order.cached, reuse=order.cached),
            on_event,
        )

    def _fail(self, loan: Loan, error: TermchatError) -> None:
        loan.tell(RequestFailed(loan.request, error), last=True)
        self.cancel(loan)


def _shutting_down() -> UnavailableError:
    return UnavailableError("engine", "The server is shutting down.")


def _without_paths(error: TermchatError, spec: ModelSpec) -> TermchatError:
    message = error.message
    for path in filter(None, (spec.path, spec.mmproj) if isinstance(spec, LocalModel) else ()):
        message = message.replace(str(path), path.name)
    return TermchatError(error.kind, message)
