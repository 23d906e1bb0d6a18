"""Gets embeddings from a remote."""

import math
from array import array
from collections.abc import Sequence

from termchat.core.errors import TermchatError
from termchat.core.loading import RemoteModel
from termchat.core.protocol import Embed, Embedded
from termchat.remote.client import RemoteClient
from termchat.remote.untrusted import Json

_INPUTS_A_REQUEST = 32
_Input = str | tuple[int, ...]


async def embed(spec: RemoteModel, command: Embed) -> Embedded:
    client = RemoteClient(spec.remote)

    async def rows(inputs: Sequence[_Input]) -> list[Json]:
        """Some servers refuse a long input without saying which, or how long one may be."""
        try:
            answer = await client.embeddings(spec.model, inputs)
        except TermchatError as error:
            if error.kind != "context" or not command.truncate:
                raise
            if len(inputs) > 1:
                return [row for each in inputs for row in await rows([each])]
            if not (shorter := inputs[0][: len(inputs[0]) // 2]):
                raise
            return await rows([shorter])
        return sorted(answer["data"].items, key=lambda row: row["index"].count)

    vectors: list[array[float]] = []
    for start in range(0, len(command.inputs), _INPUTS_A_REQUEST):
        found = await rows(command.inputs[start : start + _INPUTS_A_REQUEST])
        vectors += (_vector(row["embedding"], command) for row in found)
    widths = set(map(len, vectors))
    if len(vectors) != len(command.inputs) or len(widths) > 1 or 0 in widths:
        problem = f"{spec.name} did not give a vector for each text."
        raise TermchatError("remote", f"{problem} Check that it is an embedding model.")
    return Embedded(command.id, tuple(vectors))


def _vector(given: Json, command: Embed) -> "array[float]":
    """Read a vector, which is empty unless all its values are numbers and some are not 0."""
    items = given.items[: command.dimensions or None]
    values = [number for item in items if (number := item.number) is not None]
    if len(values) < len(items) or not (length := math.hypot(*values)):
        return array("f")
    return array("f", [value / length for value in values] if command.normalise else values)
