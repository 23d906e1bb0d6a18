"""How much memory a vision projector takes, and what it asks of the model's context."""

from termchat.core.loading import LoadOptions
from termchat.models.gguf.header import Header

MAX_PIXELS = {"fast": 512 * 512, "balanced": 1000 * 1000, "full": 2048 * 2048}
WHOLE_IMAGE_BATCH = 1280
"""The batch for models that attend both ways within an image, and so need all of it at once."""
REMEMBERED_BYTES = 256 * 2**20
"""The most that is kept of the embeddings of recent images."""
_FLOAT = 4
_BYTES_PER_PIXEL = 3 * (2 + 2 * _FLOAT)
"""On its way into the encoder, an image is held twice as bytes and twice as floats."""

# llama.cpp knows these by the projector's type, so the files do not state them.
_NON_CAUSAL = frozenset({"gemma3", "gemma4v", "gemma4uv", "deepseek4v"})
_CAUSAL_GEMMA_4_WIDTHS = (1536, 2560)  # E2B and E4B
# fmt: off
_MOST_PATCHES = {
    "qwen2vl_merger": 16384, "qwen2.5vl_merger": 16384, "qwen3vl_merger": 16384, "glm4v": 16384,
    "gemma4v": 10080, "pixtral": 4096, "kimivl": 4096, "lfm2": 1024,
}
# fmt: on
"""The encoders that take an image whole, at its own size, and not in tiles of a fixed one."""


def least_batch(projector: Header | None) -> int:
    """Return the smallest batch that this projector's images need, or 0 if any will do."""
    if projector is None or (kind := _projector_type(projector)) not in _NON_CAUSAL:
        return 0
    causal = kind == "gemma4v" and projector.width in _CAUSAL_GEMMA_4_WIDTHS
    return 0 if causal else WHOLE_IMAGE_BATCH


def encoder_bytes(projector: Header | None, options: LoadOptions) -> int:
    """Sum the projector's weights and the buffer in which it encodes the largest image allowed."""
    if projector is None:
        return 0
    patch = max(projector.number("vision.patch_size"), 1)
    patches = (projector.number("vision.image_size") // patch) ** 2
    if most := _MOST_PATCHES.get(_projector_type(projector)):
        patches = min(MAX_PIXELS[options.image_detail] // patch**2, most)
    per_patch = 6 * projector.number("vision.embedding_length")
    per_patch += projector.number("vision.feed_forward_length")
    return projector.size + patches * per_patch * _FLOAT


def image_bytes(projector: Header | None, options: LoadOptions, ctx: int) -> int:
    """Sum what stays in RAM: the last image's pixels, and a full context of image embeddings."""
    if projector is None:
        return 0
    embeddings = min(ctx * projector.width * _FLOAT, REMEMBERED_BYTES)
    return MAX_PIXELS[options.image_detail] * _BYTES_PER_PIXEL + embeddings


def _projector_type(projector: Header) -> str:
    return projector.text("clip.projector_type") or projector.text("clip.vision.projector_type")
