"""Gives a reply as a list of blocks, as the Responses and Messages protocols do."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Literal, Protocol

from termchat.core.message import ToolCallPart
from termchat.core.protocol import ReplyFinished
from termchat.server.fields import Body
from termchat.server.replies import ReplyStream
from termchat.server.transport import Responder

BlockKind = Literal["thinking", "text", "call"]


@dataclass
class ReplyBlock:
    """A run of thinking, a run of text, or one call, whose text is its arguments."""

    index: int
    kind: BlockKind
    call: ToolCallPart | None = None
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BlockWriter(Protocol):
    """Writes one reply in a protocol's form: the events of a stream, and the whole answer."""

    def opening(self, reply: ReplyStream) -> list[Body]: ...

    def start(self, block: ReplyBlock) -> list[Body]: ...

    def delta(self, block: ReplyBlock) -> Body:
        """Write the block's latest piece."""

    def stop(self, block: ReplyBlock) -> list[Body]: ...

    def ping(self) -> Body: ...

    def whole(
        self, reply: ReplyStream, blocks: list[ReplyBlock], result: ReplyFinished
    ) -> Body: ...

    def closing(self, whole: Body) -> list[Body]: ...


async def send_blocks(reply: ReplyStream, writer: BlockWriter, responder: Responder) -> None:
    """Send a reply, as a stream if its request asks for one."""
    stream = reply.request.stream
    if stream:
        responder.ping = writer.ping
        await responder.stream(*writer.opening(reply))
    blocks: list[ReplyBlock] = []
    async for kind, piece, call in _pieces(reply):
        events = []
        if call or not blocks or blocks[-1].kind != kind:
            events += writer.stop(blocks[-1]) if blocks else []
            blocks.append(ReplyBlock(len(blocks), kind, call))
            events += writer.start(blocks[-1])
        blocks[-1].pieces.append(piece)
        if stream:
            await responder.stream(*events, writer.delta(blocks[-1]))
    whole = writer.whole(reply, blocks, await reply.finished())
    if stream:
        stop = writer.stop(blocks[-1]) if blocks else []
        await responder.stream(*stop, *writer.closing(whole), last=True)
    else:
        await responder.whole(whole)


async def _pieces(reply: ReplyStream) -> AsyncIterator[tuple[BlockKind, str, ToolCallPart | None]]:
    async for _, batch in ReplyStream.merged([reply]):
        for token in batch:
            if token.thinking:
                yield "thinking", token.thinking, None
            if token.text:
                yield "text", token.text, None
    await reply.finished()  # a client must not run the calls of a reply that has failed
    for call in reply.calls:
        yield "call", call.arguments, call
