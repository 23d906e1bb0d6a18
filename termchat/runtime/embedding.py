"""Gets embeddings for a front that waits for them."""

from collections.abc import Iterable

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.text import valid_unicode
from termchat.runtime.model_handle import ModelHandle


def embed(
    model: ModelHandle, texts: Iterable[str], *, truncate: bool, dimensions: int
) -> list[list[float]]:
    """With a model that has been loaded. Ctrl+C stops the work."""
    given = list(texts)
    if others := [type(text).__name__ for text in given if not isinstance(text, str)]:
        raise TermchatError("setting", f"Only strings can be embedded, and one is {others[0]}.")
    details = (model.spec, tuple(map(valid_unicode, given)), truncate)
    embedded = model.client.wait_for(
        lambda id_: p.Embed(id_, *details, dimensions=dimensions), p.Embedded
    )
    return [vector.tolist() for vector in embedded.vectors]
