"""The calls that bench.count has ncu count: `python -m bench.counted JSON MIB TEXT...`.

A marker kernel runs before each call, and JSON lists the calls in order.
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import torch
from torch import bfloat16 as bf16
from torch import float16 as fp16
from torch import float32 as fp32
from torch import float64 as fp64

import vsum

from . import inputs
from .case import Case
from .contenders import vsum_and_torch, with_fp64
from .count import FAST, SLOW
from .sections import Dot, Mean, Norm, Size, Sum

KEPT = "Accumulator.add"


def _cases(full: Size) -> Iterator[tuple[Case, bool]]:
    """Each case, and whether the budget covers it."""
    for dtype, function in product([fp32, bf16, fp16], [Sum, Mean, Norm, Dot]):
        size = full * (0.5 if function is Dot else 1)
        if function is not Mean:
            yield function(size(dtype)), True
        yield from ((function(size(dtype, -1, terms), 1), True) for terms in (256, 4096))
        yield from ((function(size(dtype, terms, -1), 0), True) for terms in (256, 4096))
    beyond = [Sum(full(fp64)), Norm(full(fp64)), Dot((full * 0.5)(fp64))]
    beyond += [Sum(full(fp64, -1, 4096), 1), Sum(full(fp64, 4096, -1), 0)]
    beyond += [Dot((full * 0.8)(fp32), y_type=torch.bool)]
    beyond += [Case(KEPT, full(dtype)) for dtype in (fp32, bf16, fp64)]
    yield from ((case, False) for case in beyond)


def main(listed: Path, mib: float, texts: list[str]) -> None:
    calls = []
    for case, budgeted in _cases(Size(mib)):
        if texts and not any(text in case.name for text in texts):
            continue
        tensors = inputs.make(case, seed=0)
        call: Callable[[], object]
        if case.function == KEPT:
            total = vsum.Accumulator(case.device, dtype=case.result_type)
            call = partial(total.add, tensors[0])
        else:
            call, _ = vsum_and_torch(case, tensors)
        nbytes = sum(each.nbytes for each in tensors)
        with torch.cuda.profiler.profile():
            for fp64_is, rate in (SLOW, -1), (FAST, 1):
                torch.cuda._sleep(1)  # the marker
                with_fp64(rate, call)
                calls.append(
                    {"name": case.name, "nbytes": nbytes, "budgeted": budgeted, "fp64": fp64_is}
                )
            torch.cuda.synchronize()
    listed.write_text(json.dumps(calls, indent=1) + "\n")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("vsum: there is no GPU to count on; use --reread for a saved count")
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
