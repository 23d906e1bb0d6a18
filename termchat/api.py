"""`termchat run` as a function."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from termchat.core.answer import Answer
from termchat.core.sampling import SAMPLING


def ask(
    prompt: str,
    *,
    model: str = "",
    attach: Iterable[str | PathLike[str]] = (),
    system: str | None = None,
    **sampling: object,
) -> Answer:
    """Load a model, ask it one question, and free it. No session is saved.

    `sampling` takes any parameter of the sampling table. Raises `TermchatError` on failure.
    """
    from termchat.chat.question import Question
    from termchat.chat.workspace import Flags, Workspace

    flags = Flags(model=model, system=system, sampling=SAMPLING.parse(sampling))
    with Question(Workspace(flags), prompt, [Path(file) for file in attach]) as question:
        answer = question.ask()
    if answer.error:
        raise answer.error
    return answer
