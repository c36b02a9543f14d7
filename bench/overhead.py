"""What calls cost where the data is too small to matter: host time, and a list of small tensors."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import vsum

from .contenders import SUBMISSION, Contender

Calls = dict[str, Callable[[], object]]


def _medians(calls: Calls, repeats: int, wait: bool) -> dict[str, float]:
    """Microseconds a call on the host's clock, with or without the wait for the device."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(41):
        for name, call in calls.items():
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(repeats):
                call()
            if wait:
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - began) / repeats * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def _host_time(size: int, field: list[Contender]) -> dict[str, float]:
    x, out = torch.randn(size, device="cuda"), torch.empty(1, device="cuda")
    calls: Calls = {
        "vsum op": lambda: torch.ops.vsum.sum(x, out),
        "vsum.sum": lambda: vsum.sum(x),
        "torch.sum": lambda: torch.sum(x),
        **{c.name: partial(c.kernel, (x, out)) for c in field if c.name == SUBMISSION},
    }
    return _medians(calls, repeats=200, wait=False)  # too few to fill the launch queue


def _small_tensors() -> dict[str, float]:
    tensors = [torch.randn(100 + 4 * i, device="cuda") for i in range(1000)]
    accumulator = vsum.Accumulator("cuda")

    def accumulate() -> torch.Tensor:
        accumulator.reset()
        accumulator.add(tensors)
        return accumulator.result()

    calls: Calls = {
        "Accumulator.add": accumulate,
        "stack of torch.sum": lambda: torch.stack([t.sum() for t in tensors]).sum(),
    }
    return _medians(calls, repeats=1, wait=True)


def measure(field: list[Contender]) -> dict[str, dict[str, float]]:
    return {
        **{f"host time of a call, {n:,} elements": _host_time(n, field) for n in (1024, 1638400)},
        "1,000 tensors of 100 to 4,096 elements, to the result": _small_tensors(),
    }
