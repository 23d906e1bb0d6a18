"""The list of possible next tokens that samplers narrow down."""

import ctypes
from typing import Any

import numpy as np

from termchat.core.distribution import tail_free_count
from termchat.engine.logits import FEW, Logits, largest
from termchat.engine.native import llama

_ENTRY = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_TAIL_FREE_SPAN = 1000  # beyond this the curve is flat, and adds nothing to the sum of its bends


class TokenCandidates:
    """A `llama_token_data_array` over a numpy buffer, so that both sides can work on it."""

    def __init__(self, size: int) -> None:
        self._entries = np.zeros(size, _ENTRY)
        self._ids, self._logits = self._entries["id"], self._entries["logit"]
        self._every_id = np.arange(size, dtype=np.int32)
        self._start = self._entries.ctypes.data_as(llama.llama_token_data_p)
        self._array = llama.llama_token_data_array()
        self._reference = ctypes.byref(self._array)

    def fill(self, logits: Logits, needed: int = 0) -> None:
        """`needed` says that only so many of the likeliest tokens can matter."""
        if 0 < needed <= FEW:
            best = largest(logits, needed)
            self._ids[: len(best)], self._logits[: len(best)] = best, logits[best]
            self._point_at(len(best), ordered=True)
        else:
            self._ids[:], self._logits[:] = self._every_id, logits
            self._point_at(len(logits))

    def apply(self, sampler: Any) -> None:
        llama.llama_sampler_apply(sampler, self._reference)

    def cut_tail(self, z: float) -> None:
        """Tail-free sampling, which llama.cpp no longer has."""
        live = self._live()
        best = live[np.argsort(-live["logit"], kind="stable")[:_TAIL_FREE_SPAN]]
        weights = np.exp(best["logit"] - best["logit"][0])
        count = tail_free_count((weights / weights.sum()).tolist(), z)
        self._entries[:count] = best[:count]
        self._point_at(count, ordered=True)

    def drop_impossible(self) -> None:
        live = self._live()
        kept = live[np.isfinite(live["logit"])]
        self._entries[: len(kept)] = kept
        self._point_at(len(kept), ordered=self._array.sorted)

    def selected(self) -> int:
        return int(self._array.data[self._array.selected].id)

    def _live(self) -> Any:
        # A sampler may have pointed the array at a buffer of its own.
        size = self._array.size * _ENTRY.itemsize
        address = ctypes.addressof(self._array.data.contents)
        return np.frombuffer((ctypes.c_char * size).from_address(address), _ENTRY)

    def _point_at(self, size: int, *, ordered: bool = False) -> None:
        array = self._array
        array.data, array.size, array.selected, array.sorted = self._start, size, -1, ordered
