"""Loads a model for a program."""

import weakref
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Self

from termchat.api.chat import Chat
from termchat.core.answer import Answer
from termchat.core.loading import LOADING
from termchat.core.passages import ReadChoice
from termchat.core.sampling import SAMPLING
from termchat.runtime import questions
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.session_file import SessionFile


class Model:
    """A loaded model. Use it from one thread, and close it, or leave its `with`, to free it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._handle = runtime, questions.required_model(runtime)
        questions.wait_until_loaded(self._handle)
        self.name: str = self._handle.name
        self._close = weakref.finalize(self, runtime.close)  # at exit too, or llama.cpp may crash

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def chat(
        self,
        *,
        system: str | None = None,
        think: bool | None = None,
        session: str | PathLike[str] | None = None,
        **sampling: object,
    ) -> Chat:
        """Start a conversation. `session` is a file to keep it in, and to resume if it exists."""
        overlay = Overlay(system, think, SAMPLING.parse(sampling))
        path = None if session is None else Path(session).expanduser().absolute()
        resumed = path if path and path.exists() else None
        opened = Session(self._runtime.workspace, overlay, resumed, keep=False)
        if path and not resumed:
            opened.saver.file = SessionFile(path)
        opened.use(self._handle)
        return Chat(opened, owner=self)

    def close(self) -> None:
        self._close()


def load(
    model: str | PathLike[str] = "",
    *,
    remote: str = "",
    mmproj: str | PathLike[str] | None = None,
    cache: bool = True,
    **options: object,
) -> Model:
    """Load a model by its name, a part of its name, or its path; by default, the usual one.

    `options` are load options, such as `ctx`. `remote` is a server's address, or its name in the
    config. Raises `TermchatError` on failure.
    """
    projector = None if mmproj is None else Path(mmproj).expanduser().absolute()
    flags = Flags(str(model), projector, LOADING.parse(options), remote=remote, cache=cache)
    runtime = Runtime(Workspace(flags))
    try:
        return Model(runtime)
    except BaseException:
        runtime.close()
        raise


def ask(
    prompt: str,
    *,
    model: str = "",
    attach: Iterable[str | PathLike[str]] = (),
    system: str | None = None,
    read: ReadChoice = "auto",
    **sampling: object,
) -> Answer:
    """Load a model, ask it one question, and free it. Ctrl+C gives the answer so far.

    `sampling` takes any parameter of the sampling table. Raises `TermchatError` on failure.
    """
    settings = SAMPLING.parse(sampling)
    with load(model) as loaded:
        reply = loaded.chat(system=system).send(prompt, attach=attach, read=read, **settings)
        try:
            return reply.answer()
        except KeyboardInterrupt:
            return reply.answer()
