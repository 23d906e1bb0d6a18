"""The routes of both protocols that give embeddings."""

import asyncio
import base64
import time
from array import array
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.routing import Route

from termchat.core import protocol as p
from termchat.core.text import valid_unicode
from termchat.models.gguf.checks import EMBEDDING
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.ollama_requests import nanoseconds, read_model_request
from termchat.server.request_log import note
from termchat.server.requests import ModelRequest, read_inputs
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, post

MOST_INPUTS = 32768


class _EmbeddingBody(msgspec.Struct):
    model: str | None = None
    input: Any = None
    prompt: str | None = None
    truncate: bool | None = None
    dimensions: int | None = None
    encoding_format: str | None = None


@dataclass(frozen=True)
class _Vectors:
    model: str
    rows: "tuple[array[float], ...]"
    tokens: int
    load_s: float


class EmbeddingRoutes:
    def __init__(self, service: CompletionService) -> None:
        self._service = service
        self.routes: list[Route] = [
            post("/v1/embeddings", self._openai),
            post("/api/embed", self._ollama),
            post("/api/embeddings", self._ollama_single),
        ]

    async def _openai(self, body: fields.Body, responder: Responder) -> None:
        asked = fields.validate(body, _EmbeddingBody)
        if asked.encoding_format not in (None, "float", "base64"):
            raise RefusalError(400, "encoding_format must be float or base64.")
        inputs = read_inputs(asked.input, "input", MOST_INPUTS)
        if not (inputs and all(inputs)):
            raise RefusalError(400, "input is empty, or has an empty item. Give some text.")
        request = ModelRequest(valid_unicode(asked.model or ""))
        made = await self._embed(request, inputs, truncate=False, dimensions=asked.dimensions or 0)
        rows = await asyncio.to_thread(_encoded, made, packed=asked.encoding_format == "base64")
        data = [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(rows)]
        usage = {"prompt_tokens": made.tokens, "total_tokens": made.tokens}
        await _send(responder, object="list", data=data, model=made.model, usage=usage)

    async def _ollama(self, body: fields.Body, responder: Responder) -> None:
        started, asked = time.perf_counter(), fields.validate(body, _EmbeddingBody)
        made = await self._embed(
            read_model_request(body),
            () if asked.input in (None, "") else read_inputs(asked.input, "input", MOST_INPUTS),
            truncate=asked.truncate is not False,
            dimensions=asked.dimensions or 0,
        )
        await _send(
            responder,
            model=made.model,
            embeddings=await asyncio.to_thread(_encoded, made),
            total_duration=nanoseconds(time.perf_counter() - started),
            load_duration=nanoseconds(made.load_s),
            prompt_eval_count=made.tokens,
        )

    async def _ollama_single(self, body: fields.Body, responder: Responder) -> None:
        """The older route, which neither cuts its text nor normalises the vector."""
        text = fields.validate(body, _EmbeddingBody).prompt
        inputs = (valid_unicode(text),) if text else ()
        made = await self._embed(read_model_request(body), inputs, truncate=False, normalise=False)
        await _send(responder, embedding=made.rows[0].tolist() if text else [])

    async def _embed(
        self, request: ModelRequest, inputs: tuple[str | tuple[int, ...], ...], **options: Any
    ) -> _Vectors:
        """With no inputs, the model is only loaded, or only unloaded."""
        started = time.perf_counter()
        async with self._service.model(request, EMBEDDING) as (name, model):
            if not inputs and request.keep_alive_s == 0:
                return _Vectors(name, (), 0, 0)
            await self._service.load(model)
            load_s = time.perf_counter() - started
            made = await self._service.perform(
                model, lambda id_: p.Embed(id_, model.spec, inputs, **options), p.Embedded
            )
        note(f"{len(inputs)} inputs, {made.tokens} tokens")
        return _Vectors(name, made.vectors, made.tokens, load_s)


def _encoded(made: _Vectors, *, packed: bool = False) -> list[str | msgspec.Raw]:
    """A row at a time: as Python floats, all at once would take eight times their size."""
    if packed:
        return [base64.b64encode(row).decode() for row in made.rows]
    return [msgspec.Raw(msgspec.json.encode(row.tolist())) for row in made.rows]


async def _send(responder: Responder, *, model: str = "", **content: object) -> None:
    named = {"model": valid_unicode(model)} if model else {}
    await responder.encoded(msgspec.json.encode(named | content))
