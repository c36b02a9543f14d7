"""Race vsum against other sums under the vectorsum_v2 leaderboard's protocol.

Only the fill of L2 hides the host's time, so it needs a quiet host. Each contender has five turns,
each of which starts with a run that is not timed, for 100 runs in all. A file is given the modules
`task` and `utils`; one that fails or is wrong is reported, and the rest go on. Without a GPU, the
CPU back end races torch.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from vsum._timing import RANKED_SIZE, best_device, device_name

from . import command, entries, native, overhead
from .case import Case
from .contenders import OTHERS, Field
from .row import CUB, FLOOR, SUBMISSION, Row
from .values import LEADERBOARD

TEST_SIZES = [1023, 1024, 1025, 2048, 4096]
BENCHMARK_SIZES = [1_638_400 * 2**k for k in range(6)]

Sum = partial(Case, "sum", values=LEADERBOARD, clock="leaderboard")
vector = partial(torch.empty, device="meta")


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = command.parser("bench", __doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="more contenders, each defining custom_kernel")
    add("--ranked", action="store_true", help="a fresh input for each run, checked; the mean")
    add("--all", action="store_true", help="also other sizes, values, types, layouts and the CPU")
    add("--overheads", action="store_true", help="only the host's time for a call, on CUDA")
    add("--sizes", nargs="+", type=command.positive, default=TEST_SIZES + BENCHMARK_SIZES)
    options = parser.parse_args(arguments)
    if options.overheads and best_device().type != "cuda":
        parser.error("--overheads needs a GPU; leave it out")
    return options


def _plotted(sizes: list[int], ranked: bool) -> Iterator[Case]:
    case = partial(Sum, ranked=ranked, rivals=(SUBMISSION, OTHERS, CUB, FLOOR))
    yield from (case(vector(size), label=LEADERBOARD) for size in sizes)
    yield case(vector(max(sizes)), values="normal", label="zero-mean")
    yield case(vector(max(sizes)), values="partly cancelling", label="cancelling")


def _further() -> Iterator[Case]:
    """Other sizes, values, types and layouts on a GPU; and the CPU on one thread and on all."""
    x = vector(RANKED_SIZE)
    if best_device().type == "cuda":
        dense = partial(Sum, rivals=(SUBMISSION, FLOOR))
        yield from (dense(vector(size)) for size in (1, 32, 256, 2**28, 2**30))
        for values in "200 binades", "mostly zeros", "sorted", "a NaN":
            yield dense(x, values=values)
        for dtype in torch.bfloat16, torch.float16:
            yield Sum(vector(2 * RANKED_SIZE, dtype=dtype), rivals=(FLOOR,))
        yield from map(Sum, (x[::2], x.view(-1, 1024)[:, :1000]))
    for threads in sorted({1, torch.get_num_threads()}):
        yield from (Sum(x, values=values, threads=threads) for values in ("normal", "200 binades"))


def _default_runs(case: Case) -> tuple[int, float]:
    return 100 if case.device.type == "cuda" else 15, math.inf


def _enter(field: Field, options: argparse.Namespace) -> dict[str, str]:
    """Builds the rivals and adds the files to the field. Returns why any file cannot race."""
    device = best_device()
    built = {SUBMISSION, FLOOR, CUB} - field.skipped if device.type == "cuda" else set()
    named = {SUBMISSION: entries.ROOT / SUBMISSION} if SUBMISSION in built else {}
    for file in options.files:
        clash = file.name == SUBMISSION or file.name in named
        named[str(file.resolve()) if clash else file.name] = file

    def build_baselines() -> None:
        for rival, source in (FLOOR, "floor"), (CUB, "cub"):
            if rival in built and not options.overheads:
                native.build(source)

    print(f"Racing on {device_name(device)}. Building the contenders...", file=sys.stderr)
    field.entries, failures = entries.gather(named, device, build_baselines)
    return failures


def main(arguments: list[str] | None = None) -> None:
    options = _options(arguments)
    device, field = best_device(), command.field(options)
    failures = _enter(field, options)
    overheads: dict[str, dict[str, float]] = {}
    notes = {"ranked": options.ranked, "overheads": overheads, "failures": failures}
    keep = partial(command.save, options.out / "race.json", {"seed": options.seed, **notes})
    rows: list[Row] = []
    if not options.overheads:
        course = {LEADERBOARD: _plotted(options.sizes, options.ranked)}
        if options.all:
            course["further"] = _further()
        rows = command.run(course, field, options, _default_runs, keep)
    if (options.all or options.overheads) and device.type == "cuda":
        overheads |= overhead.measure(field)
    for title, times in overheads.items():
        print(f"{title}: " + ", ".join(f"{name} {us:.2f} µs" for name, us in times.items()))
    for name, reason in failures.items():
        print(f"{name} FAILED to build or run: {reason}")
    keep(rows)
    print(f"Wrote {options.out / 'race.json'}")
    title = f"The sum of an fp32 vector on {device_name(device)}"
    command.draw("speed_and_error", rows, title, options.out / "race.png")
    if SUBMISSION in failures or any(row.failed for row in rows):
        sys.exit("vsum: one of vsum's own contenders failed; see above")


if __name__ == "__main__":
    main()
