"""Race every operator of the switch at each size, on the wall clock, and name the cliffs."""

import argparse
import collections
import itertools
import statistics
import warnings
from collections.abc import Iterator

import torch

import vsum
from vsum._timing import Stopwatch, best_device, device_name

from .calls import every_call
from .switched import Cost, cost_of

CLIFF, ALLOWANCE_US = 3, 15
MIB_AT_ONCE = 2000  # the switch is slow to change, so calls are timed in batches


def _race(mib: float, seed: int, only: str) -> Iterator[tuple[str, Cost, Cost]]:
    """Each call's name, and its cost with the switch off and on."""
    device = best_device()
    stopwatch = Stopwatch(device, "wall")
    work = every_call(int(mib * 2**20) // torch.get_default_dtype().itemsize, seed)
    work = (each for each in work if only in each[0])
    while True:
        with device:
            batch = dict(itertools.islice(work, max(1, int(MIB_AT_ONCE / mib))))
        if not batch:
            return
        off = {}
        for name, call in batch.items():
            try:
                off[name] = cost_of(call, stopwatch)
            except NotImplementedError:
                print(f"torch has no {name}")
        with vsum.use_exact_reductions():
            on = {name: cost_of(batch[name], stopwatch) for name in off}
        yield from ((name, off[name], on[name]) for name in off)


def _report(sizes: list[float], rows: dict[str, list[tuple[Cost, Cost]]]) -> None:
    print(f"{'MiB':44}{''.join(f'{mib:8g}' for mib in sizes)}    time  memory")
    for name, row in rows.items():
        line = f"{name:44}{''.join(f'{off.us / on.us:8.2f}' for off, on in row)}"
        if len(sizes) > 1:
            (_, before), (_, last), growth = row[-2], row[-1], sizes[-1] / sizes[-2]
            line += f"{last.us / before.us / growth:8.2f}"
            line += f"{last.peak / before.peak / growth:8.2f}" if before.peak else ""
        print(line)
    by_size = zip(*rows.values(), strict=True)
    means = [statistics.geometric_mean(off.us / on.us for off, on in each) for each in by_size]
    print(f"{'geometric mean':44}{''.join(f'{mean:8.2f}' for mean in means)}\n")
    cliffs = [
        f"{name} at {mib:g} MiB: {on.us:.0f} µs against {off.us:.0f}"
        for name, row in rows.items()
        for mib, (off, on) in zip(sizes, row, strict=True)
        if on.us > CLIFF * off.us + ALLOWANCE_US
    ]
    print(f"{len(cliffs)} of {len(rows) * len(sizes)} take over {CLIFF} times torch's time", end="")
    print(f" and {ALLOWANCE_US} µs", *cliffs, sep="\n")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.operators",
        description=__doc__,
        epilog="A ratio is torch's time over the switch's. The last two columns are how the "
        "switch's time and memory grow between the last two sizes, over how the work does.",
    )
    add = parser.add_argument
    add("--mib", type=float, nargs="+", default=[0.004, 0.1, 2, 20, 200], help="the sizes")
    add("--dtype", default="float32", choices=["float64", "float32", "bfloat16", "float16"])
    add("--seed", type=int, default=0, help="for the shapes and the values")
    add("--only", default="", metavar="TEXT", help="the calls whose names have this in them")
    options = parser.parse_args(arguments)
    print(f"torch {torch.__version__} on {device_name(best_device())}, {options.dtype}")
    rows = collections.defaultdict(list)
    torch.set_default_dtype(getattr(torch, options.dtype))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?!vsum)")
            for mib in options.mib:
                for name, off, on in _race(mib, options.seed, options.only):
                    rows[name].append((off, on))
    finally:
        torch.set_default_dtype(torch.float32)
    _report(options.mib, rows)


if __name__ == "__main__":
    main()
