import os
import threading
import traceback
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from filelock import BaseFileLock

from termchat import ui
from termchat.media import clipboard as system_clipboard
from termchat.models.memory import gpu
from termchat.runtime.workspace import Flags, Workspace
from termchat.ui.app import TermchatApp
from termchat.ui.chat.state.app import AppState
from tests.support.scripted import ScriptedEngine, install
from tests.ui.driving import User, start_tasks_as_the_app_does

UI = Path(ui.__file__).parent


@pytest.fixture
def clipboard(monkeypatch):
    held = SimpleNamespace(content="")

    def copy_text(text):
        held.content = text
        return True

    monkeypatch.setattr(system_clipboard, "clipboard_content", lambda: held.content)
    monkeypatch.setattr(system_clipboard, "copy_text", copy_text)
    return held


@asynccontextmanager
async def never_blocked():
    """Fails a test in which the app takes a lock or syncs a file on the screen's thread."""
    found = []

    def watched(real):
        def call(*arguments, **options):
            files = [Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None)]
            if threading.current_thread() is threading.main_thread() and any(
                file.is_relative_to(UI) for file in files
            ):
                found.append("".join(traceback.format_stack(limit=12)))
            return real(*arguments, **options)

        return call

    with (
        mock.patch("os.fsync", watched(os.fsync)),
        mock.patch.object(BaseFileLock, "acquire", watched(BaseFileLock.acquire)),
    ):
        yield
    assert not found, found[0]


@pytest.fixture
def launch(folders, clipboard, hub, monkeypatch, tmp_path):
    """Opens the app in `tmp_path`, with the models `plain` and `seeing` unless `model` is empty."""
    monkeypatch.setattr(gpu, "build_has_backend", lambda: True)
    monkeypatch.chdir(tmp_path)

    @asynccontextmanager
    async def launch(
        session=None, *, model="plain", size=(80, 24), config="", hold_loads=False, **flags
    ):
        if model and not folders.models.joinpath("plain").exists():
            install(folders.models, "plain")
            install(folders.models, "seeing", vision=True)
        folders.config.mkdir(parents=True, exist_ok=True)
        folders.config_file.write_text(config)
        start_tasks_as_the_app_does()
        engine = ScriptedEngine()
        engine.hold_loads = hold_loads
        state = AppState(Workspace(Flags(model, **flags)), session, start_engine=engine.start)
        app = TermchatApp(state)
        try:
            async with app.run_test(size=size, notifications=True) as pilot, never_blocked():
                user = User(app, pilot, engine)
                await user.until(lambda: engine.commands or user.in_dialog)
                await user.settle()
                yield user
        finally:
            await state.close()

    return launch


@pytest.fixture(params=[RuntimeError, ValueError])
def fault(request, unexpected):
    """Within its block, a function raises an exception that termchat must log as unexpected."""

    @contextmanager
    def fault(owner, name):
        with mock.patch.object(owner, name, side_effect=request.param("Gremlins")):
            yield
        assert unexpected and all("Gremlins" in entry for entry in unexpected)
        unexpected.clear()

    return fault
