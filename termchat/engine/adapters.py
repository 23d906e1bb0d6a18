"""Applies LoRA adapters. llama.cpp frees them with the weights."""

import ctypes
import os
from collections.abc import Sequence
from typing import Any

from termchat.engine import native
from termchat.engine.native import llama
from termchat.models.gguf.adapters import Adapter
from termchat.models.gguf.checks import explain_companion_failure


class LoraAdapters:
    """A model's adapters in memory, for each context that is made of it."""

    def __init__(self, model: Any, adapters: Sequence[Adapter]) -> None:
        self._handles = (llama.llama_adapter_lora_p_ctypes * len(adapters))()
        self._scales = (ctypes.c_float * len(adapters))(*(each.scale for each in adapters))
        for index, (path, _) in enumerate(adapters):
            handle = llama.llama_adapter_lora_init(model, os.fsencode(path))
            if not handle:
                way_out = "Choose the model that it was trained on."
                raise explain_companion_failure(path, native.take_errors(), way_out)
            self._handles[index] = handle

    def apply(self, context: Any) -> None:
        llama.llama_set_adapters_lora(context, self._handles, len(self._handles), self._scales)
