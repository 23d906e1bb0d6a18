"""How much memory each layer of a model keeps about the context."""

from termchat.core.loading import LoadOptions
from termchat.models.gguf.header import Header

ROLLBACK = 7
"""How many drafted tokens a hybrid model can take back. Each costs a copy of its state."""
_MOST_CHECKPOINTS = 12
_MOST_CHECKPOINT_BYTES = 2**30
_MAX_LAYERS = 1024
_PADDING = 256
_BYTES_PER_VALUE = {"f16": 2, "q8_0": 34 / 32, "q4_0": 18 / 32}
_FLOAT = 4

# llama.cpp knows these by architecture, so the files need not state them.
# fmt: off
_FULL_LAYER_EVERY = {
    "gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4, "cohere2moe": 4,
    "olmo2": 4, "exaone4": 4, "exaone-moe": 4, "afmoe": 4, "plamo3": 8, "mellum": 4,
    "smallthinker": 4, "laguna": 4,
}
_ROLLS_BACK = {
    "qwen35", "qwen35moe", "qwen4exp", "lfm2", "lfm2moe", "nemotron_h", "nemotron_h_moe",
    "kimi-k3", "deepseek4", "glm5-next", "bailingmoe3",
}
# fmt: on
_ATTENTION_EVERY = {"qwen3next": 4, "qwen35": 4, "qwen35moe": 4}


def padded(cells: int) -> int:
    return -(-cells // _PADDING) * _PADDING


def state_sizes(header: Header, ctx: int, options: LoadOptions, batch: int) -> list[int]:
    """List the bytes of each layer's KV cache or recurrent state."""
    sequences = options.parallel or 1
    window = padded(min(header.number("attention.sliding_window") * sequences + batch, ctx))
    copies = 1 + ROLLBACK * (options.speculate and header.architecture in _ROLLS_BACK)
    return _layer_sizes(header, options, full=padded(ctx), window=window, states=sequences * copies)


def most_checkpoints(size: int) -> int:
    """Return how many checkpoints of `size` bytes a sequence keeps."""
    return min(max(2, _MOST_CHECKPOINT_BYTES // max(1, size)), _MOST_CHECKPOINTS)


def checkpoint_bytes(header: Header, ctx: int, options: LoadOptions) -> int:
    """Size a long conversation's checkpoints, each a copy of its recurrent states and windows."""
    window = min(header.number("attention.sliding_window"), ctx)
    size = sum(_layer_sizes(header, options, full=0, window=window, states=1))
    return size * most_checkpoints(size)


def _layer_sizes(
    header: Header, options: LoadOptions, *, full: int, window: int, states: int
) -> list[int]:
    """Size each layer, given the cells of a `full` and a sliding layer, and the `states` kept."""
    layers = min(header.number("block_count"), _MAX_LAYERS)
    layers -= min(header.number("nextn_predict_layers"), layers)
    with_own_cache = layers - header.number("attention.shared_kv_layers")
    recurrent = _recurrent_values(header) * _FLOAT * states
    head = {slides: _head_values(header, slides) for slides in (False, True)}
    # Falcon-H1 runs attention and a state space side by side in every layer.
    side_by_side = header.architecture == "falcon-h1"
    sizes = []
    for layer, (heads, slides) in enumerate(
        zip(_kv_heads(header, layers), _sliding(header, layers), strict=True)
    ):
        cells = 0 if layer >= with_own_cache else window if slides else full
        cache = int(cells * heads * head[slides] * _BYTES_PER_VALUE[options.kv_type])
        sizes.append(cache + (recurrent if side_by_side or not heads else 0))
    return sizes


def _repeated(values: list[int], layers: int) -> list[int]:
    return [values[layer % len(values)] for layer in range(layers)]


def _kv_heads(header: Header, layers: int) -> list[int]:
    """List each layer's KV heads. A recurrent layer has none."""
    if header.number("wkv.head_size"):
        return [0] * layers
    uniform = header.number("attention.head_count_kv") or header.number("attention.head_count")
    heads = _repeated(header.per_layer("attention.head_count_kv") or [uniform], layers)
    if flags := header.per_layer("attention.recurrent_layers"):
        return [0 if flag else n for n, flag in zip(heads, _repeated(flags, layers), strict=True)]
    every = header.number("full_attention_interval") or _ATTENTION_EVERY.get(header.architecture, 1)
    return [0 if (layer + 1) % every else n for layer, n in enumerate(heads)]


def _sliding(header: Header, layers: int) -> list[bool]:
    if not header.number("attention.sliding_window"):
        return [False] * layers
    if flags := header.per_layer("attention.sliding_window_pattern"):
        return [bool(flag) for flag in _repeated(flags, layers)]
    stated = header.number("attention.sliding_window_pattern")
    every = stated or _FULL_LAYER_EVERY.get(header.architecture, 1)
    return [bool((layer + 1) % every) for layer in range(layers)]


def _head_values(header: Header, slides: bool) -> int:
    """Count the numbers that one head keeps for one token: its key and its value."""
    usual = header.width // max(header.number("attention.head_count"), 1)

    def length(of: str) -> int:
        own = header.number(f"attention.{of}_length_swa") if slides else 0
        return own or header.number(f"attention.{of}_length") or usual

    latent = header.number("attention.key_length_mla")  # then the value is a part of the key
    return length("key") + (0 if latent else length("value"))


def _recurrent_values(header: Header) -> int:
    if head := header.number("wkv.head_size"):
        return header.width * (head + (header.number("token_shift_count") or 2))
    if taps := header.number("shortconv.l_cache"):
        return header.width * (taps - 1)
    inner, state = header.number("ssm.inner_size"), header.number("ssm.state_size")
    channels = inner + 2 * header.number("ssm.group_count") * state
    return max(header.number("ssm.conv_kernel") - 1, 0) * channels + inner * state
