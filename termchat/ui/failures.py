"""Shows an expected error without taking the app down."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.widget import Widget

from termchat.core.errors import TermchatError


@contextmanager
def reporting(widget: Widget) -> Iterator[None]:
    try:
        yield
    except TermchatError as error:
        widget.app.notify(error.message, severity="error")
