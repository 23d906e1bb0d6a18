"""What a request asks for, whichever protocol it came in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from termchat.core.message import Message
from termchat.core.parameters import Overrides, Value
from termchat.core.prompt import Prompt
from termchat.core.text import one_line
from termchat.server.errors import RefusalError, unsupported
from termchat.server.fields import Fields


@dataclass(frozen=True)
class GenerationRequest:
    model: str
    prompt: Prompt | None
    """None only loads the model."""
    sampling: Overrides
    stream: bool
    alternatives: int | None
    """How many to report beside each token; None for no probabilities at all."""
    cached: bool = True


def read_messages(
    messages: Iterable[Fields], read: Callable[[Fields], Message], think: bool | None
) -> Prompt:
    """`read` gives a message's content. System messages are gathered at the start."""
    system, turns = [], []
    for message in messages:
        message.refuse("tool_calls", "function_call")
        said = read(message)
        match role := message.text("role"):
            case "system" | "developer":
                if said.attachments:
                    raise unsupported("an image in a system message")
                system.append(said.text)
            case "user":
                turns.append(Message.of("user", said.text, said.attachments))
            case "assistant":
                turns.append(Message.of("assistant", said.text, said.attachments, said.thinking))
            case "tool" | "function":
                raise unsupported(f"a message with the role {role}")
            case _:
                problem = f"must be system, user or assistant, not {one_line(role, 40)!r}."
                raise RefusalError(400, f"{message.where}role {problem}")
    if not any(turn.role == "user" for turn in turns):
        raise RefusalError(400, "messages must hold at least one message from the user.")
    return Prompt(tuple(turns), "\n\n".join(filter(None, system)), think)


def read_alternatives(body: Fields, sampling: dict[str, Value]) -> int | None:
    """Also sets `n_probs` in `sampling`, so that the engine measures them."""
    count = int(str(sampling.get("n_probs", 0)))
    if body.raw.get("top_logprobs") is not None:
        count = int(str(body.parameter("top_logprobs", "n_probs")))
    wanted = bool(count or body.flag("logprobs"))
    sampling["n_probs"] = max(count, 1) if wanted else 0
    return count if wanted else None
