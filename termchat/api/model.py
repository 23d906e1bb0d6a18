"""Loads a model for a program."""

import asyncio
import logging
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from termchat.api.arguments import Files, parse_messages, parse_sampling, paths, with_schema_as_text
from termchat.api.chat import Chat
from termchat.api.loop import LoopThread, caller_has_a_loop, cancel_and_wait
from termchat.api.reply import Mailbox
from termchat.core import protocol as p
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.passages import ReadChoice
from termchat.core.text import normal_key, valid_unicode
from termchat.runtime import questions
from termchat.runtime.batch.batch import Batch
from termchat.runtime.batch.items import read_item
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.tasks import Tasks
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions.file import SessionFile
from termchat.tools.tool import Tool

_LOAD_ARGUMENTS = {"remote", "mmproj", "cache", *LOADING}
# Or llama.cpp's remarks would reach the stderr of a program that has set up no logging.
logging.getLogger("termchat.llama").addHandler(logging.NullHandler())


class Model:
    """A loaded model. Close it, or leave its `with` or `async with`, to free it."""

    def __init__(self, runtime: Runtime) -> None:
        runtime.resolver.embedders = True
        self._runtime, self._handle = runtime, questions.required_model(runtime)
        self._thread, self._replies = LoopThread(), Tasks()
        self._closing = partial(_close, runtime, self._replies)
        # At exit too, or llama.cpp may crash.
        self._finalizer = weakref.finalize(self, self._thread.clean_up, self._closing)
        self._thread.call(self._handle.start_loading)

    @property
    def name(self) -> str:
        return self._handle.name

    def __enter__(self) -> Self:
        try:
            self._thread.block_on(self._handle.load)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await self._thread.wait_for(self._handle.load)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def chat(
        self,
        *,
        system: str | None = None,
        think: bool | None = None,
        session: str | PathLike[str] | None = None,
        messages: Iterable[Mapping[str, object]] = (),
        attach: Files = (),
        tools: Iterable[Callable[..., object] | str] = (),
        allow: Iterable[str] = (),
        folder: str | PathLike[str] | None = None,
        **sampling: object,
    ) -> Chat:
        """Start a conversation. `session` is a file to keep it in, and to resume if it exists.

        It starts from any `messages`, and its first question brings the files in `attach`.
        A function among `tools` runs unasked. A name there is as in `--tools`, and its calls run
        only if a pattern in `allow` covers them. They work in `folder`, by default the current one.
        """
        given = [tools] if isinstance(tools, str) or callable(tools) else list(tools)
        listed_system, earlier = parse_messages(messages)
        mailbox = Mailbox(self._thread)
        overlay = Overlay(
            listed_system if system is None else system,
            think,
            parse_sampling(sampling),
            tools=tuple(each for each in given if isinstance(each, str)) or None,
            functions=_program_tools(
                [each for each in given if not isinstance(each, str)], mailbox
            ),
            allow=(allow,) if isinstance(allow, str) else tuple(allow),
            folder=None if folder is None else Path(folder).expanduser(),
        )
        path = None if session is None else Path(session).expanduser().absolute()
        resumed = path if path and path.exists() else None
        opened = Session(self._runtime, overlay, resumed, keep=False)
        if earlier and opened.conversation.messages:
            problem = f"{path} has messages already. Leave out messages=, or name a new file."
            raise TermchatError("setting", problem)
        if path and not resumed:
            opened.saver.file = SessionFile(path)
        for message in earlier:
            opened.conversation.add(opened.conversation.head, message)
        opened.use(self._handle)
        return Chat(opened, mailbox, self._replies, paths(attach), owner=self)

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
        plain = (with_schema_as_text(each) if isinstance(each, Mapping) else each for each in given)
        items = [read_item(each, n, f"Prompt {n}") for n, each in enumerate(plain, 1)]
        overlay, answers = Overlay(system, think, parse_sampling(sampling)), list[Answer]()

        async def answer_all() -> None:
            await self._handle.load()
            batch = Batch(self._runtime, self._handle, overlay)
            await batch.run(iter(items), lambda _, answer: answers.append(answer))

        task = self._thread.call(lambda: self._replies.start(answer_all()))
        try:
            self._thread.block_on(partial(asyncio.wait, [task]))
        except KeyboardInterrupt:
            self._thread.block_on(partial(cancel_and_wait, task))
        if not task.cancelled():
            task.result()
        unasked = len(items) - len(answers)
        return answers + [Answer(finish_reason="cancelled", model=self.name)] * unasked

    def embed(
        self, texts: Iterable[str], *, truncate: bool = True, dimensions: int = 0
    ) -> list[list[float]]:
        """Return a vector of length 1 for each text, from an embedding model.

        A text that is too long is cut, or without `truncate` refused. `dimensions` shortens them.
        """
        model, given = self._handle, [texts] if isinstance(texts, str) else list(texts)
        if others := [type(text).__name__ for text in given if not isinstance(text, str)]:
            raise TermchatError("setting", f"Only strings can be embedded, and one is {others[0]}.")

        async def embedded() -> p.Embedded:
            await model.load()
            details = (model.spec, tuple(map(valid_unicode, given)), truncate)
            request = model.client.request(p.Embed, *details, dimensions=dimensions)
            return await request.result(p.Embedded)

        return [vector.tolist() for vector in self._thread.block_on(embedded).vectors]

    def close(self) -> None:
        """Free the model. A reply that is being written ends, and what there is of it is kept."""
        if self._finalizer.detach() and not self._thread.forked:
            self._thread.submit(self._closing).result()


async def _close(runtime: Runtime, replies: Tasks) -> None:
    await runtime.close()
    await replies.cancel()


def _program_tools(
    functions: Sequence[Callable[..., object]], mailbox: Mailbox
) -> tuple[Tool, ...]:
    from termchat.tools.functions import program_tool

    tools = tuple(program_tool(function, mailbox.call_function) for function in functions)
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise TermchatError("setting", f"Two tools are named {twice}. Rename one of them.")
    return tools


def load(
    model: str | PathLike[str] = "",
    *,
    remote: str = "",
    mmproj: str | PathLike[str] | None = None,
    cache: bool | None = None,
    **options: object,
) -> Model:
    """Load a model by its name, a part of its name, or its path; by default, the usual one.

    `options` are load options, such as `ctx`. `remote` is a server's address, or its name in the
    config. Raises `TermchatError` on failure. Inside a running event loop it returns before the
    weights are loaded, which `async with`, `with`, `await` or the first use then waits for.
    """
    projector = None if mmproj is None else Path(mmproj).expanduser().absolute()
    flags = Flags(str(model), projector, LOADING.parse(options), remote=remote, cache=cache)
    loading = Model(Runtime(Workspace(flags), remember_model=True))
    return loading if caller_has_a_loop() else loading.__enter__()


def ask(
    prompt: str,
    *,
    model: str = "",
    attach: Files = (),
    system: str | None = None,
    think: bool | None = None,
    read: ReadChoice = "auto",
    **options: Any,
) -> Answer:
    """Load a model, ask it one question, and free it. Ctrl+C gives the answer so far.

    `options` are sampling parameters, and any that `load` takes. Raises `TermchatError` on failure.
    """
    loading = {
        name: options.pop(name) for name in [*options] if normal_key(name) in _LOAD_ARGUMENTS
    }
    sampling: dict[str, Any] = parse_sampling(options)
    with load(model, **loading) as loaded:
        chat = loaded.chat(system=system, think=think)
        reply = chat.send(prompt, attach=attach, read=read, **sampling)
        try:
            return reply.answer()
        except KeyboardInterrupt:
            return reply.answer()
