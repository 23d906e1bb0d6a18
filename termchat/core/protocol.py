"""The protocol between the runtime and any engine: commands in, events out.

Commands start in the order given and then run side by side. `Cancel` and `Retune` act at once.
Each but those two, `Unload` and `Prepare` ends with one event: its result or `RequestFailed`.

A `Struct` is quicker to define at launch than a dataclass, but `dataclasses.replace` refuses it.
"""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct, field

from termchat.core.errors import TermchatError
from termchat.core.loading import ModelSpec
from termchat.core.message import FinishReason, Timings, ToolCallPart, Usage
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling


class Load(Struct, frozen=True):
    """Load a model. Ends in `ModelLoaded`, or in `ModelUnloaded` if cancelled.

    If the model is later freed for another's sake, `ModelUnloaded` follows under the same id. A
    command that names it then loads it again.
    """

    id: int
    model: ModelSpec


class Unload(Struct, frozen=True):
    """Cancel a model's work, and free it."""

    id: int
    model: ModelSpec


class Generate(Struct, frozen=True):
    """Write a reply.

    Yields `PromptAccepted`, progress and tokens. Ends in `ReplyFinished`, even if cancelled.
    """

    id: int
    model: ModelSpec
    prompt: Prompt
    sampling: Sampling = field(default_factory=Sampling)
    replay: bool = False
    """Whether to answer a deterministic request from the reply cache, if it is there."""
    reuse: bool = True
    """Whether to keep the prefix that is already computed."""


class Prepare(Struct, frozen=True):
    """Prefill a prompt whose last message is being typed. Any other command cancels this."""

    id: int
    model: ModelSpec
    prompt: Prompt
    sampling: Sampling = field(default_factory=Sampling)


class Score(Struct, frozen=True):
    """Find the probability of each token of the last message. Ends in `ReplyScored`."""

    id: int
    model: ModelSpec
    prompt: Prompt
    top: int
    reasoning_effort: str = "auto"
    """The effort that the reply was written with, which some templates put in the prompt."""


class Render(Struct, frozen=True):
    """Show a prompt as the model would get it. Ends in `PromptRendered`."""

    id: int
    model: ModelSpec
    prompt: Prompt
    sampling: Sampling = field(default_factory=Sampling)


class Measure(Struct, frozen=True):
    """Count the tokens of some prompts, and compute nothing. Ends in `PromptsMeasured`."""

    id: int
    model: ModelSpec
    prompts: tuple[Prompt, ...]
    sampling: Sampling = field(default_factory=Sampling)


class Embed(Struct, frozen=True):
    """Give each input a vector, with an embedding model. Yields progress. Ends in `Embedded`.

    It needs no `Load`. Without one, the model is loaded only if it fits beside the others.
    """

    id: int
    model: ModelSpec
    inputs: tuple[str | tuple[int, ...], ...]
    """Each input is a text, or its tokens."""
    truncate: bool = True
    """Whether to cut an input that is longer than the context, rather than refuse it."""
    normalise: bool = True
    dimensions: int = 0
    """How many of each vector's first values to keep; 0 for all."""
    background: bool = False
    """Whether it waits, between any two batches, for as long as the engine has other work."""


class Tokenize(Struct, frozen=True):
    """Split a text into tokens, or look up the bytes of some. Ends in `Tokenized`."""

    id: int
    model: ModelSpec
    content: str | tuple[int, ...]
    special: bool = True
    """Whether the spelling of a control token means that token."""
    marked: bool = False
    """Whether to add what the model wants around a text, such as its start token."""


class Cancel(Struct, frozen=True):
    id: int


class Retune(Struct, frozen=True):
    """Change the sampling of the `Generate` with this id, from its next token."""

    id: int
    sampling: Sampling


