"""Asks Ollama's own routes for what its OpenAI-compatible ones leave out."""

import asyncio
import re
from collections.abc import Sequence

from termchat.remote.client import ANSWER_S, FIRST_TOKEN_S, RemoteClient
from termchat.remote.untrusted import Json

_DEFAULT_CONTEXT = 4096


async def is_ollama(client: RemoteClient) -> bool:
    return bool((await client.probe("/api/version"))["version"])


async def show(client: RemoteClient, model: str) -> Json:
    return await client.probe("/api/show", {"model": model}, ANSWER_S)


def capabilities(shown: Json) -> set[str]:
    """Return what a model can do. The set is empty if Ollama is too old to say."""
    return {capability.text for capability in shown["capabilities"].items}


async def chat_models(client: RemoteClient, models: Sequence[str]) -> list[str]:
    """Leave out the models that cannot chat, such as those that only embed."""
    able = map(capabilities, await asyncio.gather(*(show(client, model) for model in models)))
    return [m for m, can in zip(models, able, strict=True) if not can or "completion" in can]


async def load(client: RemoteClient, model: str, shown: Json) -> int:
    """Load a model and return its context, which Ollama sizes by its memory as it loads."""
    if shown["remote_host"]:  # it runs in Ollama's cloud, which has no small default
        return 0
    await client.probe("/api/generate", {"model": model, "stream": False}, FIRST_TOKEN_S)
    for loaded in (await client.probe("/api/ps"))["models"].items:
        if loaded["name"].text == model and loaded["context_length"].count:
            return loaded["context_length"].count
    stated = re.search(r"(?m)^num_ctx\s+(\d{1,9})$", shown["parameters"].text)
    return int(stated[1]) if stated else _DEFAULT_CONTEXT
