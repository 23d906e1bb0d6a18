"""Says what a model is asked, given a branch of the conversation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from termchat.chat.session import Session
from termchat.chat.tuning import Tuning
from termchat.core.conversation import Draft, Message
from termchat.core.prompt import Prompt, Turn
from termchat.store.attachments import locate_all


def spoken(branch: Sequence[Message], continued: int | None = None) -> list[Message]:
    """The messages that become turns: all but replies that never got to an answer.

    The reply being `continued` counts as soon as it has some thinking.
    """
    return [m for m in branch if m.role == "user" or m.text or (m.id == continued and m.thinking)]


def prompt_for(session: Session, tuning: Tuning, messages: Sequence[Message]) -> Prompt:
    turns = tuple(
        Turn(m.role, m.text, locate_all(session.folder, m.attachments), m.thinking)
        for m in messages
    )
    created = session.conversation.created
    return Prompt(turns, tuning.system, tuning.think, date=created, owner=session.owner)


def with_draft(prompt: Prompt, folder: Path, draft: Draft) -> Prompt:
    turn = Turn("user", draft.text, locate_all(folder, draft.attachments))
    return replace(prompt, turns=(*prompt.turns, turn))
