"""Gives memory back to Linux, where it would otherwise stay with the process until that ends."""

import ctypes
import mmap
import sys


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
