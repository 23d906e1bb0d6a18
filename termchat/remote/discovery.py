"""Finds out which model a remote's name means, and what it can do."""

import asyncio
from dataclasses import dataclass, replace

from termchat.core.errors import TermchatError
from termchat.core.loading import Remote, RemoteModel
from termchat.core.protocol import ModelInfo
from termchat.core.text import did_you_mean, one_line, printable
from termchat.remote import ollama
from termchat.remote.client import ANSWER_S, LISTING_S, RemoteClient
from termchat.remote.server_kinds import (
    DEEPSEEK,
    GENERIC,
    LLAMA_SERVER,
    OLLAMA,
    OLLAMA_WITHOUT_THINKING,
    TERMCHAT,
    VLLM,
    ServerKind,
)
from termchat.remote.untrusted import Json

_KNOWN_OWNERS = ("termchat", "vllm", "llamacpp")
"""These servers name themselves as their models' owner. Ollama names a model's publisher."""


@dataclass
class Endpoint:
    """One model on one server."""

    client: RemoteClient
    model: str
    kind: ServerKind
    info: ModelInfo
    cuts: bool
    """Whether the server is known to cut a prompt that is too long, rather than refuse it."""


def list_models(remote: Remote) -> list[str]:
    """List a remote's chat models. This blocks for seconds, so keep it off an event loop."""

    async def ask(client: RemoteClient) -> list[str]:
        listing = await client.models(LISTING_S)
        ids = [model["id"].text for model in listing]
        return await ollama.chat_models(client, ids) if await _is_ollama(client, listing) else ids

    return asyncio.run(ask(RemoteClient(remote)))


async def discover(spec: RemoteModel) -> Endpoint:
    client = RemoteClient(spec.remote)
    listing = await client.models(ANSWER_S)
    listed = {model["id"].text: model for model in listing}
    matches = _matches(spec, list(listed))
    if is_ollama := await _is_ollama(client, listing):
        model = _pick(spec, await ollama.chat_models(client, matches))
        kind, context, text_only = await _examine_ollama(client, model)
    else:
        model = _pick(spec, matches)
        kind, context, text_only = await _examine(client, listed[model])
    name = printable(replace(spec, model=model).name)
    untagged = kind in (VLLM, GENERIC)  # the others split thinking off by default
    info = ModelInfo(
        name, context, not text_only, "remote", kind.unsupported, untagged_thinking=untagged
    )
    return Endpoint(client, model, kind, info, cuts=is_ollama and context > 0)


async def _is_ollama(client: RemoteClient, listing: list[Json]) -> bool:
    known = any(model["owned_by"].text in _KNOWN_OWNERS for model in listing)
    return not known and await ollama.is_ollama(client)


async def _examine(client: RemoteClient, model: Json) -> tuple[ServerKind, int, bool]:
    """Find the server's kind, the context's size, and whether the model is surely text-only."""
    match model["owned_by"].text:
        case "termchat":
            return TERMCHAT, model["meta"]["n_ctx"].count, not model["meta"]["vision"]
        case "vllm":
            return VLLM, model["max_model_len"].count, False
        case "llamacpp":
            props = await client.probe("/props")
            context = props["default_generation_settings"]["n_ctx"] or model["meta"]["n_ctx"]
            inputs = [item.text for item in model["architecture"]["input_modalities"].items]
            vision = "image" in inputs if inputs else props["modalities"]["vision"].value
            return LLAMA_SERVER, context.count, vision is False
    kind = DEEPSEEK if model["owned_by"].text == "deepseek" else GENERIC
    return kind, (model["context_length"] or model["context_window"]).count, False


async def _examine_ollama(client: RemoteClient, model: str) -> tuple[ServerKind, int, bool]:
    shown = await ollama.show(client, model)
    can = ollama.capabilities(shown)
    kind = OLLAMA if "thinking" in can else OLLAMA_WITHOUT_THINKING
    return kind, await ollama.load(client, model, shown), bool(can) and "vision" not in can


def _matches(spec: RemoteModel, ids: list[str]) -> list[str]:
    """List the models that a name may mean. No name may mean any."""
    where, wanted = spec.remote.name, spec.model.casefold()
    if not ids:
        raise TermchatError("remote", f"{where} lists no models. Load or pull one there first.")
    if spec.model in ids:
        return [spec.model]
    same = [id_ for id_ in ids if id_.casefold() in (wanted, f"{wanted}:latest")]
    if matches := same or [id_ for id_ in ids if wanted in id_.casefold()]:
        return matches
    hint = printable(did_you_mean(spec.model, ids)) or f" It has {one_line(', '.join(ids), 300)}."
    raise TermchatError("remote", f"{where} has no model named {one_line(spec.model, 80)}.{hint}")


def _pick(spec: RemoteModel, matches: list[str]) -> str:
    where, asked = spec.remote.name, one_line(spec.model, 80)
    if not matches:
        problem = f"{asked} on {where} cannot chat" if asked else f"No model on {where} can chat"
        raise TermchatError("remote", f"{problem}. Choose a chat model, or pull one there.")
    if asked and len(matches) > 1:
        problem = f"{asked} matches several models on {where}: {one_line(', '.join(matches), 300)}."
        raise TermchatError("remote", f"{problem} Give more of the name.")
    # Most servers tell an embedding model by its name alone.
    return min(matches, key=lambda id_: "embed" in id_.casefold())
