"""Faults in the engines for running sums."""

DIGITS, LINES = "core/digits.h", "cpu/cumsum.c"
ROWS, COLUMNS, CHAIN = (f"cuda/kernels/cumsum/{name}.cuh" for name in ("rows", "columns", "chain"))

# name: (file, right, wrong)
CPU_CUMSUM = {
    "cumsum: sign of the rest": (DIGITS, "next < 0 ? -0.25 : next", "next < 0 ? 0.25 : next"),
    "cumsum: odd bit": (DIGITS, "(lost != 0 ?", "(lost != lost ?"),
    "cumsum: carry past two digits": (DIGITS, "carry >> 31 ? -1 : 1", "0"),
    "cumsum: far digit": (DIGITS, "sum->first + top, rest)", "sum->first + top, 0 * rest)"),
    "cumsum: a carry's fraction": (
        LINES,
        " && units == (double)(int64_t)units",
        " && units == units",
    ),
    "cumsum: slack": (LINES, "after.slack * 0x1p53", "0"),
    "cumsum: a term's fraction": (LINES, "extent.grain >= unit &&", "extent.grain >= 0 &&"),
    "cumsum: the line before": ("cpu/loops/prefixes.h", "places > lanes", "places >= lanes"),
}
CUDA_CUMSUM = {
    "cumsum: an inexact tile": (ROWS, "exact = is_exact(tile_tail);", "exact = true;"),
    "cumsum: carry in a redo": (ROWS, "(carries ? shared_.carry[own] : 0)", "0 * carries"),
    "cumsum: reload for a tail": (ROWS, "(!has_exact_tails_ && !is_exact(tail_))", "false"),
    "cumsum: an inexact batch": (COLUMNS, "doubts || !is_exact(sum_)", "doubts"),
    "cumsum: a batch on its own": (COLUMNS, "if (is_exact(own))", "if (own.low == own.low)"),
    "cumsum: running record": (CHAIN, "sum + part, kRunningSum", "part, kRunningSum"),
}
