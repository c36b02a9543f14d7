"""Faults in the CUDA engine for scatter sums."""

CELLS, CHAINS, GATHER, GROUPING, MAPS, SCALARS, SCAN, SUMS = (
    f"cuda/kernels/scatter/{name}.cuh"
    for name in ("cells", "chains", "gather", "grouping", "maps", "scalars", "scan", "sums")
)
TERMS, WEIGHTED = "cuda/kernels/scatter/terms.cuh", "cuda/kernels/scatter/weighted.cuh"
LINES, SAMPLES = "cuda/kernels/scatter/lines.cuh", "cuda/kernels/scatter/samples.cuh"
IMAGES = "cuda/kernels/scatter/images.cuh"
MAP, TABLES = "cuda/kernels/map/gather.cuh", "cuda/kernels/map/tables.cuh"
MAKE_MAPS, PLAN = "cuda/plan/scatter/maps.c", "cuda/plan/scatter/scatter.c"

# name: (file, right, wrong)
# The C suite alone must notice these.
CUDA_SCATTER = {
    "scatter: ragged vector": (MAPS, "* run_vectors >= run)", "* run_vectors + 1 >= run)"),
    "scatter: last unnamed key": (GROUPING, "Doubts < negative", "Doubts + 1 < negative"),
    "scatter: copy of a scalar": (MAPS, "if (copies) vsum_store", "if (false) vsum_store"),
    "scatter: a hashed key": (CHAINS, "found == tag) return", "found >= tag) return"),
    "scatter: a full chain": (CHAINS, "(keys.count - 1) / kMost", "keys.count / kMost"),
    "scatter: copy of a row": (MAKE_MAPS, "copies = !job->in_place;", "copies = false;"),
    "scatter: radius": (SUMS, "? 2 * radius : 0", "? 0 * radius : 0"),
    "scatter: sign of the radius": (SUMS, "level < kLevels ? x : fabs(x)", "x"),
    "scatter: second level": (SUMS, "sum.add(word(1));", "sum.add(0 * word(1));"),
    "scatter: width of a piece": (SUMS, "if (low != high) add(", "if (false) add("),
    "scatter: x in a redo": (SUMS, "    add(Outputs<Type>::bits_of_x(output));\n", ""),
    "scatter: start of a tile": (GROUPING, "key % kKeysInTile ? ends", "key ? ends"),
    "scatter: loser of an entry": (GROUPING, "kEntries] == keys[i];", "kEntries] >= keys[i];"),
    "scatter: keys in doubt": (GROUPING, ">> place % 32 & 1)", ">> place % 16 & 1)"),
    "scatter: group of a piece": (GATHER, "first_piece <= piece", "first_piece < piece"),
    "scatter: end of a piece": (GATHER, "min(begin + length,", "min(begin + length - 1,"),
    "scatter: a joint's doubts": (GATHER, "doubts() |= 1U << e", "doubts() = 1U << e"),
    "scatter: term of -0.0": (SCALARS, "(words[i])}, 0.0);", "(words[i])}, -0.0);"),
    "scatter: limbs that a term reaches": (CELLS, "mark(3U <<", "mark(1U <<"),
    "scatter: flags of cells": (CELLS, "marks % (1U << VSUM_FLAGS)", "marks % 1"),
    "scatter: cells in doubt": (CELLS, "(!certain ||", "((!certain && bits == 1) ||"),
    "scatter: copy of cells": (CELLS, "!marks && !outputs.copies", "!marks"),
    "scatter: end of a scan": (SCAN, "in_slice && first + i * kThreads <", "in_slice && first <"),
    "scatter: last queue": (SCAN, "kScanTile < scan.rows", "kScanTile <= scan.rows"),
    "scatter: marks of copies": (SCALARS, "marks |= own[", "marks = own["),
    "weighted: a marked joint": (TERMS, "joint[i] = 0;", "joint[i] = joint[i];"),
    "weighted: x of a long group": (
        WEIGHTED,
        "if (task.grouping.is_long(group)) sum.add",
        "if (false) sum.add",
    ),
    "weighted: x in a redo": (WEIGHTED, "start_of(output), 1);", "start_of(output), 0);"),
    "weighted: a block's digits": (
        "cuda/kernels/sums/block_dot.cuh",
        "threadIdx.x && sum->digits[i]",
        "sum->digits[i]",
    ),
    "weighted: a joint's doubts": (WEIGHTED, "doubts() |= 1U << e", "doubts() = 1U << e"),
    "map: a negative weight": (MAP, "negative ? x.high : x.low, sum->low", "x.low, sum->low"),
    "map: a layer of taps": (MAP, "<= items_.layers;", "<= items_.layers + 1;"),
    "scatter: memory for scalars": (PLAN, "if (fits(job, plan)) return", "if (keys) return"),
    "scatter: keys of a part": (GROUPING, "key - first_wanted;", "key;"),
    "scatter: a line's last term": (LINES, "&& first + i * kThreads < terms", "&& first < terms"),
    "scatter: a line's place in doubt": (LINES, "1U << place / kThreads", "1U << first / kThreads"),
    "weighted: a corner at the edge": (SAMPLES, "back <= pixel_[a]", "back < pixel_[a] + !a"),
    "weighted: a sample that misses": (SAMPLES, "away(a, 0) <= 1", "away(a, 0) <= 2"),
    "weighted: a crowded pixel": (GROUPING, "counts[i] << grouping.reach_bits", "counts[i]"),
    "weighted: counts of scalars": (SCALARS, "place(i), 1U);", "place(i), 2U);"),
    "weighted: weights of 16 bits": (TERMS, "if constexpr (kForm & kHalfWeights)", "if (false)"),
    "weighted: an image in doubt": (IMAGES, "if (doubts & 1) redo", "if (doubts & 2) redo"),
    "weighted: a slice of an image": (IMAGES, "pixel) - slice.first_target;", "pixel);"),
    "map: the taps of a part": (TABLES, "span.first - first_tap", "span.first"),
    "map: a copied round": (
        MAP,
        "store_terms(places[r], words[r])",
        "store_terms(places[r], *words)",
    ),
    "map: the round of a doubt": (MAP, "<< round * kMostPlanesInItem", "<< 0"),
}
