"""Tells on stderr how `run` reads its documents."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from termchat.core.message import what_changed
from termchat.core.passages import numbered_sources
from termchat.core.text import one_line
from termchat.runtime import events

if TYPE_CHECKING:
    from termchat.cli.progress import ProgressPrinter

_STAGES = {
    "attach": "Attaching",
    "index": "Indexing",
    "embed": "Embedding",
    "tables": "Querying",
    "notes": "Taking notes",
}


class ReadingReport(ExitStack):
    """Observes a turn: shows a progress bar while documents are read, and then the sources."""

    _bar: "ProgressPrinter | None" = None

    def __call__(self, event: object) -> None:
        if isinstance(event, events.ContextChanged) and event.context.work:
            self.progress(event.context.work)
        else:
            self.close()
        if isinstance(event, events.DocumentsRefreshed):
            click.echo(f"termchat: Updated: {what_changed(event.documents)}.", err=True)
        if isinstance(event, events.DocumentsRead):
            sources = list(enumerate(numbered_sources(event.readings), 1))
            for reading in event.readings:
                click.echo(f"termchat: {reading.names}: {reading.extent}.", err=True)
                for number, (passage, owner) in sources:
                    if owner is reading and not reading.query:
                        click.echo(f"  [{number}] {passage.label}", err=True)

    def progress(self, work: events.WorkProgress) -> None:
        if work.stage == "notes" or sys.stderr.isatty():  # the rest is too brief for a log
            figures = one_line(", ".join(filter(None, (work.label, work.wait))))
            self._show(_STAGES[work.stage], work.fraction, figures)

    def _show(self, stage: str, fraction: float, figures: str) -> None:
        from termchat.cli.progress import ProgressPrinter

        if not self._bar:
            self._bar = self.enter_context(ProgressPrinter(sys.stderr))
            self.callback(setattr, self, "_bar", None)
        self._bar.show(stage, fraction, figures, f"termchat: {figures}")
