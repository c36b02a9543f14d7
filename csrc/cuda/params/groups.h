/* How the group kernels share out many outputs.
 *
 * A block takes a *group* of neighbouring outputs. Its threads form teams, and each team has a
 * *place* in the group: one output, or a few. The team's members share the slots of their terms. If
 * there are too few groups to fill the card, the slots are also *split* over blocks. */
#pragma once

#include "core/bounds.h"
#include "core/moments.h"
#include "cuda/params/walk.h"
#include "cuda/params/workspace.h"

/* How the first pass goes through memory. */
typedef enum vsum_mode {
  kRows,    /* vectors along the terms of one output */
  kColumns, /* vectors across neighbouring outputs */
  kScalars, /* elements one by one, for one output: any layout */
  /* The short modes are for a few terms in one dimension. A thread has them all, and no team. */
  kShortColumns,
  kShortScalars, /* for several outputs at once, as one would not keep memory busy */
  kPackedRows    /* through shared memory */
} vsum_mode;

VSUM_CONSTEXPR bool vsum_is_short(int mode) {
  return mode == kShortColumns || mode == kShortScalars;
}

/* What the first pass makes of the elements that it loads: kernels/groups/elements.cuh. */
typedef enum vsum_reading { kAsTheyAre, kAsFloats, kAsDoubles, kAsIntegers } vsum_reading;

/* What a first pass adds its terms in: kernels/sums/bounds.cuh. */
typedef enum vsum_adder { kInInterval, kInBounds, kInFp32, kInInt64 } vsum_adder;

/* Some bits of a thread's index say which member of its team it is. The other bits say which place
 * the team has. Neighbouring threads should read neighbouring memory, so for rows the member's bits
 * are the lowest, and for columns a *strip* of places comes below them.
 *
 *   rows,    first_bit 0, bits 5:   thread 77 = 0b010'01101   is member 13 at place 2
 *   columns, first_bit 4, bits 2:   thread 77 = 0b01'00'1101  is member 0 at place 0b01'1101 = 29
 */
typedef struct vsum_teams {
  int first_bit, bits;
  /* How many of the member's bits tell the lanes of one warp apart. The host works it out, because
   * ptxas 13.0 miscompiles a comparison with max(min(...), 0) for sm_90. */
  int lane_bits;
} vsum_teams;

/* Terms in one dimension, as the first pass reads them, with no divisions. The line is cut into
 * chunks of `parts` steps, and in each step a team's members make one load each. Splits take the
 * chunks in turn. With teams of 32, 8 parts and 3 splits, member 5 of split 1 makes loads 261, 293,
 * ... 485 in its first turn, and starts its second at 261 + 3 * 256. */
typedef struct vsum_line {
  int count; /* of loads */
  int parts; /* or 0 if the terms need a walk, and then only `step` is set */
  int steps_per_turn;
  /* From a load to the next, to the member's next, and to its next turn's. */
  vsum_offsets stride, step, turn;
} vsum_line;

/* The parameters that both passes have. */
typedef struct vsum_groups {
  const char *data[2];
  vsum_format formats[2];
  bool faithful;          /* a double holds every element */
  bool masked, skips_nan; /* as in vsum_layout */
  int mask_stride;        /* between the elements of one load: 0 or 1 */
  vsum_variance variance;
  char *out;
  int out_size;
  vsum_teams teams;
  unsigned splits;
  bool splits_first; /* the grid is splits by groups, so that blocks read a long row in order */
  vsum_walk kept;
  vsum_line line; /* the first pass reads the terms by one of these two */
  vsum_walk reduced;
  vsum_workspace *workspace;
  /* In scratch memory, where splits meet. The exact pass's have a total for each output; or null,
   * if it has no splits, or one output, which uses the workspace. */
  unsigned long long *joined;
  void *partials; /* the first pass's have a sum for each output of each block */
  int words;      /* in a total, with any count */
  vsum_axes axes;
} vsum_groups;

typedef struct vsum_exact_pass {
  vsum_result result;
  vsum_test test;
  vsum_walk reduced;
  int64_t times;              /* as in vsum_layout */
  vsum_dtype total;           /* that the terms are added in */
  int first;                  /* as in its vsum_format */
  int copy_bits;              /* an output has 2^this copies of its cells, and at least two */
  bool redo;                  /* only the outputs in doubt are wanted */
  bool alone;                 /* each team is one thread; `times` is then 1 or -1 */
  unsigned long long *redone; /* a count for tests, or null */
} vsum_exact_pass;

/* Lets kRows take any alignment. Every row has the same number of whole vectors, from its first
 * boundary on, and the same number of elements around them, which the first split's team shares. */
typedef struct vsum_row_ends {
  int count;
  int64_t body; /* the elements in the vectors */
} vsum_row_ends;

typedef struct vsum_first_pass {
  vsum_row_ends ends;
  int64_t tiled_terms;   /* for variance_kernel */
  int packed_rows;       /* for each team of packed_kernel */
  bool redoes;           /* each block redoes its own outputs, so there is no second launch */
  vsum_exact_pass exact; /* for that; its `test` is always set */
} vsum_first_pass;

enum {
  kExactSteps = 8,    /* the elements in a slot of the exact pass */
  kExactCells = 9216, /* 36 KiB */
  kCountWords = 2,    /* kernels/groups/exact_counted.cuh says why */
  kPackedBytesPerThread = 128
};
static_assert(kExactCells >= 2 * kWarp * (VSUM_MOST_WORDS + kCountWords),
              "two copies of the widest total, for each of a warp's lanes");
static_assert(kExactCells >= kWarp * kMostJoinedWords, "moments of fp64 have half as many");

/* How many other splits' sums a thread loads together, if it has this many outputs. Registers
 * hold only one split's moments beside its own. */
VSUM_CONSTEXPR int vsum_splits_joined_at_once(int outputs, int sum_size) {
  return outputs == 1 && sum_size < 64 ? 4 : outputs * sum_size <= 128 ? 2 : 1;
}
