"""What the race's two commands share: their options, the course, and the JSON."""

import argparse
import json
import math
import platform
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import torch

import vsum
from vsum._timing import best_device, device_name

from . import abi, report
from .case import Case
from .contenders import Field
from .race import race
from .row import CUB, FLOOR, SUBMISSION, Row

BUILT_RIVALS = {"CUB": CUB, "floor": FLOOR, "submission": SUBMISSION}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive; give 1 or more")
    return int(text)


def _build(text: str) -> abi.Build:
    try:
        return abi.Build(Path(text))
    except (OSError, AttributeError) as error:
        remedy = "give the libvsum.so.1 of a build that has vsum_cpu_reduce"
        raise argparse.ArgumentTypeError(f"{error}; {remedy}") from error


def parser(program: str, description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog=f"python -m {program}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = made.add_argument
    add(
        "--match", nargs="+", default=[""], metavar="TEXT", help="only cases that hold one of these"
    )
    add(
        "--against",
        type=_build,
        metavar="LIBRARY",
        help="also race this earlier libvsum.so.1, through the C ABI; it must give the same bits",
    )
    add("--slow-fp64", action="store_true", help="also race vsum as it runs where fp64 is slow")
    add("--skip", nargs="+", default=[], choices=BUILT_RIVALS, help="rivals not to compile or race")
    add("--seed", type=int, default=0, help="of the values and the random cases")
    add("--runs", type=positive, help="for each figure")
    add("--seconds", type=float, help="stop a case's runs after this long, but take three at least")
    add("--out", type=Path, default=Path("build/race"), help="folder for the JSON and the picture")
    return made


def field(options: argparse.Namespace) -> Field:
    return Field(options.against, options.slow_fp64, {BUILT_RIVALS[name] for name in options.skip})


def _machine() -> dict[str, object]:
    device = best_device()
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "card": device_name(device) if device.type == "cuda" else None,
        "cpu": processor[1] if processor else platform.machine(),
        "threads": torch.get_num_threads(),
        "vsum": vsum.__version__,
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "python": platform.python_version(),
    }


def save(path: Path, notes: Mapping[str, object], rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    record = {**_machine(), **notes, "rows": list(map(asdict, rows))}
    path.write_text(json.dumps(record, indent=1) + "\n")


def run(
    course: Mapping[str, Iterable[Case]],
    field: Field,
    options: argparse.Namespace,
    default_runs: Callable[[Case], tuple[int, float]],
    keep: Callable[[list[Row]], None],
) -> list[Row]:
    """Races each section, and prints its lines. `default_runs` gives a count and a time limit."""
    rows: list[Row] = []
    for section, cases in course.items():
        first = len(rows)
        for case in cases:
            if not any(text in f"{case.name}; {case.kind or ''}" for text in options.match):
                continue
            if len(rows) == first:
                print(f"{section}, on {device_name(case.device)}")
                print(report.heading(field.earlier is not None))
            runs, seconds = (options.runs, math.inf) if options.runs else default_runs(case)
            limit = seconds if options.seconds is None else options.seconds
            rows.append(race(section, case, field, options.seed, runs, limit))
            print(report.line(rows[-1]), flush=True)
            if rows[-1].ulps:
                print(report.table(rows[-1]), flush=True)
        if len(rows) > first:
            print(f"{section} took {sum(row.seconds for row in rows[first:]):.1f} s\n")
            keep(rows)  # after each section, so that a race that is cut short keeps what it has
    if not rows:
        sys.exit("vsum: no case matches; see their names in a run with --runs 1")
    print(report.summary(rows))
    return rows


def draw(picture: str, rows: list[Row], title: str, path: Path) -> None:
    """`picture` names a function of pictures.py, which is slow to import."""
    if any(row.label or row.section == "random" for row in rows):
        from . import pictures

        if getattr(pictures, picture)(rows, title, path):
            print(f"Wrote {path}")
            return
    print("No picture: none of its cases has a result")
