"""Owns a model's weights."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.engine import native
from termchat.engine.native import llama
from termchat.models.checks import explain_load_failure
from termchat.models.header import Header

_LOAD_MODES = {
    (True, False): llama.LLAMA_LOAD_MODE_MMAP,
    (True, True): llama.LLAMA_LOAD_MODE_MMAP_MLOCK,
    (False, True): llama.LLAMA_LOAD_MODE_MLOCK,
    (False, False): llama.LLAMA_LOAD_MODE_NONE,
}


class Weights:
    def __init__(
        self,
        path: Path,
        header: Header,
        options: LoadOptions,
        gpu_layers: int,
        progress: Callable[[float], bool],
        switches: Mapping[str, bool] | None = None,
    ) -> None:
        """`switches` take the place of the file's own values for those keys."""
        params = llama.llama_model_default_params()
        params.n_gpu_layers = gpu_layers
        params.load_mode = _LOAD_MODES[options.mmap, options.mlock]
        params.kv_overrides = self._overrides = _overrides(switches or {})
        params.progress_callback = self._progress = native.progress_callback(progress)
        self.handle = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.handle:
            raise explain_load_failure(path, header, native.take_errors())
        encoder = header.kind == "chat" and llama.llama_model_has_encoder(self.handle)
        if encoder or llama.llama_model_is_diffusion(self.handle):
            self.close()
            raise not_for_chat(path.name)
        self.recurrent = bool(
            llama.llama_model_is_recurrent(self.handle) or llama.llama_model_is_hybrid(self.handle)
        )
        self.window: int = llama.llama_model_n_swa(self.handle)
        """The size of its sliding window, or 0."""

    def close(self) -> None:
        llama.llama_model_free(self.handle)


def _overrides(switches: Mapping[str, bool]) -> Any:
    entries = (llama.llama_model_kv_override * (len(switches) + 1))()  # an empty key ends it
    for entry, (key, on) in zip(entries, switches.items(), strict=False):
        entry.tag, entry.key = llama.LLAMA_KV_OVERRIDE_TYPE_BOOL, key.encode()
        entry.value.val_bool = on
    return entries


def not_for_chat(name: str) -> TermchatError:
    return TermchatError(
        "model", f"{name} does not write text token by token, so it cannot chat. Choose another."
    )