Command = (
    Load
    | Unload
    | Generate
    | Prepare
    | Score
    | Render
    | Measure
    | Embed
    | Tokenize
    | Cancel
    | Retune
)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    context: int
    """The context's size in tokens; 0 where a remote does not say."""
    vision: bool
    device: str
    """`CPU`, `GPU` or `remote`."""
    unsupported: frozenset[str] = frozenset()
    """Sampling parameters, and `think`, that this engine cannot honour."""
    parallel: int = 1
    """How many replies it writes at once. Others wait their turn."""
    dimensions: int = 0
    """The length of an embedding model's vectors; 0 for a chat model."""
    untagged_thinking: bool = False
    """Whether text that came as the answer is apt to turn out to be thinking."""


@dataclass(frozen=True, slots=True)
class TokenProbability:
    """A token under the model's own distribution, before any sampler."""

    token: str
    p: float
    top: tuple[tuple[str, float], ...]


class LoadProgressed(Struct, frozen=True):
    id: int
    fraction: float


class ModelLoaded(Struct, frozen=True):
    id: int
    info: ModelInfo


class ModelUnloaded(Struct, frozen=True):
    id: int


class NoticeRaised(Struct, frozen=True):
    """Something the user should know, which stops nothing."""

    id: int
    message: str


class PromptAccepted(Struct, frozen=True):
    """The prompt is valid and fits. For `Prepare`, this measures the draft."""

    id: int
    prompt_tokens: int = 0
    dropped_messages: int = 0
    """How many of the oldest messages the model does not see."""
    file_tokens: tuple[int, ...] = ()
    """For `Prepare`, the cost of each file of the last message."""


class PromptProgressed(Struct, frozen=True):
    id: int
    stage: Literal["text", "image"]
    fraction: float


@dataclass(frozen=True, slots=True)
class TokenGenerated:
    """A token's text, in whole characters. It is empty while a possible marker is held back."""

    id: int
    text: str
    thinking: str = ""
    probability: TokenProbability | None = None


class ThinkingEnded(Struct, frozen=True):
    """The text so far has turned out to be thinking, and the answer starts afresh."""

    id: int
    thinking: str


class ToolCalled(Struct, frozen=True):
    """The reply has made one complete call. A reply that ends with its calls ends in `stop`."""

    id: int
    call: ToolCallPart


class ReplyFinished(Struct, frozen=True):
    id: int
    reason: FinishReason
    usage: Usage = field(default_factory=Usage)
    timings: Timings = field(default_factory=Timings)
    seed: int | None = None
    replayed: bool = False
    stop_sequence: str = ""
    """The stop sequence that ended the reply, if one did and the engine knows which."""


class ReplyScored(Struct, frozen=True):
    """The probability of each token of the reply, or of none if cancelled."""

    id: int
    tokens: tuple[TokenProbability, ...]


class PromptRendered(Struct, frozen=True):
    id: int
    text: str


class PromptSize(Struct, frozen=True):
    tokens: int
    """The count exceeds the context if the prompt would be refused. A remote's is a guess."""
    dropped_messages: int


class PromptsMeasured(Struct, frozen=True):
    """The size of each prompt, or of none if cancelled."""

    id: int
    sizes: tuple[PromptSize, ...]


class Embedded(Struct, frozen=True):
    id: int
    vectors: "tuple[array[float], ...]"
    tokens: int = 0
    """How many tokens the inputs came to."""


class Tokenized(Struct, frozen=True):
    id: int
    tokens: tuple[int, ...]
    pieces: tuple[bytes, ...]

    @property
    def text(self) -> str:
        return b"".join(self.pieces).decode(errors="replace")


class RequestFailed(Struct, frozen=True):
    id: int
    error: TermchatError


Event = (
    LoadProgressed
    | ModelLoaded
    | ModelUnloaded
    | NoticeRaised
    | PromptAccepted
    | PromptProgressed
    | TokenGenerated
    | ThinkingEnded
    | ToolCalled
    | ReplyFinished
    | ReplyScored
    | PromptRendered
    | PromptsMeasured
    | Embedded
    | Tokenized
    | RequestFailed
)
Listener = Callable[[Event], None]
"""A listener is called on the engine's thread, so it must not block."""


class Engine(Protocol):
    def submit(self, command: Command) -> None:
        """Queue a command. Never blocks; safe from any thread."""

    def close(self) -> None:
        """Cancel what is running and release everything, within two seconds."""
