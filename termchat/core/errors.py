"""The errors that termchat expects, each with a message fit to show."""

import logging
from typing import Any, Literal

ErrorKind = Literal[
    "attachment",
    "config",
    "context",
    "disk",
    "download",
    "engine",
    "model",
    "remote",
    "session",
    "setting",
    "template",
]


class TermchatError(Exception):
    """An expected failure. The message says what happened, to what, and what to do."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy it by its attributes, since each subclass takes other arguments."""
        return _rebuilt, (type(self), self.args), vars(self)


class ContextOverflowError(TermchatError):
    """The prompt does not fit, even without the messages that may be left out."""

    def __init__(self, needed: int, available: int) -> None:
        self.problem = f"The message needs {needed:,} tokens, but the context holds {available:,}."
        super().__init__("context", f"{self.problem} Shorten it.")
        self.needed, self.available = needed, available


class TextOnlyError(TermchatError):
    """An image was given to a model that cannot see."""

    def __init__(self, model: str, image: str) -> None:
        self.reason = f"{model} reads text only, so it cannot see {image}."
        way_out = "Choose a vision model with -m, or name a projector with --mmproj."
        super().__init__("attachment", f"{self.reason} {way_out}")


class NoMemoryError(TermchatError):
    """A model did not load for lack of memory, so it may load with less of it on the GPU."""


class DeviceError(TermchatError):
    """The GPU has failed in a way that only a new context recovers from."""


class UnavailableError(TermchatError):
    """Nothing is wrong with the request, which may be sent again later."""


class StoppedError(Exception):
    """Unwinds long work whose caller asked it to stop."""


def as_termchat_error(error: BaseException) -> TermchatError:
    """Make any exception fit to show. An unexpected one is logged, with its traceback."""
    if isinstance(error, TermchatError):
        return error
    # Only `os.getcwd`, which any relative path may call, fails like this without naming a file.
    if isinstance(error, FileNotFoundError) and error.errno and not error.filename:
        advice = "Give a whole path, such as ~/notes.md, or start termchat in another folder."
        return TermchatError("disk", f"The working folder has been removed. {advice}")
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return TermchatError("engine", f"Unexpected failure ({error!r}). The log file has the details.")


def _rebuilt(kind: type[TermchatError], args: tuple[object, ...]) -> TermchatError:
    return kind.__new__(kind, *args)
