"""Counts and names what an import brought, and what it could not."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from termchat.core.text import counted, one_line
from termchat.store.importing.foreign import Loss, LossKind

_LISTED = 20


@dataclass
class ImportReport:
    """The totals of an import. The first four count conversations."""

    added: int = 0
    extended: int = 0
    unchanged: int = 0
    trashed: int = 0
    messages: int = 0
    attachments: int = 0
    tags: set[str] = field(default_factory=set)
    losses: Counter[tuple[str, Loss]] = field(default_factory=Counter)
    """How often each loss occurs, with the title of its conversation."""

    def add_losses(self, title: str, losses: Iterable[Loss]) -> None:
        self.losses.update((title, loss) for loss in losses)

    def as_json(self) -> dict[str, object]:
        lost = [
            {"conversation": title or loss.name, **loss._asdict(), "count": count}
            for (title, loss), count in self.losses.items()
        ]
        figures = {name: value for name, value in vars(self).items() if isinstance(value, int)}
        return {**figures, "not_brought": lost}

    def lines(self) -> Iterator[str]:
        what = counted(self.added, "new conversation")
        if self.extended:
            what += f", and more of {self.extended:,} imported before"
        if self.added or self.extended:
            tags = " and ".join(f"#{tag}" for tag in sorted(self.tags))
            counts = (
                f"{counted(self.messages, 'message')}, {counted(self.attachments, 'attachment')}"
            )
            yield f"Imported {what} ({counts}), tagged {tags}."
        else:
            yield "Nothing new to import."
        if self.unchanged:
            yield f"Already here: {counted(self.unchanged, 'conversation')}."
        if self.trashed:
            yield f"Left in the trash: {counted(self.trashed, 'conversation')}."
        for kind in get_args(LossKind):
            yield from self._lost(kind)

    def _lost(self, kind: LossKind) -> Iterator[str]:
        found = [(title, loss, n) for (title, loss), n in self.losses.items() if loss.kind == kind]
        if found:
            yield f"Not brought: {counted(sum(count for _, _, count in found), kind)}"
        for title, loss, count in found[:_LISTED]:
            where = f"{one_line(title, 40)}: " if title else ""
            times = f" ×{count:,}" if count > 1 else ""
            why = f" ({one_line(loss.reason.removesuffix('.'))})" if loss.reason else ""
            yield f"  {where}{one_line(loss.name, 60)}{times}{why}"
        if len(found) > _LISTED:
            yield f"  and {len(found) - _LISTED:,} more, which --json lists"
