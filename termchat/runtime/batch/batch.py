"""Answers many separate questions, several at a time, and reports the answers in order."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from termchat.core.answer import Answer
from termchat.core.errors import as_termchat_error
from termchat.core.text import one_line
from termchat.runtime import questions
from termchat.runtime.batch.items import BatchItem
from termchat.runtime.events import Noticed, SessionEvent
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.tasks import in_thread
from termchat.runtime.turn.turn import Turn

_HELD_PER_REPLY = 8
"""How far the batch runs ahead of an answer that is slow to come. This bounds its memory."""


class Batch:
    """Each item is a conversation of its own. One that fails gets an answer with its error."""

    def __init__(
        self, runtime: Runtime, model: ModelHandle, overlay: Overlay, *, keep: bool = False
    ) -> None:
        """The model has to be loaded."""
        self._runtime, self._model, self._overlay, self._keep = runtime, model, overlay, keep
        self._free_slots = asyncio.Semaphore(model.parallel)
        self._room = asyncio.Semaphore(model.parallel * _HELD_PER_REPLY)
        self._begun: asyncio.Queue[tuple[object, asyncio.Future[Answer]] | None] = asyncio.Queue()
        self._turns: set[Turn] = set()

    async def run(
        self, items: Iterator[BatchItem], report: Callable[[object, Answer], object]
    ) -> None:
        """Report each item's id and answer. If cancelled, report all that were begun."""
        asking = asyncio.create_task(self._ask_all(items))
        reporting = asyncio.create_task(self._report_all(report))
        try:
            await asyncio.shield(reporting)
            await asking
        finally:
            asking.cancel()
            for turn in self._turns:
                turn.stop()
            self._begun.put_nowait(None)
            await reporting

    async def _ask_all(self, items: Iterator[BatchItem]) -> None:
        try:
            # On a thread, so that a slow pipe holds back no answer.
            while item := await in_thread(next, items, None):
                await self._room.acquire()
                try:
                    answer = await self._ask(item)
                except Exception as error:
                    answer = asyncio.Future()
                    answer.set_result(
                        Answer(error=as_termchat_error(error), model=self._model.name)
                    )
                self._begun.put_nowait((item.id, answer))
        finally:
            self._begun.put_nowait(None)

    async def _ask(self, item: BatchItem) -> asyncio.Future[Answer]:
        """Start an item's turn as soon as the model has a slot for it."""
        if item.error:
            raise item.error
        usual = self._overlay
        overlay = replace(
            usual,
            system=usual.system if item.system is None else item.system,
            think=usual.think if item.think is None else item.think,
            sampling=usual.sampling | item.sampling,
        )
        session = Session(self._runtime, overlay, keep=self._keep)
        session.use(self._model)
        session.observer = partial(self._pass_on, item)
        read = self._runtime.workspace.flags.read
        question = await questions.compose(session, item.prompt, item.attach, read)
        await self._free_slots.acquire()
        self._turns.add(turn := session.send(question))
        return asyncio.create_task(self._answer(session, turn))

    def _pass_on(self, item: BatchItem, event: SessionEvent) -> None:
        """Give the runtime's observer an item's notices, under its id."""
        if isinstance(event, Noticed):
            message = f"Item {one_line(str(item.id), 40)}: {event.message}"
            self._runtime.observer(replace(event, message=message))

    async def _answer(self, session: Session, turn: Turn) -> Answer:
        try:
            return await questions.answer(session, turn)
        finally:
            session.documents.stop_indexing()
            self._turns.remove(turn)
            self._free_slots.release()

    async def _report_all(self, report: Callable[[object, Answer], object]) -> None:
        while begun := await self._begun.get():
            report(begun[0], await begun[1])
            self._room.release()
