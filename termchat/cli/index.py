"""`termchat index`."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click

from termchat.cli.interrupts import run_until_interrupted
from termchat.cli.output import say, write
from termchat.cli.progress import ProgressPrinter
from termchat.core.errors import TermchatError
from termchat.core.text import counted, one_line
from termchat.media.attachments import origin_of
from termchat.runtime.events import WorkProgress
from termchat.runtime.runtime import Runtime
from termchat.runtime.search.ahead import index_ahead
from termchat.runtime.workspace import Flags, Workspace


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option("--remove", is_flag=True, help="Take these out of the index.")
def index(paths: Sequence[Path], remove: bool) -> int:
    """Index files and folders ahead of time, or list those that are.

    Only what has changed is read again. If it is stopped, it goes on from there next time.
    """
    workspace = Workspace(Flags())
    if remove:
        _remove(workspace, paths)
    elif paths:
        runtime = Runtime(workspace)
        return run_until_interrupted(runtime, _index(runtime, paths))
    else:
        _list(workspace)
    return 0


async def _index(runtime: Runtime, paths: Sequence[Path]) -> int:
    for path in paths:
        with ProgressPrinter(sys.stderr) as bar:

            def show(work: WorkProgress) -> None:
                figures = ", ".join(filter(None, (f"{work.fraction:.0%}", work.wait)))
                stage = one_line(work.label).capitalize()
                bar.show(stage, work.fraction, figures, f"termchat: {stage}: {figures}")

            reports = await index_ahead(runtime, path, show)
        for report in reports:
            say(report)
    return 0


def _list(workspace: Workspace) -> None:
    for path, _, used, files in (holders := workspace.index.requested()):
        when = datetime.fromtimestamp(used).strftime("%Y-%m-%d %H:%M")
        write(f"{when}  {counted(len(files), 'file'):>12}  {one_line(path, 1000)}\n")
    if not holders:
        say("Nothing is indexed ahead of time. To index a folder: termchat index PATH")


def _remove(workspace: Workspace, paths: Sequence[Path]) -> None:
    if not paths:
        raise click.UsageError("Name what to remove. termchat index lists what there is.")
    origins = [origin_of(path.expanduser()) for path in paths]
    if unknown := set(origins) - {holder.path for holder in workspace.index.requested()}:
        problem = f"{one_line(min(unknown), 1000)} is not indexed."
        raise TermchatError("setting", f"{problem} termchat index lists what is.")
    workspace.index.sweep(*origins)
