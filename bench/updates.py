"""Time small scatter sums into a large table, with the switch off and on.

A time is a call's share of a run of calls, on the wall clock, so the host's part counts too.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import vsum
from vsum._timing import Stopwatch, best_device, device_name

from .scatters import SPREADS

CALLS, ROUNDS = 20, 5
UPDATES: dict[str, Callable[[Tensor, Tensor, Tensor], Callable[[], Tensor]]] = {
    "index_add_": lambda x, index, terms: partial(x.index_add_, 0, index, terms),
    "index_put_": lambda x, index, terms: partial(x.index_put_, (index,), terms, accumulate=True),
}


def _time(call: Callable[[], Tensor], stopwatch: Stopwatch) -> float:
    def run() -> None:
        for _ in range(CALLS):
            call()

    run()
    return statistics.median(stopwatch(run)[0] for _ in range(ROUNDS)) / CALLS


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.updates", description=__doc__)
    parser.add_argument("--mib", type=float, default=2048, help="the table's size (default: 2048)")
    parser.add_argument("--seed", type=int, default=0, help="for other indices")
    options = parser.parse_args(arguments)
    device = best_device()
    stopwatch, table = (
        Stopwatch(device, "wall"),
        torch.zeros(int(options.mib * 2**18), device=device),
    )
    torch.manual_seed(options.seed)
    print(f"µs on {device_name(device)}, with the switch off and then on")
    print(" " * 32 + "".join(f"{each:>18}" for each in UPDATES))
    for width in 1, 16, 128:
        x = table if width == 1 else table.view(-1, width)
        for rows in [each for each in (16, 256, 1024, 4096, 32_768, 262_144) if 8 * each <= len(x)]:
            for spread in "uniform", "Zipf":
                shares = torch.rand(rows, device=device, dtype=torch.float64)
                index, terms = SPREADS[spread](shares, len(x)), torch.randn_like(x[:rows])
                print(f"{rows:>10,} rows of {width:<4} {spread:8}", end="")
                for update in UPDATES.values():
                    for mode in False, True:
                        with vsum.use_exact_reductions(mode):
                            print(f"{_time(update(x, index, terms), stopwatch):9.1f}", end="")
                print(flush=True)


if __name__ == "__main__":
    main()
