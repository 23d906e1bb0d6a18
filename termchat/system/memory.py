"""Gives memory back to Linux, where it would otherwise stay with the process until that ends."""

import ctypes
import mmap
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 4 * 2**20


def keep_little_in_reserve() -> None:
    """Call this before freeing much. glibc keeps up to 64 MB a thread, beyond `malloc_trim`."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)  # which then no longer adapts by itself


def return_freed_memory() -> None:
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def discard_pages(start: int, end: int) -> None:
    """Drop the whole pages between two addresses. If they are read again, they hold zeros."""
    start += -start % mmap.PAGESIZE
    end -= end % mmap.PAGESIZE
    if sys.platform == "linux" and start < end:
        pages = (ctypes.c_void_p(start), ctypes.c_size_t(end - start))
        ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED)
