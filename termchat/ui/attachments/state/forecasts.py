"""Keeps a forecast of how the draft's documents would be read, and puts it into words."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message, reading_of
from termchat.core.passages import READ_CHOICES, ReadChoice, ReadMode
from termchat.core.text import counted
from termchat.runtime.history import as_given
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.speed import rough_duration
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import TaskSlot
from termchat.ui.updates import EmbedderWanted, Emit

if TYPE_CHECKING:
    from termchat.runtime.documents.forecast import ReadingForecast

Forecasts = Mapping[str, "ReadingForecast"]
"""The forecast for each document, by its id."""
_MEANINGS: dict[ReadChoice, str] = {
    "auto": "as the question needs",
    "whole": "all of it at once",
    "passages": "what a search finds",
    "query": "a table, by SQL",
    "parts": "notes on every part",
}


class DraftForecaster:
    """Measures the draft's documents in the background, whenever they or the model change."""

    def __init__(self, session: Session, emit: Emit) -> None:
        self._session, self._emit = session, emit
        self._indexing: asyncio.Task[None] | None = None
        self.forecasts: Forecasts = {}
        self._subject: object = None
        self._measuring = TaskSlot(session.runtime.tasks)

    def as_sent(self, model: ModelHandle, parent: int, draft: Message) -> Message | None:
        """Leave out the documents that would not go whole. None until that is known."""
        if not draft.documents:
            self.stop()
            return draft
        subject = (model, model.info, parent, draft.attachments, self._session.settings.system)
        if subject != self._subject:
            self.stop()
            self._measuring.start(self._measure(model, parent, draft))
            self._subject = subject
        if self._measuring.running:
            return None
        known = list(filter(None, (self.forecasts.get(each.id) for each in draft.documents)))
        readable = {each.document.id: each.document for each in known}
        documents = (readable.get(each.id, each) for each in draft.documents)
        draft = draft.revised(attachments=[*draft.images, *documents])
        return as_given(draft, [reading_of([each.document], each.mode) for each in known])

    def stop(self) -> None:
        self._measuring.cancel()
        self._subject = None
        if self._indexing:
            self._indexing.cancel()

    async def _measure(self, model: ModelHandle, parent: int, draft: Message) -> None:
        from termchat.runtime.documents.forecast import forecast
        from termchat.runtime.documents.whole import present

        session, searcher = self._session, self._session.documents.searcher
        prompt = await session.prompt(parent, draft)
        try:
            by_meaning = await searcher.can_embed()
            self.forecasts = await forecast(model, prompt, session.sampling, by_meaning=by_meaning)
        except TermchatError:  # sending the draft says what is wrong with a document
            self.forecasts = {}
        if searched := [f.document for f in self.forecasts.values() if f.mode == "passages"]:
            earlier = present(prompt.documents)
            self._indexing = searcher.prepare([*earlier, *searched])
            if not by_meaning:
                self._emit(EmbedderWanted(searched[0].name))


def choice_label(document: DocumentPart, forecast: "ReadingForecast | None") -> tuple[str, bool]:
    """Return a label such as `auto: passages · about 8 s`, and whether it would be refused."""
    if forecast is None:
        return document.read, False
    mode = _mode(document.read, forecast)
    cost, way = forecast.costs[mode], f"auto: {mode}" if document.read == "auto" else mode
    if not cost.fits:
        return f"{way} · {'no table' if mode == 'query' else 'does not fit'}", True
    return way + (f" · about {rough_duration(cost.seconds)}" if cost.seconds else ""), False


def choice_entries(forecasts: "list[ReadingForecast]") -> list[tuple[str, str]]:
    """List each of `READ_CHOICES` with its meaning, and its cost for these documents."""
    return [(f"{c:<9} {_MEANINGS[c]}", _total_cost(c, forecasts)) for c in READ_CHOICES]


def _mode(choice: ReadChoice, forecast: "ReadingForecast") -> ReadMode:
    return forecast.automatic if choice == "auto" else choice


def _total_cost(choice: ReadChoice, forecasts: "list[ReadingForecast]") -> str:
    costs = [each.costs[_mode(choice, each)] for each in forecasts]
    if not costs:
        return ""
    if choice == "query" and not (costs := [cost for cost in costs if cost.fits]):
        return "no table"
    if choice in ("passages", "query"):  # the documents share one budget
        costs = [max(costs, key=lambda cost: cost.tokens)]
    tokens = counted(sum(cost.tokens for cost in costs), "token")
    if not all(cost.fits for cost in costs):
        return f"{tokens} · does not fit"
    seconds = sum(cost.seconds or 0 for cost in costs)
    return tokens + (f" · about {rough_duration(seconds)}" if seconds else "")
