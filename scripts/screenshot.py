"""Makes the README's screenshot, from the real app talking to a real model."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from termchat.runtime.workspace import Flags, Workspace
from termchat.ui.app import TermchatApp
from termchat.ui.chat.state.app import AppState
from tests.support.real_models import LARGER_TEXT, MODELS_FOLDER, real_model

TARGET = Path(__file__).parents[1] / "docs" / "screenshot.svg"
_QUESTION = "Show me a short Python function that tells whether a word is a palindrome."


async def capture(home: Path) -> str:
    os.environ["TERMCHAT_HOME"] = str(home)
    name = real_model(LARGER_TEXT).name
    (home / "models").symlink_to(MODELS_FOLDER)
    state = AppState(Workspace(Flags(model=name, sampling={"seed": 1})))
    app = TermchatApp(state)
    async with app.run_test(size=(110, 33)) as pilot:
        app.main.composer.add(_QUESTION)
        await pilot.press("enter")
        while state.chat.turn:
            await asyncio.sleep(0.5)
        await pilot.press("ctrl+s")
        await pilot.pause(2)
        picture = app.export_screenshot(title="termchat", simplify=True)
    await state.close()
    return re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # they load from a CDN


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        TARGET.write_text(asyncio.run(capture(Path(folder))), "utf-8")
