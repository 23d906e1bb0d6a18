"""The Ollama-style routes."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from termchat.core.calls import arguments_of
from termchat.core.conversation import now
from termchat.core.errors import UnavailableError
from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.core.text import one_line
from termchat.core.version import VERSION
from termchat.models.gguf.checks import USABLE
from termchat.models.hub.references import is_repo_reference
from termchat.models.progress import PullProgress
from termchat.runtime.pull import pull
from termchat.runtime.tasks import Reporter, in_thread
from termchat.server.errors import RefusalError
from termchat.server.fields import Body
from termchat.server.ollama.models import description, process, tag
from termchat.server.ollama.requests import (
    nanoseconds,
    parse_chat,
    parse_generate,
    parse_pull,
    parse_show,
)
from termchat.server.replies import ReplyStream, finish_reason
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, json_response, post
from termchat.system.cache import digest

_PULLS_AT_ONCE = 2
_PROTOCOL = "0.24.0"
"""The release of Ollama that these routes follow. Clients decide by it what to ask for."""
_NO_CREATING = "create models. Put a GGUF file in its models folder, or pull one."
_NOT_OFFERED = {
    "/api/create": _NO_CREATING,
    "/api/blobs/{digest}": _NO_CREATING,
    "/api/push": "push models. Upload the GGUF file with the hub's own tools.",
    "/api/copy": "copy models. Link to the GGUF file in its models folder instead.",
    "/api/delete": "delete models for a client. Run termchat models rm on the server.",
}


class OllamaRoutes:
    def __init__(self, service: CompletionService, models: Path) -> None:
        self._service, self._models = service, models
        self._pulls = asyncio.Semaphore(_PULLS_AT_ONCE)
        self.routes = [
            post("/api/generate", partial(self._answer, chat=False)),
            post("/api/chat", partial(self._answer, chat=True)),
            post("/api/pull", self._pull),
            post("/api/show", self._show),
            Route("/api/tags", self._tags),
            Route("/api/ps", self._processes),
            Route("/api/version", _version),
            Route("/", _greeting),
            *(
                Route(path, partial(_not_offered, way_out), methods=["GET", "POST", "DELETE"])
                for path, way_out in _NOT_OFFERED.items()
            ),
        ]

    async def _answer(self, body: Body, responder: Responder, *, chat: bool) -> None:
        started, parse = time.perf_counter(), parse_chat if chat else parse_generate
        async with self._service.replies(body, parse, responder) as (reply,):
            if reply.request.stream:
                responder.ping = lambda: _line(reply, [], chat=chat)
                async for _, batch in ReplyStream.merged([reply]):
                    await responder.stream(*(_line(reply, [token], chat=chat) for token in batch))
            rest, result = await reply.remaining_tokens(), await reply.finished()
            last = _line(reply, rest, chat=chat) | _usage_fields(
                result, time.perf_counter() - started
            )
            promptless = "unload" if reply.request.model.keep_alive_s == 0 else "load"
            last["done_reason"] = finish_reason(result) if reply.request.prompt else promptless
            if reply.request.stream:
                if reply.calls:  # clients look for them before the last line
                    await responder.stream(_with_calls(_line(reply, [], chat=True), reply))
                await responder.stream(last, last=True)
            else:
                await responder.whole(_with_calls(last, reply) if reply.calls else last)

    async def _pull(self, body: Body, responder: Responder) -> None:
        reference, stream = parse_pull(body)
        if not is_repo_reference(reference):
            problem = f"{one_line(reference, 80) or 'An empty name'} names no repository."
            raise RefusalError(400, f"{problem} Give ORG/REPO or ORG/REPO:QUANT.")
        if self._pulls.locked():
            raise UnavailableError("download", "Other pulls are running. Try again after them.")
        reports: asyncio.Queue[PullProgress | None] = asyncio.Queue()
        async with self._pulls:
            # If the client leaves, the pull stops, and the next one carries on from there.
            with Reporter(reports.put_nowait) as report:
                details = (reference, self._models, report, lambda: report.stopped)
                work = partial(pull, *details, allow_folders=False)
                task = asyncio.create_task(in_thread(work))
                task.add_done_callback(lambda _: reports.put_nowait(None))
                try:
                    while progress := await reports.get():
                        if stream:
                            await responder.stream(_progress(progress))
                    await task
                finally:
                    task.cancel()
        success = {"status": "success"}
        await (responder.stream(success, last=True) if stream else responder.whole(success))

    def _tags(self, _: Request) -> Response:
        listed = self._service.models.listed()
        return json_response({"models": [tag(name, entry) for name, entry in listed.items()]})

    async def _processes(self, _: Request) -> Response:
        loaded = self._service.residency.loaded.items()
        return json_response({"models": [process(name, each) for name, each in loaded]})

    async def _show(self, body: Body, responder: Responder) -> None:
        _, resolved = await self._service.choose(parse_show(body), USABLE)
        await responder.whole(await asyncio.to_thread(description, resolved))


async def _greeting(_: Request) -> Response:
    return PlainTextResponse("Ollama is running")  # clients look for these very words


async def _version(_: Request) -> Response:
    return json_response({"version": _PROTOCOL, "termchat": VERSION})


async def _not_offered(way_out: str, _: Request) -> Response:
    raise RefusalError(501, f"termchat does not {way_out}", "unsupported")


def _line(reply: ReplyStream, tokens: Sequence[TokenGenerated], *, chat: bool) -> dict[str, Any]:
    content = {"content" if chat else "response": "".join(token.text for token in tokens)}
    if thinking := "".join(token.thinking for token in tokens):
        content["thinking"] = thinking
    line: dict[str, Any] = {"model": reply.model, "created_at": now().isoformat(), "done": False}
    if logprobs := reply.logprobs(tokens):
        line["logprobs"] = logprobs
    return line | ({"message": {"role": "assistant", **content}} if chat else content)


def _with_calls(line: dict[str, Any], reply: ReplyStream) -> dict[str, Any]:
    calls = [
        {
            "id": call.id,
            "function": {"index": n, "name": call.name, "arguments": arguments_of(call)},
        }
        for n, call in enumerate(reply.calls)
    ]
    return line | {"message": line["message"] | {"tool_calls": calls}}


def _usage_fields(result: ReplyFinished, total_s: float) -> dict[str, Any]:
    usage, timings = result.usage, result.timings
    writing_s = usage.completion_tokens / timings.tokens_per_s if timings.tokens_per_s else 0
    seconds = {
        "total_duration": total_s,
        "load_duration": timings.load_s,
        "prompt_eval_duration": timings.first_token_s,
        "eval_duration": writing_s,
    }
    durations = {key: nanoseconds(value) for key, value in seconds.items()}
    counts = {"prompt_eval_count": usage.prompt_tokens, "eval_count": usage.completion_tokens}
    return {"done": True, **counts, **durations}


def _progress(progress: PullProgress) -> dict[str, Any]:
    status = f"{progress.stage} {progress.name}"
    bar = {"digest": digest(status), "total": progress.total, "completed": progress.done}
    return {"status": f"{status}: {progress.note}" if progress.note else status, **bar}
