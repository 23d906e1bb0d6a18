"""Opens the app."""

import gc
import os
import sys
from typing import Any

import click

from termchat.chat.controller import Chat
from termchat.chat.recovery import Recovery
from termchat.chat.workspace import Workspace
from termchat.cli.flags import flags_from, session_from
from termchat.core.errors import TermchatError
from termchat.system.terminal import protected_terminal


def open_app(params: dict[str, Any]) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("The app needs a terminal. In a pipe or a script, use termchat run.")
    if os.environ.get("TERM_PROGRAM") == "iTerm.app":
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")  # it breaks input methods there
    gc.disable()  # until the first paint: a launch makes many objects and little garbage
    from termchat.ui.app import TermchatApp

    workspace = Workspace(flags_from(params))
    interrupted = Recovery(workspace.folders.state).interrupted_session()
    try:
        chat, problems = Chat(workspace, session_from(params, workspace) or interrupted), []
    except TermchatError as error:
        chat, problems = Chat(workspace), [error.message]
    with protected_terminal(workspace.folders.logs):
        app = TermchatApp(chat, params["attach"], problems)
        try:
            app.run()
        finally:
            if not app.interrupted:
                chat.close(interrupted=app.return_code != 0)
    return app.return_code or 0
