"""The `termchat` command."""

import importlib
import io
import os
import shlex
import sys
import threading
from contextlib import suppress
from itertools import takewhile
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from termchat.cli.flags import SectionedCommand, chat_flags
from termchat.cli.output import FAILED, INTERRUPTED, guard_streams, say
from termchat.core.errors import TermchatError, as_termchat_error
from termchat.core.text import did_you_mean, one_line, printable
from termchat.core.version import VERSION
from termchat.engine.thread import THREAD_NAME
from termchat.system.crashes import explained_crashes
from termchat.system.folders import Folders
from termchat.system.logs import start_logging

_COMMANDS = {
    "run": "run",
    "pull": "models",
    "models": "models",
    "sessions": "sessions",
    "index": "index",
    "changes": "changes",
    "revert": "changes",
    "serve": "serve",
    "doctor": "doctor",
}


class _Commands(SectionedCommand, click.Group):
    """Imports a command's module only when it is used, which keeps the app's launch quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"termchat.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not (args[0].startswith("-") or ctx.resilient_parsing):
            words = one_line(" ".join(takewhile(lambda word: word[:1] != "-", args)), 200)
            problem = f'There is no command "{one_line(args[0], 40)}".'
            hint = did_you_mean(args[0], _COMMANDS)
            ctx.fail(f"{problem}{hint} To ask a question: termchat run {shlex.quote(words)}")
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


@click.group(
    "termchat",
    cls=_Commands,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="%(prog)s %(version)s")
@chat_flags
@click.pass_context
def root(ctx: click.Context, /, **params: Any) -> None:
    """Chat with local language and vision models. With no command, open the app.

    \b
    termchat                              open the app
    termchat -c                           carry on with the latest chat
    termchat -m qwen -a photo.jpg         start with a model and a picture
    git diff | termchat run "Review:"     one answer, for a script
    termchat pull unsloth/Qwen3.5-4B-GGUF
    """
    start_logging(Folders.locate().logs)
    if ctx.invoked_subcommand is None:
        from termchat.cli.app import open_app

        ctx.exit(open_app(params))
    for param in ctx.command.params:
        given = ctx.get_parameter_source(param.name or "") is ParameterSource.COMMANDLINE
        if given and param.name != "sessions":
            raise click.UsageError(f"Put {param.opts[0]} after {ctx.invoked_subcommand}.")


def main() -> NoReturn:
    guard_streams()
    try:
        with explained_crashes(Folders.locate().logs):
            # On Windows, Click would expand *, ~ and %NAME% in every argument, a prompt too.
            outcome = root.main(
                prog_name="termchat", standalone_mode=False, windows_expand_args=False
            )
            status = outcome or 0
    except click.ClickException as error:
        error.show(text := io.StringIO())  # which may quote an argument, such as a file's name
        click.echo(printable(text.getvalue()), nl=False, err=True)
        status = error.exit_code
    except (TermchatError, FileNotFoundError) as error:
        say(as_termchat_error(error).message)
        status = FAILED
    except (KeyboardInterrupt, click.Abort):
        status = INTERRUPTED
    if any(thread.name == THREAD_NAME for thread in threading.enumerate()):
        # It is inside a native call that cannot be interrupted. An orderly exit would run
        # llama.cpp's destructors under it, and crash.
        with suppress(OSError, TermchatError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
