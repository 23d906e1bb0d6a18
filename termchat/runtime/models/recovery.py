"""Leaves marks on disk from which the next start can tell that this one was cut short."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from termchat.system.cache import digest
from termchat.system.files import replacing
from termchat.system.process import is_running, process_token


class CrashRecovery:
    """A mark is a file named `<subject>.<process>`, which counts once that process is gone."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "running"

    def note_open(self, session: Path | None) -> None:
        self._mark("open", os.fsencode(session) if session else None)

    def interrupted_session(self) -> Path | None:
        """Return the conversation that was open when termchat last died, and forget it."""
        found = None
        for mark in self._abandoned("open"):
            with suppress(OSError):
                path = Path(os.fsdecode(mark.read_bytes()))
                mark.unlink()
                found = path if path.is_file() else found
        return found

    def note_loading(self, model: str) -> None:
        self._mark(digest(model), b"")

    def note_survived(self, model: str) -> None:
        self._mark(digest(model), None)
        for mark in self._abandoned(digest(model)):
            with suppress(OSError):
                mark.unlink()

    def crashed(self, model: str) -> bool:
        return any(self._abandoned(digest(model)))

    def _mark(self, subject: str, content: bytes | None) -> None:
        path = self._folder / f"{subject}.{process_token()}"
        with suppress(OSError):  # without its marks termchat still works
            if content is None:
                path.unlink()
            else:
                with replacing(path, sync=False) as file:
                    file.write(content)

    def _abandoned(self, subject: str) -> Iterator[Path]:
        marks = sorted(self._folder.glob(f"{subject}.*"))
        return (mark for mark in marks if not is_running(mark.suffix[1:]))
