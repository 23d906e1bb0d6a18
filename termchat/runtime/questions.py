"""The steps of a question for the fronts where nobody can be asked back: `run` and the API."""

from collections.abc import Iterable
from pathlib import Path

from termchat.core import protocol as p
from termchat.core.answer import Answer
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import Attachment, Message, Timings, Usage
from termchat.core.prompt import Prompt
from termchat.core.text import valid_unicode
from termchat.runtime.attachments import attach
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.runtime import Runtime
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
    text: str, files: Iterable[Path | Attachment], model: ModelHandle, folder: Path | None
) -> Message:
    """A question with its files checked, and copied into `folder` if there is one."""
    attached = [a for file in files for a in attach(file, folder, vision=not model.text_only)]
    question = Message.of("user", valid_unicode(text), attached)
    if question.is_blank:
        raise TermchatError("setting", "The prompt is empty. Give some text, or attach a file.")
    return question


def interrupt(turn: Turn) -> None:
    """Stop a turn, and give the engine a moment to send its figures."""
    if not turn.ended:
        turn.stop()
        turn.model.client.pump.deliver(_FIGURES_WITHIN_S)


def answer_of(turn: Turn, session: Path | None, unsaved: TermchatError | None) -> Answer:
    """The outcome of a turn that has ended. `unsaved` says why its session is not on disk."""
    reply, error = turn.reply, turn.error or unsaved
    if isinstance(error, ContextOverflowError) and (
        size := turn.model.larger_context(error.needed)
    ):
        error = TermchatError("context", f"{error.message} --ctx {size} would do.")
    finish = reply.finish if turn.state is TurnState.FINISHED else None
    return Answer(
        reply.text,
        reply.thinking,
        "error" if error else finish or "cancelled",
        error,
        turn.model.name,
        reply.seed,
        session,
        replayed=bool(turn.result and turn.result.replayed),
        dropped_messages=turn.context.dropped,
        usage=reply.usage or Usage(),
        timings=reply.timings or Timings(),
        probs=tuple(turn.probabilities),
    )


def wait_until_loaded(model: ModelHandle) -> None:
    outcome: list[TermchatError | None] = []
    model.load(outcome.append)
    model.client.pump.run_until(lambda: outcome)
    if outcome[0]:
        raise outcome[0]


def render(model: ModelHandle, prompt: Prompt) -> str:
    """The prompt as the model would read it."""
    wait_until_loaded(model)
    events: list[p.Event] = []
    model.client.request(lambda id_: p.Render(id_, model.spec, prompt), events.append)
    model.client.pump.run_until(lambda: events)
    if isinstance(events[0], p.RequestFailed):
        raise events[0].error
    assert isinstance(events[0], p.PromptRendered)
    return events[0].text
