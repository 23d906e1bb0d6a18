"""Gives each error its HTTP status."""

from termchat.chat.lending import UnavailableError
from termchat.core.errors import ErrorKind, TermchatError

_BY_KIND: dict[ErrorKind, tuple[int, str]] = {
    "attachment": (400, "invalid_image"),
    "context": (400, "context_length_exceeded"),
    "setting": (400, "invalid_value"),
    "template": (400, "template_failed"),
    "download": (502, "download_failed"),
    "model": (500, "model_failed"),
}


class RefusalError(TermchatError):
    def __init__(self, status: int, message: str, code: str = "invalid_value") -> None:
        super().__init__("setting", message)
        self.status, self.code = status, code


def refusal_for(error: TermchatError) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, UnavailableError):
        return RefusalError(503, error.message, "unavailable")
    status, code = _BY_KIND.get(error.kind, (500, "internal_error"))
    return RefusalError(status, error.message, code)


def unsupported(feature: str) -> RefusalError:
    return RefusalError(400, f"termchat does not support {feature}. Leave it out.", "unsupported")
