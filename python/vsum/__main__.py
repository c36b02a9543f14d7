"""Sum the leaderboard's 52,428,800 values with vsum and with torch; show value, error and time."""

import argparse
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

import vsum

from ._loader import has_cuda
from ._timing import RANKED_SIZE, Stopwatch, best_device, device_name, leaderboard_input


def _show(title: str, x: Tensor) -> None:
    out = torch.empty(1, device=x.device)
    calls: dict[str, Callable[[], Tensor]] = {
        "torch.ops.vsum.sum": lambda: torch.ops.vsum.sum(x, out),
        "torch.sum": lambda: torch.sum(x),
        "x.double().sum()": lambda: x.double().sum(),
    }
    stopwatch = Stopwatch(x.device)
    truth = vsum.sum(x, dtype=torch.float64).item()
    print(f"\n{title:<22}{'value (fp32)':>20}{'error':>12}{'time (µs)':>12}")
    for name, call in calls.items():
        value = call().float().item()
        time = statistics.median(stopwatch(call)[0] for _ in range(31 if x.is_cuda else 5))
        print(f"  {name:<20}{value:>20.4f}{abs(value - truth):>12.3g}{time:>12.1f}")


def _main() -> None:
    argparse.ArgumentParser(prog="python -m vsum", description=__doc__).parse_args()
    if not has_cuda():
        print("This install is CPU-only: nvcc was not found when it was built.")
    device = best_device()
    print(f"vsum {vsum.__version__}: {RANKED_SIZE:,} fp32 values on {device_name(device)}.")
    print("Error is the distance from the true sum. No fp32 value is nearer than vsum's.")
    x = leaderboard_input(RANKED_SIZE, 0, device)
    _show("leaderboard data", x)
    x.sub_(x.mean())
    x[0], x[-1] = 2.0**60, -(2.0**60)
    _show("centred, with ±2^60", x)


if __name__ == "__main__":
    _main()
