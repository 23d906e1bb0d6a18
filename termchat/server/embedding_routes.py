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
from termchat.server.ollama.requests import nanoseconds, parse_model_request
from termchat.server.request_log import log_fact
from termchat.server.requests import ModelRequest, parse_inputs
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
        inputs = parse_inputs(asked.input, "input", MOST_INPUTS)
        if not (inputs and all(inputs)):
            raise RefusalError(400, "input is empty, or has an empty item. Give some text.")
        request = ModelRequest(valid_unicode(asked.model or ""))
        vectors = await self._embed(
            request, inputs, truncate=False, dimensions=asked.dimensions or 0
        )
        rows = await asyncio.to_thread(_encoded, vectors, packed=asked.encoding_format == "base64")
        data = [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(rows)]
        usage = {"prompt_tokens": vectors.tokens, "total_tokens": vectors.tokens}
        await _send(responder, object="list", data=data, model=vectors.model, usage=usage)

    async def _ollama(self, body: fields.Body, responder: Responder) -> None:
        started, asked = time.perf_counter(), fields.validate(body, _EmbeddingBody)
        vectors = await self._embed(
            parse_model_request(body),
            () if asked.input in (None, "") else parse_inputs(asked.input, "input", MOST_INPUTS),
            truncate=asked.truncate is not False,
            dimensions=asked.dimensions or 0,
        )
        await _send(
            responder,
            model=vectors.model,
            embeddings=await asyncio.to_thread(_encoded, vectors),
            total_duration=nanoseconds(time.perf_counter() - started),
            load_duration=nanoseconds(vectors.load_s),
            prompt_eval_count=vectors.tokens,
        )

    async def _ollama_single(self, body: fields.Body, responder: Responder) -> None:
        """Answer on the older route, which neither cuts its text nor normalises the vector."""
        text = fields.validate(body, _EmbeddingBody).prompt
        inputs = (valid_unicode(text),) if text else ()
        vectors = await self._embed(
            parse_model_request(body), inputs, truncate=False, normalise=False
        )
        await _send(responder, embedding=vectors.rows[0].tolist() if text else [])

    async def _embed(
        self, request: ModelRequest, inputs: tuple[str | tuple[int, ...], ...], **options: Any
    ) -> _Vectors:
        """Embed the inputs. With none, only load the model, or only unload it."""
        started = time.perf_counter()
        async with self._service.model(request, EMBEDDING) as (name, model):
            if not inputs and request.keep_alive_s == 0:
                return _Vectors(name, (), 0, 0)
            await model.load()
            load_s = time.perf_counter() - started
            result = await self._service.run_command(
                model, lambda id_: p.Embed(id_, model.spec, inputs, **options), p.Embedded
            )
        log_fact(f"{len(inputs)} inputs, {result.tokens} tokens")
        return _Vectors(name, result.vectors, result.tokens, load_s)


def _encoded(vectors: _Vectors, *, packed: bool = False) -> list[str | msgspec.Raw]:
    """Encode a row at a time: as Python floats, all at once would take eight times their size."""
    if packed:
        return [base64.b64encode(row).decode() for row in vectors.rows]
    return [msgspec.Raw(msgspec.json.encode(row.tolist())) for row in vectors.rows]


async def _send(responder: Responder, *, model: str = "", **content: object) -> None:
    named = {"model": valid_unicode(model)} if model else {}
    await responder.encoded(msgspec.json.encode(named | content))
