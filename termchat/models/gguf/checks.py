"""Says why a model cannot be used, before llama.cpp tries it or after it has failed."""

import re
from pathlib import Path

from termchat.core.errors import NoMemoryError, TermchatError
from termchat.core.text import one_line
from termchat.models.gguf.header import Header, Kind, read_header

Kinds = tuple[Kind, ...]
CHAT: Kinds = ("chat",)
EMBEDDING: Kinds = ("embedding",)
USABLE = CHAT + EMBEDDING
_WRONG_KIND = {
    "chat": "is a chat model, which gives no embeddings. Choose an embedding model.",
    "projector": "is a projector, which lets a model see images. Give it with --mmproj, "
    "and its model with -m.",
    "embedding": "is an embedding model, which cannot write text. Choose a chat model.",
    "adapter": "is an adapter, not a whole model. Give it with --lora, and its model with -m.",
    "other": "is a GGUF file, but no language model to chat with. Choose a chat model.",
}
_OLLAMA_ARCHITECTURES = frozenset(
    {"gptoss", "mllama", "qwen25vl", "deepseekocr", "glm4moelite", "glmocr", "olmo3"}
)
_OLLAMA_BLOB = re.compile(r"sha256-[0-9a-f]{64}")
_UNKNOWN_PART = re.compile(
    r"unknown (model architecture|pre-tokenizer type|projector type|tokenizer): '?([^'\n]*)"
)
_NO_MEMORY = re.compile(
    r"out of (?:device )?memory|OutOfDeviceMemory|(?:failed|unable) to allocate|bad_alloc|"
    r"cannot allocate memory|insufficient memory",
    re.IGNORECASE,
)


def check_model(
    path: Path, mmproj: Path | None, kinds: Kinds = CHAT
) -> tuple[Header, Header | None]:
    """Return the headers of a model and its projector, or raise the reason they cannot be used."""
    header = read_header(path)
    check_usable(path, header, kinds)
    if mmproj is None:
        return header, None
    projector = read_header(mmproj)
    if projector.kind != "projector":
        raise TermchatError(
            "model", f"{mmproj} is not a projector. Give --mmproj the model's mmproj file."
        )
    if not widths_agree(header, projector):
        raise TermchatError(
            "model",
            f"{mmproj} belongs to another model: its output is {projector.width} wide, but "
            f"{path.name} takes {header.width}. Use the projector published with this model.",
        )
    return header, projector


def wrong_kind(model: str | Path, kind: Kind) -> TermchatError:
    return TermchatError("model", f"{model} {_WRONG_KIND[kind]}")


def check_usable(path: Path, header: Header, kinds: Kinds) -> None:
    if header.kind not in kinds:
        raise wrong_kind(path, header.kind)
    if header.embedded_encoder or header.architecture in _OLLAMA_ARCHITECTURES:
        raise _ollama_only_error(path)
    if _OLLAMA_BLOB.fullmatch(path.name) and _has_ollamas_own_keys(header):
        raise _ollama_only_error(path)


def _has_ollamas_own_keys(header: Header) -> bool:
    """Detect settings that Ollama writes in a form that llama.cpp is sure to refuse."""
    sections = header.per_layer("rope.dimension_sections")
    epsilon = f"{header.architecture}.attention.layer_norm_rms_epsilon"
    return (sections is not None and len(sections) != 4) or (
        header.architecture.startswith("gemma") and epsilon not in header.metadata
    )


def widths_agree(header: Header, projector: Header) -> bool:
    return not header.width or not projector.width or header.width == projector.width


def explain_load_failure(path: Path, header: Header, native_log: str) -> TermchatError:
    """Turn the error lines that llama.cpp logged during a failed load into one message."""
    if _NO_MEMORY.search(native_log):
        return _no_memory_error(path)
    lines = [line for line in native_log.splitlines() if line.strip()]
    reason = next((line for line in lines if "error loading model" in line), None)
    if reason and _OLLAMA_BLOB.fullmatch(path.name):
        return _ollama_only_error(path, f" ({_without_log_prefix(reason)})")
    if unknown := _UNKNOWN_PART.search(native_log):
        part = unknown[1].removeprefix("model ").removesuffix(" type")
        return TermchatError(
            "model",
            f"{path.name} uses the {part} {one_line(unknown[2], 60)}, which is newer than the "
            "llama.cpp in this termchat. Update termchat, or choose another model.",
        )
    detail = _without_log_prefix(reason or lines[0]) if lines else "it gave no reason"
    return TermchatError(
        "model",
        f"llama.cpp cannot load {path.name} ({one_line(header.architecture, 40)}): {detail}. "
        "If the file is damaged, download it again.",
    )


def explain_companion_failure(path: Path, native_log: str, advice: str) -> TermchatError:
    """Turn llama.cpp's log of a failed projector or adapter load into one message."""
    if _NO_MEMORY.search(native_log):
        return _no_memory_error(path)
    reason = one_line(re.sub(r"(?m)^\w+: ", "", native_log)).rstrip(".")
    problem = f"{path.name} does not load with this model ({reason})."
    return TermchatError("model", f"{problem} {advice}")


def explain_context_failure(size: int, native_log: str) -> TermchatError:
    return (NoMemoryError if _NO_MEMORY.search(native_log) else TermchatError)(
        "model",
        f"A context of {size:,} tokens could not be made ({one_line(native_log)}). "
        "Try a smaller --ctx, or other load options.",
    )


def _no_memory_error(path: Path) -> TermchatError:
    return NoMemoryError(
        "model",
        f"There is not enough memory to load {path.name}. Close other programs, lower --ctx "
        "or --gpu-layers, or choose a smaller model or quantisation.",
    )


def _without_log_prefix(line: str) -> str:
    return one_line(re.sub(r"^(?:\w+: |error loading model[\w ]*: )+", "", line)).rstrip(".")


def _ollama_only_error(path: Path, detail: str = "") -> TermchatError:
    return TermchatError(
        "model",
        f"{path} is packed in a way that only Ollama can load{detail}. Get a standard GGUF of it "
        "with termchat pull, or chat through Ollama with --remote.",
    )
