"""Writes what `run` has to say: answers to stdout, and remarks to stderr."""

import json
import sys
from dataclasses import asdict, replace

import click

from termchat.core.answer import Answer
from termchat.core.message import Message, ToolCallPart
from termchat.core.text import one_line, printable

_LONGEST_ARGUMENTS = 200


def write(text: str) -> None:
    """Exact into a pipe, harmless on a terminal."""
    shown = printable(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write(shown.encode(errors="replace"))
    sys.stdout.buffer.flush()


def say(message: str) -> None:
    click.echo(f"termchat: {printable(message)}", err=True)


def call_line(call: ToolCallPart, result: Message) -> str:
    """Such as `git.git_log {"max_count": 1}: done.`"""
    arguments = one_line(call.arguments, _LONGEST_ARGUMENTS)
    return f"{one_line(call.name)} {arguments}: {result.error or 'done'}."


def as_json(answer: Answer, **first: object) -> str:
    """One line, with the fields in `first` ahead of the answer's."""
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
