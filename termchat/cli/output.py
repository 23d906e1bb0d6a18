"""How a command reports: answers on stdout, remarks on stderr, and an exit status."""

import io
import json
import os
import sys
from dataclasses import asdict, replace
from typing import Any, TextIO

import click

from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.message import Message, ToolCallPart
from termchat.core.text import one_line, printable

FAILED, INTERRUPTED = 1, 130
"""The exit statuses, besides 0 for success and Click's 2 for wrong usage."""
_LONGEST_ARGUMENTS = 200


def write(text: str) -> None:
    """Write exact UTF-8 into a pipe or a file, but nothing that a terminal would obey."""
    shown = printable(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write(shown.encode(errors="replace"))
    sys.stdout.buffer.flush()


def say(message: str) -> None:
    click.echo(f"termchat: {printable(message)}", err=True)


def has_failed(answer: Answer) -> bool:
    """Whether an answer has an error, or leaves its job unfinished at the limit of rounds."""
    return answer.error is not None or answer.finish_reason == "rounds"


def call_line(call: ToolCallPart, result: Message) -> str:
    """Describe a finished call, such as `git.git_log {"max_count": 1}: done.`"""
    arguments = one_line(call.arguments, _LONGEST_ARGUMENTS)
    return f"{one_line(call.name)} {arguments}: {result.error or 'done'}."


def as_json(answer: Answer, **first: object) -> str:
    """Write an answer on one line, with the fields in `first` ahead of its own."""
    fields = first | asdict(replace(answer, error=None, probs=()))
    error = answer.error
    fields["error"] = {"kind": error.kind, "message": error.message} if error else None
    fields["session"] = str(answer.session) if answer.session else None
    fields["probs"] = [
        {"token": each.token, "p": each.p, "top": [{"token": t, "p": p} for t, p in each.top]}
        for each in answer.probs
    ]
    if not answer.probs:
        del fields["probs"]
    if not answer.left_out:
        del fields["left_out"]
    return json.dumps(fields, ensure_ascii=False)


class _Redirected(io.FileIO):
    """Stdout or stderr, where it is a file or a pipe. After a failure, it discards the rest."""

    def __init__(self, descriptor: int, *, essential: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._essential, self._failed = essential, False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self._failed else super().write(data)
        except OSError as error:
            self._failed = True
            if not self._essential:
                return len(data)
            if isinstance(error, BrokenPipeError):  # the reader has had enough: Click ends quietly
                raise
            problem = f"Cannot write the output: {error.strerror}."
            raise TermchatError(
                "disk", f"{problem} Free some space, or send it elsewhere."
            ) from error


def guard_streams() -> None:
    """Make a failed write to stdout an ordinary error, and one to stderr no reason to stop."""
    sys.stdout = _guarded(sys.stdout, essential=True)
    sys.stderr = _guarded(sys.stderr, essential=False)


def _guarded(stream: TextIO | None, *, essential: bool) -> TextIO:
    if stream and stream.isatty():
        return stream
    # A stream that the shell has closed gets a descriptor on which every write fails.
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_RDONLY)
    buffer = io.BufferedWriter(_Redirected(descriptor, essential=essential))
    encoding, errors = (stream.encoding, stream.errors) if stream else (None, None)
    return io.TextIOWrapper(buffer, encoding, errors, line_buffering=True)
