"""Makes a prompt of a request's messages, whichever protocol they came in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import Struct

from termchat.core.message import Attachment, Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.text import one_line, valid_unicode
from termchat.server.errors import RefusalError, unsupported
from termchat.server.fields import decode_image

_SYSTEM_ROLES = ("system", "developer")


class ClientMessage(NamedTuple):
    """A message as a client sent it. `where` is its place in the body, such as `messages[2]`."""

    where: str
    role: str | None
    text: str | None = None
    images: Sequence[Attachment] = ()
    thinking: str | None = None
    calls: Sequence[ToolCallPart] = ()
    call_id: str | None = None
    """The call that a `tool` message answers. Ollama's clients give `tool_name`, or neither."""
    tool_name: str | None = None


class _ImageUrl(Struct):
    url: str


class ContentPart(Struct):
    """An item of a message's content, where that is a list."""

    type: str | None = None
    text: str | None = None
    image_url: _ImageUrl | str | None = None

    def read(self, where: str) -> str | Attachment:
        if self.type in ("text", "input_text", "output_text"):
            return self.text or ""
        if self.type in ("image_url", "input_image"):
            url = self.image_url.url if isinstance(self.image_url, _ImageUrl) else self.image_url
            return decode_image(url or "", f"{where}.image_url")
        raise unsupported(f"content of the type {one_line(self.type or '', 40)!r}")


def read_content(
    content: str | Sequence[ContentPart] | None, where: str
) -> tuple[str, list[Attachment]]:
    """Return a message's text and its images, each of which has a tag at its place in the text."""
    if content is None or isinstance(content, str):
        return content or "", []
    text, after_text = "", False
    images: list[Attachment] = []
    for index, part in enumerate(content):
        piece = part.read(f"{where}[{index}]")
        if not isinstance(piece, str):
            text, after_text = text + f"[img-{len(images)}]", False
            images.append(piece)
        elif piece:
            text, after_text = text + "\n" * after_text + piece, True
    return text, images


def assemble_prompt(
    messages: Iterable[ClientMessage], think: bool | None, *, gather_system: bool = True
) -> Prompt:
    """Make a prompt, with the system messages gathered at its start.

    Without `gather_system`, a later one stays in its place as the user's, and so keeps the prefix.
    """
    rules, matcher = [], _CallMatcher()
    turns: list[Message] = []
    for message in messages:
        text, role = valid_unicode(message.text or ""), message.role or ""
        if role in _SYSTEM_ROLES and (gather_system or not turns):
            if message.images:
                raise unsupported("an image in a system message")
            rules.append(text)
        elif role in ("user", *_SYSTEM_ROLES):
            turns.append(Message.of("user", text, message.images))
            matcher.unanswered.clear()
        elif role == "assistant":
            thinking, calls = valid_unicode(message.thinking or ""), matcher.expect(message.calls)
            turns.append(Message.of("assistant", text, message.images, thinking, tool_calls=calls))
        elif role == "tool":
            turns += matcher.result_messages(message)
        else:
            problem = f"must be system, user, assistant or tool, not {one_line(role, 40)!r}."
            raise RefusalError(400, f"{message.where}.role {problem}")
    system = "\n\n".join(filter(None, rules))
    if not any(turn.role == "user" for turn in turns):
        if not system:
            raise RefusalError(400, "The request must hold at least one message from the user.")
        turns, system = [Message.of("user", system), *turns], ""  # templates want a question
    if turns[-1].tool_calls:
        raise RefusalError(400, "The last message calls tools. Add a tool message for each call.")
    return Prompt(tuple(turns), system, think)


@dataclass
class _CallMatcher:
    """Matches results to calls: by id, or in Ollama's protocol by name or order."""

    unanswered: list[ToolCallPart] = field(default_factory=list)
    _count: int = 0

    def expect(self, calls: Iterable[ToolCallPart]) -> list[ToolCallPart]:
        """Await results for these calls alone. Return them, each with an id."""
        self.unanswered = [self._with_id(call) for call in calls]
        return list(self.unanswered)

    def result_messages(self, result: ClientMessage) -> list[Message]:
        """Make a `tool` message, after a made-up call if Ollama's client has left that out."""
        id_, name, text = (
            valid_unicode(each or "") for each in (result.call_id, result.tool_name, result.text)
        )
        made_up = []
        matching = [call for call in self.unanswered if call.id == id_]
        if not matching:
            matching = sorted(self.unanswered, key=lambda call: call.name != name)
        if matching:
            self.unanswered.remove(call := matching[0])
        elif id_:
            problem = "names no call of the assistant's message before it."
            raise RefusalError(400, f"{result.where} {problem} Send that message too.")
        else:
            call = self._with_id(ToolCallPart("", name or "tool"))
            made_up = [Message.of("assistant", tool_calls=[call])]
        return [*made_up, Message.of_result(ToolResultPart(call.id, text), result.images)]

    def _with_id(self, call: ToolCallPart) -> ToolCallPart:
        self._count += 1
        return replace(call, id=call.id or f"call_{self._count}")
