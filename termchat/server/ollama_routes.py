"""The Ollama-style routes."""

import asyncio
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from termchat.core.conversation import now
from termchat.core.errors import StoppedError, UnavailableError
from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.core.text import one_line
from termchat.models.catalog import ModelEntry
from termchat.models.progress import PullProgress
from termchat.models.references import is_repo_reference
from termchat.runtime.pulling import pull
from termchat.server.errors import RefusalError
from termchat.server.fields import Body
from termchat.server.ollama_requests import read_chat, read_generate, read_pull
from termchat.server.replies import ReplyStream, finish_reason
from termchat.server.served_models import modified
from termchat.server.service import CompletionService
from termchat.server.transport import JsonEndpoint, Responder, json_response
from termchat.system.cache import digest

_PULLS_AT_ONCE = 2
_NANOSECONDS = 10**9


class OllamaRoutes:
    def __init__(self, service: CompletionService, models: Path) -> None:
        self._service, self._models = service, models
        self._pulls = asyncio.Semaphore(_PULLS_AT_ONCE)
        self.routes = [
            Route(
                "/api/generate", JsonEndpoint(partial(self._answer, chat=False)), methods=["POST"]
            ),
            Route("/api/chat", JsonEndpoint(partial(self._answer, chat=True)), methods=["POST"]),
            Route("/api/pull", JsonEndpoint(self._pull), methods=["POST"]),
            Route("/api/tags", self._tags),
        ]

    async def _answer(self, body: Body, responder: Responder, *, chat: bool) -> None:
        started = time.perf_counter()
        async with self._service.replies(body, read_chat if chat else read_generate) as (reply,):
            if reply.request.stream:
                async for _, batch in ReplyStream.merged([reply]):
                    await responder.stream(*(_line(reply, [token], chat=chat) for token in batch))
            rest, result = await reply.whole(), await reply.finished()
            last = _line(reply, rest, chat=chat) | _figures(result, time.perf_counter() - started)
            last["done_reason"] = finish_reason(result) if reply.request.prompt else "load"
            if reply.request.stream:
                await responder.stream(last, last=True)
            else:
                await responder.whole(last)

    async def _pull(self, body: Body, responder: Responder) -> None:
        reference, stream = read_pull(body)
        if not is_repo_reference(reference):
            problem = f"{one_line(reference, 80) or 'An empty name'} names no repository."
            raise RefusalError(400, f"{problem} Give ORG/REPO or ORG/REPO:QUANT.")
        if self._pulls.locked():
            raise UnavailableError("download", "Other pulls are running. Try again after them.")
        loop, left = asyncio.get_running_loop(), threading.Event()
        reports: asyncio.Queue[PullProgress | None] = asyncio.Queue()

        def report(progress: PullProgress | None) -> None:
            loop.call_soon_threadsafe(reports.put_nowait, progress)

        def work() -> None:
            try:
                pull(reference, self._models, report, left.is_set, allow_folders=False)
            except StoppedError:
                pass  # the client has left, and the next pull carries on from here
            finally:
                report(None)

        async with self._pulls:
            pulling = loop.run_in_executor(None, work)
            try:
                while progress := await reports.get():
                    if stream:
                        await responder.stream(_progress(progress))
                await pulling
            finally:
                left.set()
        success = {"status": "success"}
        await (responder.stream(success, last=True) if stream else responder.whole(success))

    def _tags(self, _: Request) -> Response:
        listed = self._service.models.listed()
        return json_response({"models": [_tag(name, entry) for name, entry in listed.items()]})


def _line(reply: ReplyStream, tokens: Sequence[TokenGenerated], *, chat: bool) -> dict[str, Any]:
    said = {"content" if chat else "response": "".join(token.text for token in tokens)}
    if thinking := "".join(token.thinking for token in tokens):
        said["thinking"] = thinking
    line: dict[str, Any] = {"model": reply.model, "created_at": now().isoformat(), "done": False}
    if logprobs := reply.logprobs(tokens):
        line["logprobs"] = logprobs
    return line | ({"message": {"role": "assistant", **said}} if chat else said)


def _figures(result: ReplyFinished, total_s: float) -> dict[str, Any]:
    usage, timings = result.usage, result.timings
    writing_s = usage.completion_tokens / timings.tokens_per_s if timings.tokens_per_s else 0
    seconds = {
        "total_duration": total_s,
        "load_duration": timings.load_s,
        "prompt_eval_duration": timings.first_token_s,
        "eval_duration": writing_s,
    }
    # Never 0, since clients divide by these.
    durations = {key: max(1, round(value * _NANOSECONDS)) for key, value in seconds.items()}
    counts = {"prompt_eval_count": usage.prompt_tokens, "eval_count": usage.completion_tokens}
    return {"done": True, **counts, **durations}


def _progress(progress: PullProgress) -> dict[str, Any]:
    status = f"{progress.stage} {progress.name}"
    bar = {"digest": digest(status), "total": progress.total, "completed": progress.done}
    return {"status": f"{status}: {progress.note}" if progress.note else status, **bar}


def _tag(name: str, entry: ModelEntry) -> dict[str, Any]:
    header, changed = entry.header, modified(entry).isoformat()
    billions = header.parameters / 10**9
    return {
        "name": name,
        "model": name,
        "modified_at": changed,
        "size": entry.size,
        "digest": digest(name, entry.size, changed),  # hashing the content would take minutes
        "details": {
            "format": "gguf",
            "family": header.architecture,
            "families": [header.architecture],
            "parameter_size": f"{billions:.1f}B" if billions >= 1 else f"{billions * 1000:.0f}M",
            "quantization_level": header.quantisation,
        },
    }
