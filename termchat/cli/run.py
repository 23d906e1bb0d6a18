"""`termchat run`: one question, one answer."""

import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import click

from termchat.cli.document_report import ReadingReport
from termchat.cli.flags import (
    SectionedCommand,
    batch_flag,
    chat_flags,
    flags_from,
    session_from,
)
from termchat.cli.output import FAILED, INTERRUPTED, as_json, call_line, say, write
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadChoice
from termchat.core.text import counted, printable
from termchat.runtime import questions
from termchat.runtime.attachments import left_out_note
from termchat.runtime.events import (
    CallEnded,
    ModelEvent,
    Noticed,
    ReplyGrew,
    SessionEvent,
    TurnEvent,
)
from termchat.runtime.overflow import enlarging_hint
from termchat.runtime.recorder import TurnRequest
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Workspace

_STDIN = "standard input"


@click.command(cls=SectionedCommand)
@click.argument("prompt", default="")
@click.option("--save", is_flag=True, help="Keep the conversation.")
@click.option("--json", "quiet", is_flag=True, help="Print one JSON object.")
@click.option("--show-prompt", is_flag=True, help="Print what the model would read, and stop.")
@batch_flag
@chat_flags
def run(prompt: str, save: bool, quiet: bool, show_prompt: bool, **params: Any) -> int:
    """Answer one question, for scripts and pipes.

    The reply goes to stdout, and everything else to stderr. Piped input is added after PROMPT;
    if it is too long for that, it is read like an attached document.

    \b
    termchat run "What is the capital of France?"
    termchat run -a sign.jpg "What does it say?" --json
    termchat run -c "And in German?"
    termchat run --batch questions.jsonl > answers.jsonl
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if batch := params["batch_file"]:
        if show_prompt or params["latest"] or params["resume"]:
            raise click.UsageError("--batch FILE takes no -c, -r or --show-prompt.")
        from termchat.cli.batch import run_batch

        return run_batch(Workspace(flags_from(params)), batch, prompt, params["attach"], save=save)
    printer = _Printer(quiet=quiet)
    try:
        workspace = Workspace(flags_from(params))
        path = session_from(params, workspace)
        piped, read = _piped(), workspace.flags.read
        if not (prompt.strip() or piped or params["attach"]):
            raise click.UsageError("Give a prompt, pipe some text in, or attach a file.")
        session = Session(workspace, Overlay.of(workspace.flags), path, keep=save)
        with closing(Runtime(workspace)) as runtime:
            runtime.observer = session.observer = printer
            model = questions.required_model(runtime, session.conversation.model)
            session.use(model)
            model.load()
            text, rest = _with_piped(session, prompt, piped, read)
            files = [*params["attach"], *rest]
            with printer.reading as report:
                question = questions.compose(
                    session, text, files, read, keep=not show_prompt, on_progress=report.attaching
                )
            if note := left_out_note(question.attachments, session.saver):
                say(note)
            if show_prompt:
                with printer.reading:
                    rendered = questions.render(session, question, printer)
                printer.write(rendered)
                return 0
            with printer.reading:
                answer = _ask(runtime, session, question, printer)
            cut = answer.dropped_messages or answer.finish_reason == "context"
            printer.finish(answer, enlarging_hint(model) if cut else "")
    except TermchatError as error:
        answer = Answer(error=error)
        printer.finish(answer)
    return FAILED if answer.error else INTERRUPTED if answer.finish_reason == "cancelled" else 0


def _ask(runtime: Runtime, session: Session, question: Message, printer: "_Printer") -> Answer:
    """Ctrl+C ends the reply as `cancelled`."""
    for file in question.attachments:
        if isinstance(file, DocumentPart) and file.encoding:
            say(f"{file.name} is not Unicode, and was read as {file.encoding}.")
    turn = session.start(TurnRequest(session.conversation.head, question), printer)
    runtime.pump.on_tick = session.saver.tick
    try:
        with suppress(KeyboardInterrupt):
            runtime.pump.run_until(lambda: turn.ended)
    finally:  # the pipe may have been closed, too
        turn.observers.clear()
        questions.interrupt(turn)
        session.saver.flush()
    return questions.answer_of(turn, session.saver)


def _piped() -> Sequence[Attachment]:
    if sys.stdin is None or sys.stdin.isatty():
        return []
    from termchat.media.attachments import load_attachment
    from termchat.media.files import read_stream

    data = read_stream(sys.stdin.buffer, _STDIN)
    return load_attachment(data, _STDIN) if data.strip() else []


def _with_piped(
    session: Session, prompt: str, piped: Sequence[Attachment], read: ReadChoice
) -> tuple[str, Sequence[Attachment]]:
    """The text of the question, and what is left to attach. With no prompt, the pipe is that."""
    from termchat.media.sections import document_text

    if not (piped and isinstance(document := piped[0], DocumentPart)):
        return prompt, piped
    if read == "auto" and (not prompt.strip() or questions.fits_whole(session, prompt, document)):
        read = "whole"
    if read != "whole":
        return prompt, piped
    return "\n\n".join(filter(None, [prompt, document_text(document)])), []


class _Printer:
    """Writes the reply to stdout as it comes, and all else to stderr."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self.reading = quiet, ReadingReport()
        self._line_open = self._thinking = False

    def __call__(self, event: TurnEvent | SessionEvent | ModelEvent) -> None:
        self.reading(event)
        if isinstance(event, Noticed):
            say(event.message)
        elif isinstance(event, CallEnded):
            self._end_thinking()
            say(call_line(event.call, event.result))
        elif isinstance(event, ReplyGrew) and not self._quiet:
            if thinking := "".join(token.thinking for token in event.tokens):
                click.secho(printable(thinking), err=True, nl=False, dim=True)
                self._thinking = True
            if text := "".join(token.text for token in event.tokens):
                self._end_thinking()
                self.write(text)

    def write(self, text: str) -> None:
        write(text)
        self._line_open = not text.endswith("\n")

    def finish(self, answer: Answer, way_out: str = "") -> None:
        """`way_out` follows what is said of a full context."""
        self._end_thinking()
        if self._quiet:
            self.write(as_json(answer))
        if self._line_open:
            self.write("\n")
        if answer.dropped_messages:
            oldest = counted(answer.dropped_messages, "oldest message")
            say(f"The context is full, so the model did not see the {oldest}.{way_out}")
        if answer.finish_reason == "context":
            say(f"The reply stopped because the context is full.{way_out}")
        if answer.error:
            say(answer.error.message)

    def _end_thinking(self) -> None:
        if self._thinking:
            click.echo(err=True)
            self._thinking = False
