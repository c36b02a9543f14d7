/* The parameters of the two kernels for running sums. */
#pragma once

#include "cuda/params/block.h"
#include "cuda/params/walk.h"

enum {
  kCumsumTileBytes = 32768, /* in shared memory */
  kColumnThreads = 128,
  kColumnBatch = 16 /* elements that a thread loads at once, or half as many of 8 bytes */
};

/* The bytes that hold an element and then its output: 4 unless either has 8. */
VSUM_CONSTEXPR int vsum_cumsum_word_size(vsum_dtype dtype, vsum_dtype out_dtype) {
  return vsum_format_of(dtype).size == 8 || vsum_format_of(out_dtype).size == 8 ? 8 : 4;
}

/* The words of an exact sum that one thread or block hands to another. A wrapping sum has two. */
VSUM_CONSTEXPR int vsum_cumsum_words(vsum_dtype dtype, vsum_dtype out_dtype) {
  if (out_dtype == VSUM_I64) return 2;
  return vsum_words_in(vsum_total_for(VSUM_TERM_VALUE, dtype == VSUM_F64));
}

typedef struct vsum_cumsum_arrays {
  const void *x;
  void *out;
  vsum_walk walk; /* from the number of an element of rows, or from that of a column */
  vsum_axes axes;
} vsum_cumsum_arrays;

/* The walk of rows keeps the index along its first dimension in this place. */
enum { kInRow = VSUM_Y };

/* The rows are laid end to end, and cut into tiles. */
typedef struct vsum_cumsum_rows {
  vsum_cumsum_arrays arrays;
  int64_t length, count; /* the elements of a row, and of all */
  int64_t straight;      /* the size of the walk's first dimension */
  int span;              /* those of a tile */
  uint32_t starts;       /* bit i is set if i is a multiple of the length */
  bool dense; /* both arrays are contiguous, and each tile starts with an aligned vector */
  int ahead;  /* the elements from a tile to the one that it prefetches */
  unsigned long long *records; /* [tile][word], zero at first; null if tiles have whole rows */
  unsigned long long *redone;
} vsum_cumsum_rows;

/* Each column is cut into segments, which one thread takes each. */
typedef struct vsum_cumsum_columns {
  vsum_cumsum_arrays arrays;
  int64_t length, x_step, out_step; /* along a column */
  int64_t segment_length, segments;
  int64_t *totals; /* [word][column][segment], for all segments but the last */
  unsigned long long *redone;
} vsum_cumsum_columns;

typedef struct vsum_cumsum_arguments {
  vsum_cumsum_rows rows;
  vsum_cumsum_columns columns;
} vsum_cumsum_arguments;
