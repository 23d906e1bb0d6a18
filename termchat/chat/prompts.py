"""Says what a model is asked, given a branch of the conversation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from termchat.chat.session import Session
from termchat.chat.tuning import Tuning
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.store.attachments import located


def spoken(branch: Sequence[Message], continued: int | None = None) -> list[Message]:
    """The messages that become turns: all but replies that never got to an answer.

    The reply being `continued` counts as soon as it has some thinking.
    """
    return [m for m in branch if m.role == "user" or m.text or (m.id == continued and m.thinking)]


def prompt_for(session: Session, tuning: Tuning, messages: Sequence[Message]) -> Prompt:
    turns = tuple(located(session.folder, m) for m in messages)
    created = session.conversation.created
    return Prompt(turns, tuning.system, tuning.think, date=created, owner=session.owner)


def with_draft(prompt: Prompt, folder: Path, draft: Message) -> Prompt:
    turn = located(folder, draft)
    return replace(prompt, messages=(*prompt.messages, turn))
