"""Times one call with the switch off and on."""

import statistics
from collections.abc import Callable

import vsum
from vsum._timing import Stopwatch

RUNS = 5


def off_and_on(call: Callable[[], object], stopwatch: Stopwatch) -> str:
    """Three columns: torch's µs, the switch's, and their ratio."""
    times = []
    for mode in False, True:
        with vsum.use_exact_reductions(mode):
            try:
                call()
            except NotImplementedError:
                return f"{'torch has none':>24}"
            times.append(statistics.median(stopwatch(call)[0] for _ in range(RUNS)))
    return f"{times[0]:9.0f}{times[1]:8.0f}{times[0] / times[1]:7.2f}"
