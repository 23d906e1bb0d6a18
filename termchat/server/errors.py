"""Gives each error its HTTP status."""

from termchat.core.errors import (
    ContextOverflowError,
    ErrorKind,
    TermchatError,
    TextOnlyError,
    UnavailableError,
)
from termchat.core.loading import LocalModel, ModelSpec

_BY_KIND: dict[ErrorKind, tuple[int, str]] = {
    "attachment": (400, "invalid_image"),
    "context": (400, "context_length_exceeded"),
    "setting": (400, "invalid_value"),
    "template": (400, "template_failed"),
    "download": (502, "download_failed"),
    "model": (500, "model_failed"),
}


class RefusalError(TermchatError):
    """An error with its HTTP status, and its code in OpenAI's protocol."""

    def __init__(self, status: int, message: str, code: str = "invalid_value") -> None:
        super().__init__("setting", message)
        self.status, self.code = status, code


def refusal_for(error: TermchatError) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, UnavailableError):
        return RefusalError(503, error.message, "unavailable")
    if isinstance(error, TextOnlyError):
        way_out = "Name a vision model, or leave out the images."
        return RefusalError(400, f"{error.reason} {way_out}", "invalid_image")
    if isinstance(error, ContextOverflowError):
        # Clients search for these phrases. LiteLLM would take the 429 of "8,429" for a status.
        problem = (
            f"The prompt is too long: {error.needed} tokens > {error.available} maximum. "
            f"This model's maximum context length is {error.available} tokens."
        )
        error = TermchatError("context", f"{problem} Shorten it, or serve with a larger --ctx.")
    status, code = _BY_KIND.get(error.kind, (500, "internal_error"))
    return RefusalError(status, error.message, code)


def without_paths(error: TermchatError, spec: ModelSpec) -> TermchatError:
    """Keep only the names of the model's files in a message, since a client is to see no path."""
    message = error.message
    for path in filter(None, (spec.path, spec.mmproj) if isinstance(spec, LocalModel) else ()):
        message = message.replace(str(path), path.name)
    return error if message == error.message else TermchatError(error.kind, message)


def unsupported(feature: str) -> RefusalError:
    return RefusalError(400, f"termchat does not support {feature}. Leave it out.", "unsupported")
