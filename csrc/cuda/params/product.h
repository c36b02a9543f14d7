/* How a product's outputs and terms are dealt out to blocks. */
#pragma once

#include "core/bounds.h"
#include "core/product.h"
#include "cuda/params/block.h"

enum {
  kQuad = 4,              /* elements that one thread loads together */
  kStepTerms = 4 * kQuad, /* that a block multiplies between two barriers */
  /* A warp has this many rows, and as many columns. Twice as many outputs leave registers for only
   * two blocks on an SM, which was 10% slower. */
  kWarpLines = 32,
  kTileWarps = 4,
  kTileThreads = kTileWarps * kWarp,
  kTilesPerSm = 3
};

/* How a thread loads a quad of a factor. The vectors are adjacent in memory, and aligned. */
enum { kByElements, kVectorsOfTerms, kVectorsOfLines };

/* A block takes one tile of outputs, and one split of their terms. */
typedef struct vsum_product_tiles {
  uint32_t counts[2];     /* of tiles, along each factor's lines */
  int fastest;            /* the factor whose tiles neighbouring blocks step through */
  bool stores_vectors;    /* the outputs of four rows are adjacent and aligned */
  bool has_column_biases; /* the bias differs from one line of the second factor to another */
  int splits;
  int64_t split_terms; /* a multiple of kStepTerms */
} vsum_product_tiles;

/* A thread has four neighbouring rows, and neighbouring lanes should store neighbouring sums. So
 * each whole warp's worth of rows lies transposed. An output's place in that order is its *slot*.
 */
VSUM_INLINE int64_t slot_of_row(int64_t row, int64_t rows) {
  const int64_t first = row & -kWarpLines, within = row & (kWarpLines - 1);
  return first + kWarpLines > rows ? row : first + within % kQuad * 8 + within / kQuad;
}

VSUM_INLINE vsum_position locate_slot(const vsum_product_job *job, unsigned slot) {
  const unsigned rows = (unsigned)job->lines[0].size, row = slot % rows, within = row % kWarpLines;
  const unsigned moved =
      row - within + kWarpLines > rows ? within : within % 8 * kQuad + within / 8;
  return vsum_locate_output(job, slot - within + moved);
}

/* Scratch memory, if the terms are split. */
typedef struct vsum_product_splits {
  vsum_interval *sums; /* by split, and then by slot */
  unsigned *doubt_count;
  unsigned *doubts;    /* their slots */
  unsigned *arrivals;  /* for each doubt: how many of its pieces are done */
  vsum_bounds *pieces; /* one for each warp that redoes */
} vsum_product_splits;

typedef struct vsum_product_arguments {
  vsum_product_job job;
  vsum_product_tiles tiles;
  vsum_product_splits splits;
  unsigned long long *redone;
} vsum_product_arguments;
