"""Owns a model's weights."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.engine.native import devices, library
from termchat.engine.native.library import llama
from termchat.models.gguf.adapters import adapters_in
from termchat.models.gguf.checks import explain_companion_failure, explain_load_failure
from termchat.models.gguf.header import EXPERT_TENSORS, Header
from termchat.models.memory.offload import Offload

_LOAD_MODES = {
    (True, False): llama.LLAMA_LOAD_MODE_MMAP,
    (True, True): llama.LLAMA_LOAD_MODE_MMAP_MLOCK,
    (False, True): llama.LLAMA_LOAD_MODE_MLOCK,
    (False, False): llama.LLAMA_LOAD_MODE_NONE,
}


class _BufferOverride(ctypes.Structure):
    """Says where the tensors whose names match a pattern are kept."""

    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class Weights:
    """Owns a llama.cpp model with its LoRA adapters, which llama.cpp frees together."""

    def __init__(
        self,
        path: Path,
        header: Header,
        options: LoadOptions,
        offload: Offload,
        progress: Callable[[float], bool],
        switches: Mapping[str, bool] | None = None,
    ) -> None:
        """Load the weights. `switches` override the file's own values for those keys."""
        params = llama.llama_model_default_params()
        params.n_gpu_layers = offload.layers
        # Left to choose, llama.cpp would prefill on a GPU even with no layer there.
        self.gpus = devices.device_list(offload.gpus)
        self._kept_on_cpu = _cpu_expert_overrides(offload.cpu_experts)
        params.devices = ctypes.addressof(self.gpus)
        params.tensor_buft_overrides = ctypes.addressof(self._kept_on_cpu)
        # llama.cpp's automatic mode asks the devices too, but it cannot lock.
        mapped = options.mmap and all(map(devices.suits_mapping, offload.gpus))
        params.load_mode = _LOAD_MODES[mapped, options.mlock]
        params.kv_overrides = self._metadata_overrides = _metadata_overrides(switches or {})
        params.progress_callback = self._progress = library.progress_callback(progress)
        self.handle = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.handle:
            raise explain_load_failure(path, header, library.pop_errors())
        try:
            encoder = header.kind == "chat" and llama.llama_model_has_encoder(self.handle)
            if encoder or llama.llama_model_is_diffusion(self.handle):
                raise not_for_chat(path.name)
            self._adapters = [
                (self._load_adapter(each.path), each.scale) for each in adapters_in(options)
            ]
        except TermchatError:
            self.close()
            raise
        self.recurrent = bool(
            llama.llama_model_is_recurrent(self.handle) or llama.llama_model_is_hybrid(self.handle)
        )
        self.window: int = llama.llama_model_n_swa(self.handle)
        """The size of its sliding window, or 0."""

    def close(self) -> None:
        llama.llama_model_free(self.handle)

    def apply_adapters(self, context: Any) -> None:
        count = len(self._adapters)
        handles = (llama.llama_adapter_lora_p_ctypes * count)(*(h for h, _ in self._adapters))
        scales = (ctypes.c_float * count)(*(scale for _, scale in self._adapters))
        llama.llama_set_adapters_lora(context, handles, count, scales)

    def _load_adapter(self, path: Path) -> Any:
        if handle := llama.llama_adapter_lora_init(self.handle, os.fsencode(path)):
            return handle
        way_out = "Choose the model that it was trained on."
        raise explain_companion_failure(path, library.pop_errors(), way_out)


def _cpu_expert_overrides(layers: Sequence[int]) -> Any:
    entries = (_BufferOverride * 2)()  # an empty pattern ends it
    if layers:
        pattern = rf"^blk\.({'|'.join(map(str, layers))})\.{EXPERT_TENSORS}"
        entries[0] = _BufferOverride(pattern.encode(), devices.cpu_buffer_type())
    return entries


def _metadata_overrides(switches: Mapping[str, bool]) -> Any:
    entries = (llama.llama_model_kv_override * (len(switches) + 1))()  # an empty key ends it
    for entry, (key, on) in zip(entries, switches.items(), strict=False):
        entry.tag, entry.key = llama.LLAMA_KV_OVERRIDE_TYPE_BOOL, key.encode()
        entry.value.val_bool = on
    return entries


def not_for_chat(name: str) -> TermchatError:
    return TermchatError(
        "model", f"{name} does not write text token by token, so it cannot chat. Choose another."
    )
