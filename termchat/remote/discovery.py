"""Finds out which model a remote's name means, and what it can do."""

from dataclasses import dataclass, replace

from termchat.core.errors import TermchatError
from termchat.core.loading import RemoteModel
from termchat.core.protocol import ModelInfo
from termchat.core.text import did_you_mean, one_line, printable
from termchat.remote.client import ANSWER_S, RemoteClient
from termchat.remote.server_kinds import (
    GENERIC,
    LLAMA_SERVER,
    OLLAMA,
    OLLAMA_WITHOUT_THINKING,
    TERMCHAT,
    VLLM,
    ServerKind,
)
from termchat.remote.untrusted import Json


@dataclass(frozen=True)
class Endpoint:
    """One model on one server."""

    client: RemoteClient
    model: str
    kind: ServerKind
    info: ModelInfo


async def discover(spec: RemoteModel) -> Endpoint:
    client = RemoteClient(spec.remote)
    listed = {model["id"].text: model for model in await client.models(ANSWER_S)}
    model = _pick(spec, list(listed))
    kind, context, text_only = await _examine(client, listed[model])
    name = printable(replace(spec, model=model).name)
    info = ModelInfo(name, context, not text_only, "remote", kind.unsupported)
    return Endpoint(client, model, kind, info)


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
    if not (await client.probe("/api/version"))["version"]:
        return GENERIC, (model["context_length"] or model["context_window"]).count, False
    shown = await client.probe("/api/show", {"model": model["id"].text})
    can = {capability.text for capability in shown["capabilities"].items}
    kind = OLLAMA if "thinking" in can else OLLAMA_WITHOUT_THINKING
    return kind, 0, bool(can) and "vision" not in can


def _pick(spec: RemoteModel, ids: list[str]) -> str:
    where, wanted = spec.remote.name, spec.model.casefold()
    if not ids:
        raise TermchatError("remote", f"{where} lists no models. Load or pull one there first.")
    if not wanted or spec.model in ids:
        return spec.model or ids[0]
    same = [id_ for id_ in ids if id_.casefold() in (wanted, f"{wanted}:latest")]
    matches = same or [id_ for id_ in ids if wanted in id_.casefold()]
    if len(matches) == 1:
        return matches[0]
    asked, shown = one_line(spec.model, 80), one_line(", ".join(matches or ids), 300)
    if matches:
        problem = f"{asked} matches several models on {where}: {shown}. Give more of the name."
    else:
        hint = printable(did_you_mean(spec.model, ids)) or f" It has {shown}."
        problem = f"{where} has no model named {asked}.{hint}"
    raise TermchatError("remote", problem)
