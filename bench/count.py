"""Count each call's instructions with ncu, and estimate from them how fast other cards would be.

A warp's instruction counts as 32, and a conversion as fp64. Where fp64 is slow, the budget for a
byte of fp32 or 16 bits is 5 instructions, of which 0.25 may be in fp64. An estimate takes a
card's published rates and its busiest pipe never to stall, so it is an upper limit.
"""

import argparse
import csv
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SLOW, FAST = "slow", "fast"  # what vsum takes the card's fp64 to be
MARKER = "spin_kernel"  # torch.cuda._sleep's
WARP = 32

# Hardware counters, so that ncu need not patch the kernels. Where fp64 is fast, conversions to and
# from it run on the XU pipe. So do a few other instructions, so that count is an upper bound.
METRICS = [f"smsp__inst_executed{pipe}.sum" for pipe in ("", "_pipe_fp64", "_pipe_xu")]

BUDGET = {"all": 5, "fp64": 0.25}  # for each byte, with slow fp64

ISSUE_RATE, XU_RATE = 128, 16  # instructions for an SM in a clock


class Counts(NamedTuple):
    """Issue slots for each byte read: a warp's instruction takes 32, whatever lanes are active."""

    all: float
    fp64: float  # arithmetic
    xu: float  # conversions


@dataclass(frozen=True)
class Card:
    """NVIDIA's published figures."""

    sms: int
    boost_ghz: float
    fp64_rate: int  # instructions for an SM in a clock
    gb_per_s: int

    def share_of_bandwidth(self, counts: dict[str, Counts]) -> float:
        """The most that the busiest pipe allows. Slow fp64 units also do the conversions."""
        if self.fp64_rate < XU_RATE:
            used = counts[SLOW]
            clocks = (used.fp64 + used.xu) / self.fp64_rate
        else:
            used = counts[FAST]
            clocks = max(used.fp64 / self.fp64_rate, used.xu / XU_RATE)
        clocks = max(clocks, used.all / ISSUE_RATE)
        return min(self.sms * self.boost_ghz / clocks / self.gb_per_s, 1)


CARDS = {
    "T4": Card(40, 1.59, 2, 320),
    "L4": Card(58, 2.04, 2, 300),
    "A100": Card(108, 1.41, 32, 2039),
    "4090": Card(128, 2.52, 2, 1008),
    "5090": Card(170, 2.41, 2, 1792),
    "H100": Card(132, 1.98, 64, 3350),
    "H200": Card(132, 1.98, 64, 4800),
    "B200": Card(148, 1.965, 64, 8000),
    "B300": Card(148, 2.03, 2, 8000),
}


def _profile(out: Path, mib: float, texts: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    command = ["ncu", "--clock-control", "none", "--cache-control", "none"]
    command += ["--profile-from-start", "off", "--metrics", ",".join(METRICS)]
    command += ["--csv", "--page", "raw", "--log-file", str(out / "ncu.csv")]
    command += [sys.executable, "-m", "bench.counted", str(out / "calls.json"), str(mib), *texts]
    try:
        subprocess.run(command, check=True)
    except FileNotFoundError:
        sys.exit("vsum: ncu is not on PATH; install Nsight Compute")
    except subprocess.CalledProcessError:
        sys.exit(f"vsum: ncu failed; see above. It wrote:\n{(out / 'ncu.csv').read_text()[:2000]}")


def _kernels_by_call(log: str) -> list[list[list[float]]]:
    """For each call, each kernel's metrics. ncu's own messages, and a row of units, come first."""
    calls: list[list[list[float]]] = []
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        if MARKER in row["Kernel Name"]:
            calls.append([])
        elif calls:
            calls[-1].append([float(row[metric].replace(",", "")) for metric in METRICS])
    return calls


def _read(out: Path) -> dict[tuple[str, bool], dict[str, Counts]]:
    """By a case's name and whether the budget covers it, and then by SLOW or FAST."""
    calls = json.loads((out / "calls.json").read_text())
    if not calls:
        sys.exit("vsum: no case matches; see their names in a run without --match")
    counted = _kernels_by_call((out / "ncu.csv").read_text())
    if len(counted) != len(calls) or not all(counted):
        found = sum(map(bool, counted))
        sys.exit(f"vsum: ncu counted {found} of {len(calls)} calls; see {out / 'ncu.csv'}")
    cases: dict[tuple[str, bool], dict[str, Counts]] = {}
    for call, kernels in zip(calls, counted, strict=True):
        counts = (sum(each) * WARP / call["nbytes"] for each in zip(*kernels, strict=True))
        cases.setdefault((call["name"], call["budgeted"]), {})[call["fp64"]] = Counts(*counts)
    return cases


def _report(cases: dict[tuple[str, bool], dict[str, Counts]]) -> str:
    lines = [
        "Instructions for each byte read. fp64 includes conversions, which are also given alone.",
        "Each card's share of its bandwidth is an ESTIMATE from the counts, and an upper limit.",
        f"{'slow fp64':^20}{'fast fp64':^20}{'% of bandwidth':^{5 * len(CARDS)}}".rstrip(),
        f"{'all':>6}{'fp64':>7}{'conv':>7}" * 2
        + "".join(f"{name:>5}" for name in CARDS)
        + "  case",
    ]
    over = 0
    for (name, budgeted), counts in cases.items():
        slow, fast = counts[SLOW], counts[FAST]
        spent = {"all": slow.all, "fp64": slow.fp64 + slow.xu}
        excess = [kind for kind in BUDGET if budgeted and spent[kind] > BUDGET[kind]]
        over += bool(excess)
        note = f"; OVER in {' and '.join(excess)}" if excess else "" if budgeted else "; no budget"
        cells = [f"{c.all:>6.2f}{c.fp64 + c.xu:>7.3f}{c.xu:>7.3f}" for c in (slow, fast)]
        cells += [f"{100 * card.share_of_bandwidth(counts):>5.0f}" for card in CARDS.values()]
        lines.append(f"{''.join(cells)}  {name}{note}")
    covered = sum(budgeted for _, budgeted in cases)
    budget = f"{BUDGET['all']} in all and {BUDGET['fp64']} in fp64, with slow fp64"
    return "\n".join([*lines, f"{over} of {covered} cases are over the budget: {budget}"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.count", description=__doc__)
    add = parser.add_argument
    add("--match", nargs="+", default=[], metavar="TEXT", help="only cases that hold one of these")
    add("--mib", type=float, default=200, help="what a case reads (default: %(default)s)")
    add("--out", type=Path, default=Path("build/count"), help="folder for ncu.csv and calls.json")
    add("--reread", action="store_true", help="only report what that folder holds")
    options = parser.parse_args(arguments)
    if not options.reread:
        _profile(options.out, options.mib, options.match)
    elif not (options.out / "calls.json").is_file():
        parser.error(f"{options.out} has no calls.json; give --out the folder of a finished count")
    print(_report(_read(options.out)))


if __name__ == "__main__":
    main()
