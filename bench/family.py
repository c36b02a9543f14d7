"""Race vsum's reductions, statistics, scatter sums and gradient clipping against torch's.

Each line gives both medians in µs, torch's over vsum's, and the case. torch's side is the call that
gives vsum's result type, such as (x * y).sum(dim). Up to four outputs of each case are compared
with the integer oracle; if any is wrong, the exit status is 1. bench/values.py defines the values.

  layouts     whole sums of dense, cached and awkward views
  dims        sums and means along dimensions
  redo        rows and columns in which every output needs the exact redo
  fp64        whole, rows and columns, on each kind of values
  norms       norms, dots and a masked loss
  bandwidth   work that spends the most instructions on a byte
  ordinary    what real programs hold: NaNs, probabilities, short columns, integers
  gradients   the norm and clipping of GPT-2's gradients, on the wall clock
  scatter     index_add_ and scatter_add_, with torch's deterministic mode too
  statistics  variances, masks, NaN-skipping sums and Statistics.add
  random      200 drawn reductions, from 1,000 elements to 200 MiB
  random-all  200 more, with statistics and scatter sums; half hold zeros, ties or the like
  *cpu        the same on the CPU, with all threads
"""

import argparse
import json
import math
import sys
from functools import partial
from pathlib import Path

from . import command
from .case import Case
from .row import COMPILED, Row
from .sections import FULL_MIB, SECTIONS, cases


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = command.parser("bench.family", __doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    add("--headline", action="store_true", help="only the picture's labelled cases")
    add("--mib", type=float, default=FULL_MIB, help="what a case reads (default: %(default)s)")
    add("--compile", action="store_true", help="race torch.compile too, on five cases; slow")
    add("--redraw", type=Path, metavar="JSON", help="only draw the picture, from saved results")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section is named {min(unknown)}; use {', '.join(SECTIONS)}")
    if not 0.01 <= options.mib < math.inf:
        parser.error(f"--mib is {options.mib}; give 0.01 or more")
    if options.redraw and not options.redraw.is_file():
        parser.error(f"{options.redraw} is not a file; give a family.json")
    return options


def _default_runs(case: Case) -> tuple[int, float]:
    return 30, 0.2 if case.device.type == "cuda" else 1.0


def _draw(saved: Path, out: Path) -> None:
    record = json.loads(saved.read_text())
    title = f"vsum beside torch {record['torch']} on {record['card'] or record['cpu']}"
    out.mkdir(parents=True, exist_ok=True)
    command.draw("bars", [Row(**row) for row in record["rows"]], title, out / "family.png")


def main(arguments: list[str] | None = None) -> None:
    options = _options(arguments)
    if options.redraw:
        _draw(options.redraw, options.out)
        return
    field = command.field(options)
    if not options.compile:
        field.skipped.add(COMPILED)
    course = {
        name: [c for c in cases(name, options.mib, options.seed) if c.label or not options.headline]
        for name in options.sections or SECTIONS
    }
    saved = options.out / "family.json"
    keep = partial(command.save, saved, {"seed": options.seed, "mib": options.mib})
    rows = command.run(course, field, options, _default_runs, keep)
    print(f"Wrote {saved}")
    _draw(saved, options.out)
    if any(row.failed for row in rows):
        sys.exit("vsum: some cases failed; see above")


if __name__ == "__main__":
    main()
