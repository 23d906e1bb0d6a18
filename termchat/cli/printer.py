"""Prints a reply and what happens around it, for `termchat run`."""

import sys

import click

from termchat.cli.document_report import ReadingReport
from termchat.cli.output import as_json, call_line, say, write
from termchat.core.answer import Answer
from termchat.core.text import counted, printable
from termchat.runtime.events import (
    CallEnded,
    CallPrinted,
    Noticed,
    ReplyGrew,
    RuntimeEvent,
    SessionEvent,
)
from termchat.runtime.models.handle import ModelHandle


class Printer:
    """Writes the reply to stdout as it comes, and all else to stderr."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self.reading = quiet, ReadingReport()
        self.model: ModelHandle | None = None
        self._line_open = self._thinking = self._has_thought = False
        self._held: list[str] = []
        """Text that may yet turn out to be thinking, which a pipe could not take back."""

    def __call__(self, event: SessionEvent | RuntimeEvent) -> None:
        self.reading(event)
        if isinstance(event, Noticed):
            say(event.message)
        elif isinstance(event, CallPrinted):
            click.secho(printable(event.text.removesuffix("\n")), err=True, dim=True)
        elif isinstance(event, CallEnded):
            self._release()
            self._has_thought = False
            self._end_thinking()
            say(call_line(event.call, event.result))
        elif isinstance(event, ReplyGrew) and not self._quiet:
            self._print_growth(event)

    def write(self, text: str) -> None:
        write(text)
        self._line_open = not text.endswith("\n")

    def end_line(self) -> None:
        self._release()
        if self._line_open:
            self.write("\n")

    def finish(self, answer: Answer, way_out: str = "") -> None:
        """`way_out` follows what is said of a full context."""
        self._end_thinking()
        if self._quiet:
            self.write(as_json(answer))
        self.end_line()
        if answer.dropped_messages:
            oldest = counted(answer.dropped_messages, "oldest message")
            say(f"The context is full, so the model did not see the {oldest}.{way_out}")
        if answer.finish_reason == "context":
            say(f"The reply stopped because the context is full.{way_out}")
        if answer.error:
            say(answer.error.message)

    def _print_growth(self, event: ReplyGrew) -> None:
        thinking = "".join(token.thinking for token in event.tokens)
        if self._held and not (event.tokens or event.message.text):
            self._held, thinking = [], event.message.thinking
        if thinking:
            click.secho(printable(thinking), err=True, nl=False, dim=True)
            self._thinking = self._has_thought = True
        self._held += (token.text for token in event.tokens if token.text)
        untagged = self.model and self.model.info and self.model.info.untagged_thinking
        if self._has_thought or not untagged or sys.stdout.isatty():
            self._release()

    def _release(self) -> None:
        text, self._held = "".join(self._held), []
        if text:
            self._end_thinking()
            self.write(text)

    def _end_thinking(self) -> None:
        if self._thinking:
            click.echo(err=True)
            self._thinking = False
