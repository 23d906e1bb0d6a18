"""Describes models in Ollama's terms."""

import json
import math
from typing import Any

from termchat.core.loading import LocalModel
from termchat.core.sampling import SAMPLING
from termchat.core.thinking_dialects import thinks
from termchat.models.catalog.catalog import ModelEntry
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.runtime.models.resolver import ResolvedModel
from termchat.server.residency import ResidentModel
from termchat.server.served_models import modified_at
from termchat.system.cache import digest


def tag(name: str, entry: ModelEntry) -> dict[str, Any]:
    """Make an item of `/api/tags`."""
    changed = modified_at(entry).isoformat()
    return {
        "name": name,
        "model": name,
        "modified_at": changed,
        "size": entry.size,
        "digest": digest(name, entry.size, changed),  # hashing the content would take minutes
        "details": _details(entry.header),
    }


def process(name: str, resident: ResidentModel) -> dict[str, Any]:
    """Make an item of `/api/ps`. Its size is the estimate of its memory, with the context full."""
    entry, info, spec = resident.handle.resolved.entry, resident.handle.info, resident.handle.spec
    assert entry and info and isinstance(spec, LocalModel), "only local models are served"
    size = fit.estimate(entry.header, entry.projector, spec.options, info.context)
    return tag(name, entry) | {
        "size": size,
        "size_vram": size if info.device == "GPU" else 0,
        "expires_at": resident.expires_at.isoformat(),
        "context_length": info.context,
    }


def description(resolved: ResolvedModel) -> dict[str, Any]:
    """Make the answer of `/api/show`."""
    entry, spec = resolved.entry, resolved.spec
    assert entry and isinstance(spec, LocalModel), "only local models are served"
    sampling = {**resolved.recommended, **resolved.configured}
    options = {_option_name(name): value for name, value in sampling.items()}
    options |= {"num_ctx": spec.options.ctx} if spec.options.ctx else {}
    lines = [
        f"{name:<30} {json.dumps(item, ensure_ascii=False)}"
        for name, value in options.items()
        for item in (value if isinstance(value, tuple) else [value])
    ]
    shown = {
        "details": _details(entry.header),
        "model_info": _metadata(entry.header),
        "template": entry.header.template,
        "parameters": "\n".join(lines),
        "modelfile": "",
        "license": entry.header.text("general.license"),
        "capabilities": capabilities(entry),
        "modified_at": modified_at(entry).isoformat(),
    }
    return shown | ({"projector_info": _metadata(entry.projector)} if entry.projector else {})


def capabilities(entry: ModelEntry) -> list[str]:
    if entry.header.kind == "embedding":
        return ["embedding"]
    able = {
        "completion": True,
        "tools": True,  # a template that has none gets the prompted format
        "vision": entry.mmproj is not None,
        "thinking": thinks(entry.header.template),
    }
    return [name for name, has in able.items() if has]


def _option_name(name: str) -> str:
    return "num_predict" if name == "max_tokens" else SAMPLING[name].http or name


def _details(header: Header) -> dict[str, Any]:
    billions = header.parameters / 10**9
    return {
        "format": "gguf",
        "family": header.architecture,
        "families": [header.architecture],
        "parameter_size": f"{billions:.1f}B" if billions >= 1 else f"{billions * 1000:.0f}M",
        "quantization_level": header.quantisation,
    }


def _metadata(header: Header) -> dict[str, Any]:
    """Pick the model's own single values. Other keys may hold paths on its maker's machine."""
    own = ("general.", "tokenizer.ggml.", f"{header.architecture}.")
    values = {
        key: value
        for key, value in header.metadata.items()
        if key.startswith(own)
        and (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)))
    }
    return values | {"general.parameter_count": header.parameters}
