"""llama-server's routes between text and tokens."""

from msgspec import Struct
from starlette.routing import Route

from termchat.core.text import valid_unicode
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, post

LONGEST = 10**6
"""In characters or tokens. Every reply waits while the engine splits a text."""


class _TokenBody(Struct):
    model: str | None = None
    content: str | None = None
    add_special: bool | None = None
    parse_special: bool | None = None
    with_pieces: bool | None = None
    tokens: tuple[int, ...] | None = None


class TokenRoutes:
    def __init__(self, service: CompletionService) -> None:
        self._service = service
        self.routes: list[Route] = [
            post("/tokenize", self._tokenize),
            post("/detokenize", self._detokenize),
        ]

    async def _tokenize(self, body: fields.Body, responder: Responder) -> None:
        asked = _read(body)
        made = await self._service.tokenize(
            asked.model,
            valid_unicode(asked.content or ""),
            special=asked.parse_special is not False,
            marked=bool(asked.add_special),
        )
        pairs = zip(made.tokens, made.pieces, strict=True)
        shown = ({"id": token, "piece": _shown(piece)} for token, piece in pairs)
        await responder.whole({"tokens": list(shown) if asked.with_pieces else made.tokens})

    async def _detokenize(self, body: fields.Body, responder: Responder) -> None:
        asked = _read(body)
        made = await self._service.tokenize(asked.model, asked.tokens or ())
        await responder.whole({"content": made.text})


def _read(body: fields.Body) -> _TokenBody:
    asked = fields.validate(body, _TokenBody)
    if max(len(asked.content or ""), len(asked.tokens or ())) > LONGEST:
        problem = f"At most {LONGEST:,} characters or tokens are taken. Send them in parts."
        raise RefusalError(400, problem)
    return asked


def _shown(piece: bytes) -> str | list[int]:
    """A token that holds part of a character is given as its bytes."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
