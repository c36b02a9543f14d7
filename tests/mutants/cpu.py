"""Faults in the CPU engines, and in the core that they use."""

# name: (file, right, wrong)
CONTROL = ("core/round.h", "The one rounding", "The only rounding")  # harmless, so it must pass
CPU = {
    "control": CONTROL,
    "drain bound": ("cpu/adder.c", "> VSUM_BIN_CAPACITY) vsum", "> 2 * VSUM_BIN_CAPACITY) vsum"),
    "lane bound": ("cpu/adder.c", "LANE_GROWTH_BITS > VSUM", "LANE_GROWTH_BITS > 1 + VSUM"),
    "sticky bit": ("core/round.h", "aligned >> 1 | sticky", "aligned >> 1 | (sticky & 0)"),
    "far sticky bit": ("core/finish.h", "prefix.inexact = rest || ", "prefix.inexact = "),
    "far borrow": ("core/finish.h", " - (sign * rest < 0);", ";"),
    "remainder": ("core/finish.h", "*inexact |= left != 0;", "*inexact |= false;"),
    "ties to even": ("core/round.h", "leading.bits >> dropped & 1;", "1;"),
    "tail": ("cpu/walk_floats.c", "stage->values[stage->count++] = 0;", "--stage->count;"),
    "head of a share": ("cpu/walk_floats.c", "terms.place, terms.begin);", "terms.place, 0);"),
    "floating-point mode": ("cpu/team.c", "_MM_MASK_MASK | (mode & _MM_EXCEPT_MASK)", "mode"),
    "error bound": ("cpu/vector_certify.h", "e.slack * 0x1p-52", "e.slack * 0x1p-54"),
    "grain": ("cpu/vector_certify.h", "(-to.precision)", "(8 - to.precision)"),
    "underflow": ("cpu/vector_certify.h", "(e.least < TINY)", "(e.least < 0)"),
    "error of a mean": ("cpu/vector_certify.h", "error * (2 / divisor)", "error * 0"),
    "error of a root": ("cpu/vector_certify.h", "sum.error * inverse + ", ""),
    "reach of an interval": ("cpu/vector_certify.h", "doubt + size * 0x1p-51", "doubt"),
    "sign of a zero": ("cpu/vector_certify.h", "(reach < size)", "(reach < INFINITY)"),
    "slack of a merge": ("cpu/vector_estimates.h", "a.slack += b.slack;", ""),
    "copies": ("cpu/estimate.c", "i = 0; i < copies;", "i = 1; i < copies;"),
    "least bf16": ("cpu/vector_estimates.h", "i < 4 && packed;", "i < 3 && packed;"),
    "last lanes": ("cpu/vector_estimates.h", "lane_numbers() >= ", "lane_numbers() > "),
    "long integers": ("cpu/vector_loops.h", "(values < 0x1p53)", "(values < 0x1p54)"),
    "tiny products": ("cpu/vector_loops.h", "< 0x1p-960", "< 0x1p-1000"),
    "room in a lane": ("cpu/walk_doubles.c", "ilogb(size) + 1;", "ilogb(size) - 1;"),
    "largest size": ("cpu/walk_doubles.c", "SIZE 0x1p1020", "SIZE 0x1p1023"),
}
