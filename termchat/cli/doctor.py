"""`termchat doctor`: what this installation can do, and what is wrong with it."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import click

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size, counted, printable
from termchat.core.version import VERSION
from termchat.engine import hardware
from termchat.media.clipboard import clipboard_abilities
from termchat.models.catalog.catalog import Catalog
from termchat.models.memory import gpu
from termchat.models.memory.free import measure_memory
from termchat.store.library.library import SessionLibrary
from termchat.store.settings.config import Config, load_config
from termchat.system.cache import Cache
from termchat.system.cpus import default_threads
from termchat.system.folders import Folders
from termchat.ui.commands.keymap import Keymap
from termchat.ui.registry import ACTIONS
from termchat.ui.themes.palette import load_themes

_PACKAGES = ("llama-cpp-python", "textual", "pillow", "starlette")
_SMALLEST = os.terminal_size((80, 24))


@dataclass(frozen=True)
class _Finding:
    subject: str
    text: str
    fault: bool = False


@click.command()
@click.pass_context
def doctor(ctx: click.Context) -> int:
    """Check the installation, the terminal and your files. Exits 1 if something is broken."""
    folders = Folders.locate(ctx.find_root().params.get("sessions"))
    sections = {
        "Versions": _versions(),
        "Engine": _engine(),
        "Folders": _folders(folders),
        "Terminal": _terminal(),
        "Files": _files(folders),
    }
    faults = 0
    for title, findings in sections.items():
        click.secho(title, bold=True)
        for finding in findings:
            faults += finding.fault
            line = f"{'✗' if finding.fault else ' '} {finding.subject:<17}{printable(finding.text)}"
            click.secho(line, fg="red" if finding.fault else None)
    click.echo(f"\n{counted(faults, 'problem')} found.")
    return int(faults > 0)


def _versions() -> Iterator[_Finding]:
    yield _Finding("termchat", VERSION)
    yield _Finding("Python", f"{platform.python_version()} on {platform.platform()}")
    for package in _PACKAGES:
        try:
            yield _Finding(package, version(package))
        except PackageNotFoundError:
            yield _Finding(package, "not installed; termchat serve needs the [serve] extra")


def _engine() -> Iterator[_Finding]:
    try:
        from termchat.engine.native import library
    except Exception as error:  # the library is missing, or was built for another machine
        from termchat.engine.thread import explain_import_error

        yield _Finding("llama.cpp", explain_import_error(error), fault=True)
        return
    features = library.build_features().replace(" = 1", "").replace(" | ", " ").strip()
    yield _Finding("built for", features)
    gpus = hardware.gpus()
    for each in gpus:
        room = f"{byte_size(each.free)} of {byte_size(each.total)} free"
        yield _Finding("GPU", f"{each.description} as {each.name}, {room}")
    if not gpus and gpu.build_has_backend():
        yield _Finding("GPU", "this build has a GPU backend, which finds none. Check the driver.")
    elif not gpus:
        yield _Finding("GPU", gpu.rebuild_hint() or "none found, and this build has no GPU backend")
    memory = measure_memory(gpus)
    yield _Finding("free memory", f"{byte_size(memory.ram)} RAM, {byte_size(memory.vram)} GPU")
    yield _Finding("threads", str(default_threads()))


def _folders(folders: Folders) -> Iterator[_Finding]:
    for name, folder in vars(folders).items():
        nearest: Path = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if nearest.is_dir() and (name == "config" or os.access(nearest, os.W_OK)):
            yield _Finding(name, f"{folder} ({byte_size(shutil.disk_usage(nearest).free)} free)")
        else:
            fix = "Fix its permissions, or set TERMCHAT_HOME."
            yield _Finding(name, f"{nearest} is not a folder that can be written. {fix}", True)


def _terminal() -> Iterator[_Finding]:
    size, environment = shutil.get_terminal_size(), os.environ
    kind = environment.get("TERM", "unknown") if sys.stdout.isatty() else "not a terminal"
    small = size.columns < _SMALLEST.columns or size.lines < _SMALLEST.lines
    yield _Finding("window", f"{kind}, {size.columns}×{size.lines}" + "; 80×24 is better" * small)
    if environment.get("NO_COLOR"):
        yield _Finding("colour", "off; unset NO_COLOR for themes and thumbnails")
    elif environment.get("COLORTERM") in ("truecolor", "24bit"):
        yield _Finding("colour", "24-bit")
    else:
        yield _Finding("colour", "256 at most; set COLORTERM=truecolor if the terminal has more")
    yield _Finding("images", _graphics())
    yield _Finding("clipboard", clipboard_abilities())
    if environment.get("TMUX"):
        yield _Finding("tmux", "copying over SSH needs: set -g set-clipboard on")


def _graphics() -> str:
    from termchat.ui.widgets.graphics import graphics_protocol

    protocol = graphics_protocol() if sys.stdin.isatty() and sys.stdout.isatty() else None
    return protocol or "half-blocks; a kitty or sixel terminal shows sharp previews"


def _files(folders: Folders) -> Iterator[_Finding]:
    config, problems = Config(), []
    try:
        config = load_config(folders.config_file)
    except TermchatError as error:
        problems.append(error.message)
    themes, bad_themes = load_themes(folders.themes)
    sessions = SessionLibrary(folders, Cache(None)).summaries()
    scan = Catalog(folders.models, config.model_folders).scan()
    sound = (
        counted(sum(not summary.problem for summary in sessions), "conversation"),
        counted(len(scan.entries), "model"),
        counted(len(themes), "theme"),
    )
    yield _Finding("readable", ", ".join(sound))
    for subject, messages in {
        "config": [*problems, *Keymap(ACTIONS, config.keys).problems],
        "theme": bad_themes,
        "conversation": [summary.problem for summary in sessions if summary.problem],
        "model": scan.problems,
    }.items():
        yield from (_Finding(subject, message, fault=True) for message in messages)
