"""The ASGI application: both protocols' routes behind the access checks."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.server.access import AccessPolicy
from termchat.server.errors import RefusalError
from termchat.server.ollama_routes import OllamaRoutes
from termchat.server.openai_routes import OpenAiRoutes
from termchat.server.service import CompletionService
from termchat.server.transport import error_response


def application(service: CompletionService, access: AccessPolicy, models: Path) -> ASGIApp:
    routes = Starlette(
        routes=[*OpenAiRoutes(service).routes, *OllamaRoutes(service, models).routes],
        exception_handlers={TermchatError: _refuse, HTTPException: _refuse},
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            access.check_source(headers)
            if scope["path"] != "/health":  # open to a supervisor, which holds no key
                access.check_key(headers)
        except RefusalError as refusal:
            await error_response(scope, refusal)(scope, receive, send)
        else:
            await routes(scope, receive, send)

    return guarded


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, TermchatError):
        return error_response(request.scope, error)
    assert isinstance(error, HTTPException)
    problem = f"termchat does not serve {request.method} {one_line(request.url.path, 80)}."
    response = error_response(request.scope, RefusalError(error.status_code, problem, "no_route"))
    response.headers.update(error.headers or {})
    return response
