"""Tunes the C allocator for training on the CPU."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MAX_MMAP_THRESHOLD = 32 << 20


def retain_freed_memory() -> None:
    """Keep glibc from returning a step's activations to the system, which costs a page fault for each 4 kB reused."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD)
