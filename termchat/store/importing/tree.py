"""Joins another program's steps into termchat's messages."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from termchat.core.errors import TermchatError
from termchat.store.importing.foreign import ForeignChat, ForeignMessage, Loss

# Branches that part inside a reply each repeat its start. A file could be made to abuse that.
_MAX_GROWTH, _SPARE, _STEP_COST = 20, 10**6, 100


@dataclass(frozen=True)
class _ReplySteps:
    """The steps of a reply so far, linked from the last, so that branches can share them."""

    step: ForeignMessage
    before: "_ReplySteps | None"


@dataclass
class JoinedTree:
    """The whole messages of a chat, parents first."""

    messages: dict[str, ForeignMessage] = field(default_factory=dict)
    head: str | None = None
    losses: list[Loss] = field(default_factory=list)


def join_steps(chat: ForeignChat) -> JoinedTree:
    """Join all the steps from one question to the next into one reply, and drop empty steps."""
    steps = {step.key: step for step in chat.messages}
    children = _children(steps)
    tree = JoinedTree(losses=[loss for step in steps.values() for loss in step.losses])
    budget = _SPARE + _MAX_GROWTH * sum(map(_cost, steps.values()))
    pending: list[tuple[ForeignMessage, str | None, _ReplySteps | None]] = [
        (step, None, None) for step in reversed(children[None])
    ]
    while pending:
        step, parent, run = pending.pop()
        if _is_question(step):
            tree.messages[step.key] = replace(step, parent=parent)
            parent, run = step.key, None
        elif step.has_content:
            run = _ReplySteps(step, run)
        below = children[step.key]
        ends = not below or step.key == chat.head or any(map(_is_question, below))
        if run and ends and run.step.key not in tree.messages:
            parts = _steps_of(run)
            if (budget := budget - sum(map(_cost, parts))) < 0:
                raise TermchatError("session", "its branches repeat too much text")
            tree.messages[run.step.key] = _joined(parts, parent)
        last = run.step.key if run else parent
        if step.key == chat.head:
            tree.head = last
        for child in reversed(below):
            pending.append((child, last, None) if _is_question(child) else (child, parent, run))
    return tree


def _children(steps: dict[str, ForeignMessage]) -> dict[str | None, list[ForeignMessage]]:
    """List each step's children, oldest first. A missing parent or a circle starts a new root."""
    parents = {key: step.parent if step.parent in steps else None for key, step in steps.items()}
    rooted: set[str] = set()
    for key in steps:
        trail, current = set(), key
        while current not in rooted:
            trail.add(current)
            if (above := parents[current]) is None or above in trail:
                parents[current] = None
                break
            current = above
        rooted |= trail
    children: dict[str | None, list[ForeignMessage]] = defaultdict(list)
    for step in sorted(steps.values(), key=lambda s: s.created.timestamp() if s.created else 0):
        children[parents[step.key]].append(step)
    return children


def _is_question(step: ForeignMessage) -> bool:
    return step.role == "user" and step.has_content


def _cost(step: ForeignMessage) -> int:
    return len(step.text) + len(step.thinking) + _STEP_COST * (1 + len(step.files))


def _steps_of(run: _ReplySteps | None) -> list[ForeignMessage]:
    steps = []
    while run:
        steps.append(run.step)
        run = run.before
    return steps[::-1]


def _joined(steps: list[ForeignMessage], parent: str | None) -> ForeignMessage:
    return replace(
        steps[-1],
        parent=parent,
        text="\n\n".join(step.text for step in steps if step.text.strip()),
        thinking="\n\n".join(step.thinking for step in steps if step.thinking.strip()),
        files=[file for step in steps for file in step.files],
        model=next((step.model for step in reversed(steps) if step.model), ""),
    )
