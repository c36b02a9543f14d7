"""Fills the cache of GPU kernels before a program needs them. It needs no GPU and no driver."""

import ctypes
import multiprocessing
import os
import re
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ._loader import library

# Patterns for the names of cards, and their compute capabilities.
_CARDS = {
    r"T4|RTX20\d\d": 75,
    r"A[18]00|A30": 80,
    r"A2|A10G?|A16|A40|RTXA\d000|RTX30\d\d": 86,
    r"L4|L20|L40S?|RTX40\d\d|RTX\d000ADA": 89,
    r"H[128]00|H20|GH200": 90,
    r"G?B200": 100,
    r"G?B300": 103,
    r"RTX50\d\d|RTXPRO\d000": 120,
    r"GB10": 121,
}


def capability_of(card: str) -> int:
    """90 for "H100", "NVIDIA H100 80GB HBM3", "sm_90" or "9.0"."""
    if number := re.fullmatch(r"(?:sm_)?(\d\d?)\.?(\d)", card.lower()):
        return int(number[1] + number[2])
    words = re.findall(r"[A-Z\d]+", card.upper())
    for count in 3, 2, 1:
        for first in range(len(words)):
            name = "".join(words[first : first + count])
            for pattern, capability in _CARDS.items():
                if re.fullmatch(pattern, name):
                    return capability
    raise ValueError(f"vsum: no card is known as {card!r}; give its compute capability, as in 9.0")


def common_kernels(capability: int) -> list[str]:
    kernels: list[bytes] = []
    visit = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(kernels.append)
    library.vsum_private_cuda_list_kernels(capability, visit)
    return [kernel.decode() for kernel in dict.fromkeys(kernels)]


def _compile(capability: int, kernel: str) -> None:
    kept = ctypes.c_int32()
    if status := library.vsum_private_cuda_compile(capability, kernel.encode(), ctypes.byref(kept)):
        library.vsum_status_message.restype = ctypes.c_char_p
        raise RuntimeError(library.vsum_status_message(status).decode())
    if not kept:
        raise RuntimeError(
            "vsum: cannot write to the cache of kernels; set TORCH_EXTENSIONS_DIR to a folder that "
            "you can write, on a disk with room"
        )


def compile_kernels(capability: int, kernels: Iterable[str]) -> None:
    """Skips those that the cache has. It takes processes, as NVRTC parses one source at a time."""
    cores, forking = len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(cores, forking) as pool:
        list(pool.map(partial(_compile, capability), kernels))
