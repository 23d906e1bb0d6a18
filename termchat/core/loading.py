"""Names a model to load, and holds the table of options for loading it."""

from dataclasses import dataclass, field
from pathlib import Path

from termchat.core.parameters import Table, parameter


# fmt: off
@dataclass(frozen=True)
class LoadOptions:
    """How to load a model. Each field is also a flag, a config key and a control in the picker."""

    ctx: int = parameter(
        0, "Context", "Context size in tokens; auto chooses from the model and free memory.",
        limits=(0, 2**24), slider=(0, 131072), step=2048, words={0: "auto"})
    threads: int = parameter(
        0, "Threads", "CPU threads; auto uses the performance cores.",
        limits=(0, 512), slider=(0, 32), words={0: "auto"})
    gpu_layers: int = parameter(
        -1, "GPU layers", "Layers to put on the GPU; auto takes as many as fit.",
        limits=(-1, 1000), slider=(-1, 100), words={-1: "auto"})
    batch: int = parameter(
        0, "Batch", "Prompt tokens read at a time; auto chooses by device.",
        limits=(0, 8192), slider=(0, 2048), step=32, words={0: "auto"})
    parallel: int = parameter(
        0, "Parallel", "How many replies may be written at once; auto chooses from free memory.",
        limits=(0, 64), slider=(0, 16), words={0: "auto"})
    kv_type: str = parameter(
        "f16", "KV type", "Precision of the context's memory; q8_0 halves its size.",
        choices=("f16", "q8_0", "q4_0"))
    flash_attention: str = parameter(
        "auto", "Flash attn.", "Auto chooses by device.",
        choices=("auto", "on", "off"))
    image_detail: str = parameter(
        "balanced", "Image detail", "More detail costs more tokens and time.",
        choices=("fast", "balanced", "full"))
    mmap: bool = parameter(True, "Map file", "Map the model's file instead of reading it.")
    mlock: bool = parameter(False, "Lock in RAM", "Keep the model from being swapped out.")
    speculate: bool = parameter(
        True, "Speculate", "Draft tokens from text already in the context.")
    template: str = parameter(
        "", "Template", "A built-in format's name, a Jinja file, or none for raw text.")
    lora: tuple[str, ...] = parameter(
        (), "LoRA", "A LoRA adapter to apply, as FILE or FILE:SCALE.")
# fmt: on


LOADING = Table(LoadOptions)


@dataclass(frozen=True)
class Remote:
    """An OpenAI-compatible endpoint that the user has named."""

    name: str
    url: str
    key_env: str = "TERMCHAT_REMOTE_KEY"
    """The environment variable that holds its key. The key itself is never stored."""


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    mmproj: Path | None = None
    options: LoadOptions = field(default_factory=LoadOptions)
    embedding: bool = False
    """Whether it turns text into vectors, rather than chats."""


@dataclass(frozen=True)
class RemoteModel:
    remote: Remote
    model: str
    """The server's id for the model; empty for the first that the server lists."""
    parallel: int = 0
    """How many requests it is sent at once; 0 for the usual number."""

    @property
    def name(self) -> str:
        return f"{self.model}@{self.remote.name}"


ModelSpec = LocalModel | RemoteModel
