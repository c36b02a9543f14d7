"""Faults in the kernels of vsum_fused.h."""

BAGS, COMPLEX, DIFFERENCES, LOSS, NORMS = (
    f"cuda/kernels/fused/{name}.cuh" for name in ("bags", "complex", "differences", "loss", "norms")
)

# name: (file, right, wrong)
FUSED = {
    "fused: the ends of an array": (NORMS, "factors_of(batch.loose_value(),", "factors_of(0,"),
    "fused: magnitudes": (NORMS, "kSquares ? x : fabs(x)", "x"),
    "fused: an ignored class": (
        LOSS,
        "counts = fits && classes[k] != loss.ignored",
        "counts = fits",
    ),
    "fused: the weights in a redo": (LOSS, "weights = {loss, true}", "weights = {loss, false}"),
    "fused: a later tile": (DIFFERENCES, "gridDim.x * kTile", "2 * gridDim.x * kTile"),
    "fused: padding in a bag": (BAGS, "size += counts;", "size += 1;"),
    "fused: a team's marks": (COMPLEX, "marks |= other.marks;", ""),
    "fused: repeats in a redo": (COMPLEX, "(parts[p], own.repeats)", "(parts[p], 1 + !p)"),
}
