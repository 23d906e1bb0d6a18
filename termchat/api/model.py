"""Loads a model for a program."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Self

from termchat.api.chat import Chat
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.passages import ReadChoice
from termchat.core.sampling import SAMPLING
from termchat.runtime import questions
from termchat.runtime.batch import Batch
from termchat.runtime.batch_items import read_item
from termchat.runtime.embedding import embed
from termchat.runtime.runtime import Runtime
from termchat.runtime.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions.file import SessionFile
from termchat.tools.tool import Tool


class Model:
    """A loaded model. Use it from one thread, and close it, or leave its `with`, to free it."""

    def __init__(self, runtime: Runtime) -> None:
        runtime.resolver.embedders = True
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
        tools: Iterable[Callable[..., object] | str] = (),
        allow: Iterable[str] = (),
        **sampling: object,
    ) -> Chat:
        """Start a conversation. `session` is a file to keep it in, and to resume if it exists.

        A function among `tools` runs unasked. A name there is as in `--tools`, and its calls run
        only if a pattern in `allow` covers them.
        """
        given = [tools] if isinstance(tools, str) or callable(tools) else list(tools)
        overlay = Overlay(
            system,
            think,
            SAMPLING.parse(sampling),
            tools=tuple(each for each in given if isinstance(each, str)) or None,
            functions=_program_tools([each for each in given if not isinstance(each, str)]),
            allow=(allow,) if isinstance(allow, str) else tuple(allow),
        )
        path = None if session is None else Path(session).expanduser().absolute()
        resumed = path if path and path.exists() else None
        opened = Session(self._runtime.workspace, overlay, resumed, keep=False)
        if path and not resumed:
            opened.saver.file = SessionFile(path)
        opened.use(self._handle)
        return Chat(opened, owner=self)

    def batch(
        self,
        prompts: Iterable[str | Mapping[str, object]],
        *,
        system: str | None = None,
        think: bool | None = None,
        **sampling: object,
    ) -> list[Answer]:
        """Answer separate questions, several at once. A mapping is read as a `--batch` line is.

        There is an answer for each, in order. One that failed has its `error`, and after Ctrl+C
        those that were not finished are `cancelled`.
        """
        given = [prompts] if isinstance(prompts, str) else prompts
        items = [read_item(each, n, f"Prompt {n}") for n, each in enumerate(given, 1)]
        overlay, answers = Overlay(system, think, SAMPLING.parse(sampling)), list[Answer]()
        with suppress(KeyboardInterrupt):
            Batch(
                self._runtime,
                self._handle,
                iter(items),
                lambda _, answer: answers.append(answer),
                overlay=overlay,
            ).run()
        unasked = len(items) - len(answers)
        return answers + [Answer(finish_reason="cancelled", model=self.name)] * unasked

    def embed(
        self, texts: Iterable[str], *, truncate: bool = True, dimensions: int = 0
    ) -> list[list[float]]:
        """A vector of length 1 for each text, from an embedding model.

        A text that is too long is cut, or without `truncate` refused. `dimensions` shortens them.
        """
        questions.wait_until_loaded(self._handle)
        given = [texts] if isinstance(texts, str) else texts
        return embed(self._handle, given, truncate=truncate, dimensions=dimensions)

    def close(self) -> None:
        self._close()


def _program_tools(functions: Sequence[Callable[..., object]]) -> tuple[Tool, ...]:
    from termchat.tools.functions import program_tool

    tools = tuple(map(program_tool, functions))
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise TermchatError("setting", f"Two tools are named {twice}. Rename one of them.")
    return tools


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
