"""Says what can be done about a full context, naming only what would work."""

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.loading import LocalModel
from termchat.core.prompt import Prompt
from termchat.runtime.models.handle import ModelHandle

_WORTH_SHORTENING = 8
"""Shortening a text is suggested if it takes at least 1/8 of the context."""


def explained(
    error: TermchatError, model: ModelHandle, prompt: Prompt, *, in_app: bool = False
) -> TermchatError:
    """Add the ways out to an overflow's message. Any other error stays as it is."""
    if error.kind != "context" or not prompt.messages:
        return error
    ways = _ways_to_shrink(prompt, model.info.context if model.info else 0, in_app)
    if not isinstance(error, ContextOverflowError):  # a server's own words, or a part's
        known = ways[0].startswith("shorten")
        return error if known else TermchatError("context", f"{error.message} {_sentence(ways)}")
    if not in_app and (size := model.larger_context(error.needed)):
        ways.append(f"enlarge the context: --ctx {size} would do")
    return TermchatError("context", f"{error.problem} {_sentence(ways)}")


def enlarging_hint(model: ModelHandle) -> str:
    """Give a sentence that names a larger `--ctx`, or nothing if none can be had."""
    size = model.larger_context(0)
    return f" --ctx {size} enlarges it." if size else ""


def why_no_larger_context(model: ModelHandle | None) -> str:
    if model is None:
        return "There is no model yet. Choose one first."
    if not isinstance(model.spec, LocalModel):
        return "A remote's context is set on its server."
    if model.info is None:
        return f"{model.name} is not loaded yet. Send a message, or wait for it to load."
    entry, size = model.resolved.entry, model.info.context
    if entry and 0 < entry.header.context <= size:
        return f"{model.name} was trained for {entry.header.context:,} tokens, which is its limit."
    return f"There is not enough free memory for a context of more than {size:,} tokens."


def _ways_to_shrink(prompt: Prompt, context: int, in_app: bool) -> list[str]:
    asked = max((n for n, m in enumerate(prompt.messages) if m.role == "user"), default=0)
    question, ways = prompt.messages[asked], []
    long = context * 4 // _WORTH_SHORTENING
    if any(document.read == "whole" for document in question.documents):
        how = "/read passages" if in_app else "--read passages"
        ways.append(f"have the documents searched instead ({how})")
    if question.images:
        ways.append("attach fewer images")
    if any(message.pinned for message in prompt.messages[:asked]):
        ways.append("unpin a message")
    if prompt.system and len(prompt.system.encode(errors="replace")) > long:
        ways.append("shorten the system prompt or the summary")
    if asked < len(prompt.messages) - 1:
        ways.append("ask for the rest in a new message")
    elif not ways or len(question.text.encode(errors="replace")) > long:
        ways.insert(0, "shorten it")
    return ways


def _sentence(ways: list[str]) -> str:
    text = ", or ".join(ways)
    return f"{text[0].upper()}{text[1:]}."
