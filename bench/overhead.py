"""What calls cost where the data is too small to matter: host time, and a list of small tensors."""

from collections.abc import Callable
from functools import partial

import torch

import vsum
from vsum._timing import Stopwatch

from .contenders import Field
from .row import SUBMISSION

Calls = dict[str, Callable[[], object]]

RUNS = 41
REPEATS = 200  # too few to fill the launch queue


def _repeat(call: Callable[[], object]) -> None:
    for _ in range(REPEATS):
        call()


def time_on_the_host(calls: Calls, device: torch.device) -> dict[str, float]:
    repeated = {name: partial(_repeat, call) for name, call in calls.items()}
    times = Stopwatch(device, "host").medians(repeated, RUNS)
    return {name: us / REPEATS for name, us in times.items()}


def _host_time(size: int, field: Field) -> dict[str, float]:
    x, out = torch.randn(size, device="cuda"), torch.empty(1, device="cuda")
    calls: Calls = {
        "vsum op": lambda: torch.ops.vsum.sum(x, out),
        "vsum.sum": lambda: vsum.sum(x),
        "torch.sum": lambda: torch.sum(x),
    }
    if SUBMISSION in field.entries:
        calls[SUBMISSION] = partial(field.entries[SUBMISSION], (x, out))
    return time_on_the_host(calls, x.device)


def _host_time_of_the_family() -> dict[str, float]:
    x = torch.randn(32, 32, device="cuda")
    row = x.flatten()
    calls: Calls = {
        "vsum.sum(x, 1)": lambda: vsum.sum(x, 1),
        "torch.sum(x, 1)": lambda: torch.sum(x, 1),
        "vsum.vector_norm": lambda: vsum.vector_norm(x),
        "torch.linalg.vector_norm": lambda: torch.linalg.vector_norm(x),
        "vsum.dot": lambda: vsum.dot(row, row),
        "torch.dot": lambda: torch.dot(row, row),
    }
    return time_on_the_host(calls, x.device)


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
    return Stopwatch(tensors[0].device, "wall").medians(calls, RUNS)


def measure(field: Field) -> dict[str, dict[str, float]]:
    return {
        **{f"host time of a call, {n:,} elements": _host_time(n, field) for n in (1024, 1638400)},
        "host time of a call, 32 × 32 elements": _host_time_of_the_family(),
        "1,000 tensors of 100 to 4,096 elements, to the result": _small_tensors(),
    }
