"""Opens the app."""

import asyncio
import gc
import os
import sys
from typing import Any

import click

from termchat.cli.flags import flags_from, session_from
from termchat.core.errors import TermchatError
from termchat.runtime.models.recovery import CrashRecovery
from termchat.runtime.workspace import Workspace
from termchat.system.terminal import protected_terminal
from termchat.ui.chat.state.app import AppState


def open_app(params: dict[str, Any]) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("The app needs a terminal. In a pipe or a script, use termchat run.")
    if os.environ.get("TERM_PROGRAM") == "iTerm.app":
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")  # it breaks input methods there
    gc.disable()  # until the first paint: a launch makes many objects and little garbage
    from termchat.ui.app import TermchatApp

    workspace = Workspace(flags_from(params))
    interrupted = CrashRecovery(workspace.folders.state).interrupted_session()
    if workspace.flags.persona:  # which would replace that conversation's settings unasked
        interrupted = None
    try:
        state, problems = AppState(workspace, session_from(params, workspace) or interrupted), []
    except TermchatError as error:
        state, problems = AppState(workspace), [error.message]
    state.chat.session.adopt(workspace.flags.persona)
    with protected_terminal(workspace.folders.logs):
        app = TermchatApp(state, params["attach"], problems)

        async def run() -> None:
            try:
                await app.run_async()
            finally:
                await state.close(interrupted=app.return_code != 0)

        asyncio.run(run())
    return app.return_code or 0
