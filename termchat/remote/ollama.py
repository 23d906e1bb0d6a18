"""Asks Ollama for what OpenAI's protocol does not tell."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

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


async def keeps_every_message(client: RemoteClient, body: dict[str, Any]) -> bool | None:
    """Whether all of a request's messages fit, or None if that cannot be told.

    Ollama leaves out the oldest that do not, so then the first makes no difference to its prompt.
    """

    async def render(messages: list[dict[str, Any]]) -> str:
        dry_run = {"stream": False, "max_tokens": 1, "_debug_render_only": True}
        request = body | dry_run | {"messages": messages}
        answer = await client.probe("/v1/chat/completions", request, FIRST_TOKEN_S)
        return answer["_debug_info"]["rendered_template"].text

    system = [message for message in body["messages"] if message["role"] == "system"]
    _, *later = body["messages"][len(system) :]
    if later and (whole := await render(body["messages"])):
        return whole != await render([*system, *later])
    return None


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
