/* Which elements form each output, in the fewest dimensions that visit the same ones. */
#pragma once

#include "core/functions.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A dimension of one element is dropped, and a tensor has at most 2^40 elements. */
enum { VSUM_MAX_DIMS = 40 };

/* The arrays that a dimension steps through. No function has both y and a mask, so those two share
 * a place, which keeps every kernel's offsets three wide. */
enum { VSUM_X, VSUM_Y, VSUM_OUT, VSUM_ARRAYS, VSUM_MASK = VSUM_Y };

typedef struct vsum_dim {
  int64_t size;
  int64_t strides[VSUM_ARRAYS]; /* in elements; 0 for an array that is absent */
} vsum_dim;

/* Order does not matter to an exact sum, so x's strides are made positive and sorted, the least
 * first and zeros last. The other arrays go along in step, so their strides have any sign. */
typedef struct vsum_dims {
  int64_t count; /* the product of the sizes */
  int ndim;      /* at least 1: a count of 0 or 1 is one dimension, with strides of 1 or 0 */
  vsum_dim dims[VSUM_MAX_DIMS];
} vsum_dims;

/* Strides sort by this: their magnitude, with zeros last. */
static inline uint64_t vsum_rank_of(int64_t stride) {
  return (stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride) - 1;
}

/* Adds a dimension, in the order of the strides of array `by`. */
void vsum_insert_sorted(vsum_dims *dims, vsum_dim dim, int by);

typedef struct vsum_layout {
  vsum_term term;
  /* The arrays that are read. There are 2 for a dot, whose x is the one that covers more memory,
   * and 2 if it is masked. Otherwise y is x again. */
  int operands;
  bool masked, skips_nan; /* an element is left out if its mask is false; and if it is NaN */
  const char *data[2];
  vsum_dtype dtypes[2];
  /* What each sum is multiplied by: how often dimensions that were left out repeat the same terms,
   * and negative if the terms are negated. */
  int64_t times;
  char *out;
  vsum_dims kept;    /* an index of these is an output */
  vsum_dims reduced; /* and of these, one of its terms */
} vsum_layout;

/* Both take arguments that have been checked. `input` picks one of a list. */
void vsum_make_layout(const vsum_reduction *reduction, vsum_term term, int64_t input,
                      vsum_layout *layout);
/* For the sum of all of one input, with no `out`. */
void vsum_whole_layout(const vsum_tensor *input, vsum_layout *layout);

/* Whether elements may be left out, so that each output has a count of its own. */
static inline bool vsum_selects(const vsum_layout *layout) {
  return layout->masked || layout->skips_nan;
}

/* Whether each output's terms lie side by side, as those of any permuted dense tensor do. */
static inline bool vsum_is_dense(const vsum_layout *layout) {
  const int64_t *strides = layout->reduced.dims[0].strides;
  return layout->reduced.ndim == 1 && strides[VSUM_X] == 1 &&
         (layout->operands == 1 || strides[VSUM_Y] == 1);
}

/* The number of elements of a contiguous input, or 0 for any other. */
static inline int64_t vsum_count_if_contiguous(const vsum_tensor *input) {
  uint64_t count = 1; /* it may wrap before a size of zero */
  for (int64_t d = input->ndim - 1; d >= 0; --d) {
    if (input->strides && input->sizes[d] != 1 && (uint64_t)input->strides[d] != count) return 0;
    count *= (uint64_t)input->sizes[d];
  }
  return (int64_t)count;
}

#ifdef __cplusplus
}
#endif
