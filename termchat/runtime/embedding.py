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
    inputs, client = tuple(map(valid_unicode, given)), model.client
    outcome: list[p.Embedded | p.RequestFailed] = []

    def handle(event: p.Event) -> None:
        if isinstance(event, p.Embedded | p.RequestFailed):
            outcome.append(event)

    request = client.request(
        lambda id_: p.Embed(id_, model.spec, inputs, truncate, dimensions=dimensions), handle
    )
    try:
        client.pump.run_until(lambda: outcome)
    finally:
        client.abandon(request)
    if isinstance(outcome[0], p.RequestFailed):
        raise outcome[0].error
    return [vector.tolist() for vector in outcome[0].vectors]
