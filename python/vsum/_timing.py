"""The vectorsum_v2 leaderboard's input and stopwatch, for the demo and the benchmarks."""

import time
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from ._loader import has_cuda

RANKED_SIZE = 52_428_800

Result = TypeVar("Result")


def leaderboard_input(size: int, seed: int, device: torch.device) -> Tensor:
    """Normal noise times a scale in [0.1, 10), plus an offset in [-100, 100)."""
    generator = torch.Generator(device).manual_seed(seed)
    scale, offset = torch.rand(2, generator=generator, device=device)
    noise = torch.randn(size, generator=generator, device=device)
    return noise.mul_(0.1 + 9.9 * scale).add_(200 * offset - 100)


def best_device() -> torch.device:
    return torch.device("cuda" if has_cuda() and torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"the CPU, {torch.get_num_threads()} threads"


class Stopwatch:
    """Times one call. On CUDA: between two events, behind a fill that leaves L2 cold and dirty."""

    def __init__(self, device: torch.device) -> None:
        self._filler = None
        if device.type == "cuda":
            self._filler = torch.empty(2**25, dtype=torch.int64, device=device)  # 256 MiB
            self(lambda: None)  # the first fill and events are slow, and no contender's fault

    def __call__(self, call: Callable[[], Result]) -> tuple[float, Result]:
        """Microseconds, and what the call returned."""
        if self._filler is None:
            began = time.perf_counter()
            result = call()
            return (time.perf_counter() - began) * 1e6, result
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        self._filler.fill_(42)
        start.record()
        result = call()
        end.record()
        torch.cuda.synchronize()
        return start.elapsed_time(end) * 1e3, result
