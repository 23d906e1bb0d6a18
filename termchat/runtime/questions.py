"""The steps of a question for the fronts where nobody can be asked back: `run` and the API."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from termchat.core import protocol as p
from termchat.core.answer import Answer
from termchat.core.calls import as_one_reply, call_records
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message, Timings, Usage
from termchat.core.passages import ReadChoice, numbered_sources
from termchat.core.text import valid_unicode
from termchat.runtime import events
from termchat.runtime.documents.attachments import Source, left_out
from termchat.runtime.documents.read_choice import with_choice
from termchat.runtime.history import has_documents
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.overflow import explained
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import TICK_S, in_thread, until_next
from termchat.runtime.turn.turn import Turn

_CHOOSE = "Name a model with -m. termchat models lists yours, and termchat pull fetches one."
_FIGURES_WITHIN_S = 0.5


def required_model(runtime: Runtime, stored: str = "") -> ModelHandle:
    """Choose the model to start with, or raise."""
    try:
        model = runtime.starting_model(stored)
    except TermchatError as error:
        way_out = "" if runtime.workspace.flags.model else f" {_CHOOSE}"
        raise TermchatError("model", error.message + way_out) from error
    if model is None:
        raise TermchatError("model", _CHOOSE)
    return model


async def compose(
    session: Session,
    text: str,
    files: Iterable[Source],
    read: ReadChoice = "auto",
    *,
    keep: bool = True,
    on_progress: events.OnProgress = lambda _: None,
) -> Message:
    """Make a question, with its files checked. With `keep`, a saved session gets their copies."""
    attached = await _persona_files(session, on_progress, keep=keep)
    for file in files:
        new = await session.documents.attach(file, attached, on_progress, keep=keep)
        attached += [each for each in new if each.kind == "image" or each not in attached]
    question = Message.of("user", valid_unicode(text), attached)
    if question.is_blank:
        raise TermchatError("setting", "The prompt is empty. Give some text, or attach a file.")
    return with_choice(question, session.conversation.branch(), read)


async def _persona_files(
    session: Session, show: events.OnProgress, *, keep: bool
) -> list[Attachment]:
    """Attach what the persona names, but for the pictures that the branch has already."""
    attached: list[Attachment] = []
    for file in session.persona_files:
        try:
            attached += await session.documents.attach(file, attached, show, keep=keep)
        except TermchatError as error:
            problem = f"{error.message} It is in the persona's attach."
            raise TermchatError(error.kind, problem) from error
    had = [
        image for message in session.conversation.branch() if attached for image in message.images
    ]
    return [each for each in attached if each not in had]


async def goes_whole(session: Session, text: str, document: DocumentPart) -> bool:
    """Tell whether a document has room beside the text of a question, and is no long table."""
    from termchat.runtime.documents.by_query import wants_query
    from termchat.runtime.documents.sizes import DocumentSizer

    assert session.model
    if await in_thread(wants_query, replace(document, read="auto")):
        return False
    question = Message.of("user", valid_unicode(text))
    prompt = await session.prompt(session.conversation.head, question)
    sizer = await DocumentSizer.of(session.model, prompt, session.sampling)
    return await sizer.whole(document) <= sizer.room_for_whole


async def answer(session: Session, turn: Turn) -> Answer:
    """Wait for a turn's end. Cancelling the caller stops the turn, and its answer is returned."""
    finishing = asyncio.create_task(_finish(session, turn))
    while not finishing.done():
        try:
            await asyncio.wait([finishing])
        except asyncio.CancelledError:
            turn.stop()
    return finishing.result()


async def _finish(session: Session, turn: Turn) -> Answer:
    """Save a turn as it goes and at its end. It has failed, too, if it could not be saved."""
    while not turn.task.done():
        await asyncio.wait([turn.task], timeout=until_next(TICK_S))
        session.saver.tick()
    if turn.late_result:
        await asyncio.wait([turn.late_result], timeout=_FIGURES_WITHIN_S)
    await session.saver.flush()
    messages, saver, question = turn.output.messages, session.saver, turn.request.question
    reply, error = as_one_reply(messages), turn.error or saver.problem or _incomplete(turn)
    files, vision = question.attachments if question else (), not turn.model.text_only
    return Answer(
        reply.text,
        reply.thinking,
        "error" if error else reply.finish or "cancelled",
        error and explained(error, turn.model, turn.prompt),
        turn.model.name,
        reply.seed,
        saver.path,
        replayed=bool(turn.result and turn.result.replayed),
        dropped_messages=turn.context.dropped,
        usage=reply.usage or Usage(),
        timings=reply.timings or Timings(),
        probs=tuple(turn.output.probabilities),
        sources=[passage for passage, _ in numbered_sources(reply.readings)],
        tool_calls=call_records(messages),
        left_out=await in_thread(lambda: left_out(files, saver, vision=vision)),
    )


def _incomplete(turn: Turn) -> TermchatError | None:
    """Say why a reply that was held to a schema or a grammar is not whole, if it is not."""
    reply, sampling = turn.reply, turn.sampling
    problem = f"The reply does not complete its {'schema' if sampling.schema else 'grammar'}"
    if sampling.constrained and reply.finish == "length":
        limit = f"it reached max_tokens, which is {sampling.max_tokens:,}"
        return TermchatError("setting", f"{problem}: {limit}. Raise that.")
    if sampling.constrained and reply.finish == "context":
        return TermchatError("context", f"{problem}: the context is full. Enlarge that.")
    if sampling.schema and reply.finish == "stop" and not reply.tool_calls:
        try:
            msgspec.json.decode(reply.text, type=msgspec.Raw)
        except msgspec.DecodeError:
            cause = "the server ignored the schema, or ended at a stop string"
            return TermchatError("remote", f"{problem}: {cause}. Check both.")
    return None


async def render(session: Session, question: Message, on_progress: events.OnProgress) -> str:
    """Render the prompt as the model would get it, with its tools and passages."""
    from termchat.runtime.documents.planner import ReadingPlanner

    model, sampling = session.model, session.sampling
    assert model
    await model.load()
    await session.tools.start()
    for problem in session.tools.problems():
        session.observer(events.Noticed(problem, "warning"))
    head, documents = session.conversation.head, session.documents
    prompt = await session.prompt(head, question)
    if refreshed := await documents.refresh(prompt.attached, on_progress, keep=False):
        session.observer(events.DocumentsRefreshed(refreshed))
        prompt = await session.prompt(head, question, Message("assistant", refreshed=refreshed))
    if has_documents(prompt):
        plan = await ReadingPlanner(model, prompt, sampling, documents.searcher, on_progress).plan()
        for warning in plan.warnings:
            session.observer(events.Noticed(warning, "warning"))
        prompt = plan.prompt
    else:
        prompt = await session.tools.with_previews(prompt, model.info)
    request = model.client.request(p.Render, model.spec, prompt, sampling)
    return (await request.result(p.PromptRendered)).text
