"""The steps of a question for the fronts where nobody can be asked back: `run` and the API."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from termchat.core import protocol as p
from termchat.core.answer import Answer
from termchat.core.calls import as_one_reply, call_records
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message, Timings, Usage
from termchat.core.passages import ReadChoice, numbered_sources
from termchat.core.text import valid_unicode
from termchat.runtime.attachments import attach, left_out
from termchat.runtime.events import (
    ContextChanged,
    ContextUsage,
    Noticed,
    TurnObserver,
    WorkProgress,
)
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_task import ModelTask
from termchat.runtime.overflow import explained
from termchat.runtime.reading.reader import has_documents, plan_reading
from termchat.runtime.reading.requesting import with_choice
from termchat.runtime.runtime import Runtime
from termchat.runtime.saver import SessionSaver
from termchat.runtime.session import Session
from termchat.runtime.turn import Turn, TurnState

_CHOOSE = "Name a model with -m. termchat models lists yours, and termchat pull fetches one."
_FIGURES_WITHIN_S = 0.5


def required_model(runtime: Runtime, stored: str = "") -> ModelHandle:
    """The model that the flags, the conversation or habit point to, or an error."""
    try:
        model = runtime.starting_model(stored)
    except TermchatError as error:
        way_out = "" if runtime.workspace.flags.model else f" {_CHOOSE}"
        raise TermchatError("model", error.message + way_out) from error
    if model is None:
        raise TermchatError("model", _CHOOSE)
    return model


def compose(
    session: Session,
    text: str,
    files: Iterable[Path | Attachment],
    read: ReadChoice = "auto",
    *,
    keep: bool = True,
    on_progress: Callable[[str, float], object] = lambda name, share: None,
) -> Message:
    """A question with its files checked. With `keep`, a saved session gets copies of them."""
    assert session.model
    folder, vision = session.saver.folder if keep else None, not session.model.text_only
    attached: list[Attachment] = []
    for file in files:
        report = partial(on_progress, file.name)
        attached += attach(file, folder, vision=vision, beside=attached, on_progress=report)
    question = Message.of("user", valid_unicode(text), attached)
    if question.is_blank:
        raise TermchatError("setting", "The prompt is empty. Give some text, or attach a file.")
    return with_choice(question, session.conversation.branch(), read)


def fits_whole(session: Session, text: str, document: DocumentPart) -> bool:
    """Whether the context has room for a document beside the text of a question."""
    from termchat.runtime.reading.sizes import DocumentSizer

    assert session.model
    wait_until_loaded(session.model)
    prompt = session.prompt(session.conversation.head, Message.of("user", valid_unicode(text)))
    task, sampling = ModelTask(session.model), session.sampling

    def measure() -> bool:
        sizer = DocumentSizer(task, prompt, sampling)
        return sizer.whole(document) <= sizer.room_for_whole

    return task.run(measure)


def interrupt(turn: Turn) -> None:
    """Stop a turn, and give the engine a moment to send its figures."""
    if not turn.ended:
        turn.stop()
        turn.model.client.pump.deliver(_FIGURES_WITHIN_S)


def answer_of(turn: Turn, saver: SessionSaver) -> Answer:
    """The outcome of a turn that has ended. It is an error too if the session is not on disk."""
    reply, error = as_one_reply(turn.messages), turn.error or saver.problem
    question = turn.request and turn.request.question
    error = error and explained(error, turn.model, turn.prompt)
    finish = reply.finish if turn.state is TurnState.FINISHED else None
    return Answer(
        reply.text,
        reply.thinking,
        "error" if error else finish or "cancelled",
        error,
        turn.model.name,
        reply.seed,
        saver.path,
        replayed=bool(turn.result and turn.result.replayed),
        dropped_messages=turn.context.dropped,
        usage=reply.usage or Usage(),
        timings=reply.timings or Timings(),
        probs=tuple(turn.probabilities),
        sources=[passage for passage, _ in numbered_sources(reply.readings)],
        tool_calls=call_records(turn.messages),
        left_out=left_out(question.attachments, saver) if question else {},
    )


def wait_until_loaded(model: ModelHandle) -> None:
    outcome: list[TermchatError | None] = []
    model.load(outcome.append)
    model.client.pump.run_until(lambda: outcome)
    if outcome[0]:
        raise outcome[0]


def render(session: Session, question: Message, observer: TurnObserver) -> str:
    """The prompt as the model would read it, with the tools and passages that it would be given."""

    def on_progress(work: WorkProgress) -> None:
        observer(ContextChanged(ContextUsage(work=work)))

    model = session.model
    assert model
    wait_until_loaded(model)
    session.tools.start(model.client.pump, lambda: None)
    model.client.pump.run_until(lambda: not any(each.starting for each in session.tools.toolsets))
    for problem in session.tools.problems():
        observer(Noticed(problem, "warning"))
    prompt = session.prompt(session.conversation.head, question)
    if has_documents(prompt):
        prompt = plan_reading(model, prompt, session.sampling, on_progress).prompt
    details = (model.spec, prompt, session.sampling)
    return model.client.wait_for(lambda id_: p.Render(id_, *details), p.PromptRendered).text
