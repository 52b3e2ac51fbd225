"""Keeping freed memory for the next tensor, in processes that run models on a CPU."""

import ctypes
import platform
from functools import cache

# glibc's numbers for the two settings.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 512 << 20
_LARGEST_KEPT_BLOCK = 32 << 20  # The most that glibc allows.


@cache
def keep_freed_memory() -> None:
    """Otherwise glibc hands large blocks back at once, and a tenth of the time goes on getting their pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
