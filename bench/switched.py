"""Times one call with the switch off and on."""

import dataclasses
import statistics
from collections.abc import Callable

import torch

import vsum
from vsum._timing import Stopwatch

RUNS, ENOUGH_US = 7, 30_000


@dataclasses.dataclass
class Cost:
    us: float
    peak: int  # bytes that the call took at once, on CUDA


def cost_of(call: Callable[[], object], stopwatch: Stopwatch) -> Cost:
    peak = 0
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        peak -= torch.cuda.memory_allocated()
    call()
    if torch.cuda.is_available():
        peak += torch.cuda.max_memory_allocated()
    times: list[float] = []
    while len(times) < RUNS and sum(times) < ENOUGH_US:
        times.append(stopwatch(call)[0])
    return Cost(statistics.median(times), peak)


def off_and_on(call: Callable[[], object], stopwatch: Stopwatch) -> str:
    """Three columns: torch's µs, the switch's, and their ratio."""
    times = []
    for mode in False, True:
        with vsum.use_exact_reductions(mode):
            try:
                times.append(cost_of(call, stopwatch).us)
            except NotImplementedError:
                return f"{'torch has none':>24}"
    return f"{times[0]:9.0f}{times[1]:8.0f}{times[0] / times[1]:7.2f}"
