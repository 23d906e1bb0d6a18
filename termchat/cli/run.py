"""`termchat run`: one question, one answer."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from typing import Any

import click

from termchat.cli.flags import (
    SectionedCommand,
    batch_flag,
    chat_flags,
    flags_from,
    session_from,
)
from termchat.cli.interrupts import run_until_interrupted
from termchat.cli.output import FAILED, INTERRUPTED, has_failed, say
from termchat.cli.printer import Printer
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadChoice
from termchat.core.text import counted
from termchat.runtime import questions
from termchat.runtime.documents.attachments import Source, code_page_note, left_out_note
from termchat.runtime.events import (
    SessionEvent,
)
from termchat.runtime.models.overflow import enlarging_hint
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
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
    if batch := params["batch_file"]:
        if show_prompt or params["latest"] or params["resume"]:
            raise click.UsageError("--batch FILE takes no -c, -r or --show-prompt.")
        from termchat.cli.batch import run_batch

        return run_batch(Workspace(flags_from(params)), batch, prompt, params["attach"], save=save)
    printer = Printer(quiet=quiet)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        workspace = Workspace(flags_from(params))
        path, piped = session_from(params, workspace), _piped()
        if not (prompt.strip() or piped or params["attach"]):
            raise click.UsageError("Give a prompt, pipe some text in, or attach a file.")
        runtime = Runtime(workspace, remember_model=True)
        session = Session(runtime, Overlay.of(workspace.flags), path, keep=save)
        runtime.observer = session.observer = printer
        asking = _ask(session, prompt, piped, params["attach"], printer, show_prompt=show_prompt)
        return run_until_interrupted(runtime, asking)
    except TermchatError as error:
        printer.finish(Answer(error=error))
        return FAILED


async def _ask(
    session: Session,
    prompt: str,
    piped: Sequence[Attachment],
    files: Sequence[Source],
    printer: Printer,
    *,
    show_prompt: bool,
) -> int:
    """Ask the question, print its answer, and return the exit status."""
    model = questions.required_model(session.runtime, session.conversation.model)
    session.use(model)
    model.start_loading()
    printer.model = model
    read, progress = session.runtime.workspace.flags.read, printer.reading.progress
    text, rest = await _with_piped(session, prompt, piped, read)
    with printer.reading:
        question = await questions.compose(
            session, text, [*files, *rest], read, keep=not show_prompt, on_progress=progress
        )
    if note := left_out_note(question.attachments, session.saver, vision=not model.text_only):
        say(note)
    if show_prompt:
        with printer.reading:
            rendered = await questions.render(session, question, progress)
        printer.write(rendered)
        return 0
    if note := code_page_note(question.attachments, session.saver):
        say(note)
    with printer.reading:
        answer = await _print_reply(session, question, printer)
    cut = answer.dropped_messages or answer.finish_reason == "context"
    printer.finish(answer, enlarging_hint(model) if cut else "")
    if has_failed(answer):
        return FAILED
    return INTERRUPTED if answer.finish_reason == "cancelled" else 0


async def _print_reply(session: Session, question: Message, printer: Printer) -> Answer:
    """Ctrl+C ends the reply as `cancelled`. So does an output that cannot be written."""
    heard: asyncio.Queue[SessionEvent] = asyncio.Queue()
    session.observer = heard.put_nowait
    turn = session.send(question)
    answering = asyncio.create_task(questions.answer(session, turn))
    try:
        while not (turn.ended and heard.empty()):
            try:
                printer(await heard.get())
            except asyncio.CancelledError:
                turn.stop()
    finally:
        turn.stop()
        answer = await answering
    if count := turn.reply.files_changed:
        printer.end_line()
        say(f"{counted(count, 'file')} changed. See termchat changes, and termchat revert.")
    return answer


def _piped() -> Sequence[Attachment]:
    if sys.stdin is None or sys.stdin.isatty():
        return []
    from termchat.media.attachments import load_attachment
    from termchat.media.files import read_stream

    data = read_stream(sys.stdin.buffer, _STDIN)
    return load_attachment(data, _STDIN) if data.strip() else []


async def _with_piped(
    session: Session, prompt: str, piped: Sequence[Attachment], read: ReadChoice
) -> tuple[str, Sequence[Attachment]]:
    """Return the question's text and what is left to attach. With no prompt, the pipe is it."""
    from termchat.media.sections import document_text

    if not (piped and isinstance(document := piped[0], DocumentPart)):
        return prompt, piped
    if read == "auto" and (
        not prompt.strip() or await questions.goes_whole(session, prompt, document)
    ):
        read = "whole"
    if read != "whole":
        return prompt, piped
    return "\n\n".join(filter(None, [prompt, document_text(document)])), []
