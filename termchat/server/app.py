"""The ASGI application: every protocol's routes behind the access checks."""

from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.server.access import AccessPolicy
from termchat.server.anthropic.routes import anthropic_routes
from termchat.server.embedding_routes import EmbeddingRoutes
from termchat.server.errors import RefusalError
from termchat.server.ollama.routes import OllamaRoutes
from termchat.server.openai.responses.routes import response_routes
from termchat.server.openai.routes import OpenAiRoutes
from termchat.server.openai.token_routes import TokenRoutes
from termchat.server.request_log import log_fact, logged
from termchat.server.service import CompletionService
from termchat.server.transport import error_response


def application(service: CompletionService, access: AccessPolicy, models: Path) -> ASGIApp:
    routes = Starlette(
        routes=[
            *OpenAiRoutes(service).routes,
            *response_routes(service),
            *anthropic_routes(service),
            *OllamaRoutes(service, models).routes,
            *EmbeddingRoutes(service).routes,
            *TokenRoutes(service).routes,
        ],
        exception_handlers={TermchatError: _refuse, HTTPException: _refuse},
    )

    def check_key(scope: Scope) -> None:
        if scope["path"] != "/health":  # open to a supervisor, which holds no key
            access.check_key(Headers(scope=scope))

    # Outside the key's check, since a browser sends no key with its preflight.
    shared = CORSMiddleware(
        _guarded(routes, check_key),
        allow_origin_regex=access.origins.pattern,
        allow_methods=["*"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=["Retry-After"],
    )
    return logged(_guarded(shared, lambda scope: access.check_source(Headers(scope=scope))))


def _guarded(app: ASGIApp, check: Callable[[Scope], None]) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            check(scope)
        except RefusalError as refusal:
            if refusal.status == 403:  # a browser hides the answer from its user
                log_fact(refusal.message)
            await error_response(scope, refusal)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, TermchatError):
        return error_response(request.scope, error)
    assert isinstance(error, HTTPException)
    problem = f"termchat does not serve {request.method} {one_line(request.url.path, 80)}."
    response = error_response(request.scope, RefusalError(error.status_code, problem, "no_route"))
    response.headers.update(error.headers or {})
    return response
