"""llama-server's routes between text and tokens."""

from msgspec import Struct
from starlette.routing import Route

from termchat.core.text import valid_unicode
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, post

MAX_LENGTH = 10**6
"""The limit in characters or tokens, since every reply waits while the engine splits a text."""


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
        asked = _parse(body)
        result = await self._service.tokenize(
            asked.model,
            valid_unicode(asked.content or ""),
            special=asked.parse_special is not False,
            marked=bool(asked.add_special),
        )
        pairs = zip(result.tokens, result.pieces, strict=True)
        shown = ({"id": token, "piece": _text_or_bytes(piece)} for token, piece in pairs)
        await responder.whole({"tokens": list(shown) if asked.with_pieces else result.tokens})

    async def _detokenize(self, body: fields.Body, responder: Responder) -> None:
        asked = _parse(body)
        result = await self._service.tokenize(asked.model, asked.tokens or ())
        await responder.whole({"content": result.text})


def _parse(body: fields.Body) -> _TokenBody:
    asked = fields.validate(body, _TokenBody)
    if max(len(asked.content or ""), len(asked.tokens or ())) > MAX_LENGTH:
        problem = f"At most {MAX_LENGTH:,} characters or tokens are taken. Send them in parts."
        raise RefusalError(400, problem)
    return asked


def _text_or_bytes(piece: bytes) -> str | list[int]:
    """Give a token as text, or as its bytes if it holds part of a character."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
