/* A scatter sum whose arguments have been checked, in the fewest dimensions, as the engines get it.
 *
 * Every scatter sum is a batch of sums of rows:
 *
 *   out[b][index[b][j]][c] = x[b][index[b][j]][c] + source[b][j][c] + ...
 *
 * for b in `batch`, j below `sources` and c in `row`. An index_add of [E, 128] into [N, 128] has a
 * batch of 1, E sources, N targets and a row of 128. A scatter_add of those shapes whose index is
 * not expanded has a batch of 128 and a row of 1. */
#pragma once

#include "core/layout.h"
#include "vsum_pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The arrays that a dimension steps through. */
enum {
  VSUM_SCATTER_X,
  VSUM_SCATTER_OUT,
  VSUM_SCATTER_INDEX,
  VSUM_SCATTER_SOURCE,
  VSUM_SCATTER_ARRAYS
};

typedef struct vsum_scatter_dim {
  int64_t size;
  int64_t strides[VSUM_SCATTER_ARRAYS]; /* in elements, of any sign */
} vsum_scatter_dim;

/* Sorted by the magnitude of source's stride, the least first and zeros last, and then by out's. */
typedef struct vsum_scatter_dims {
  int64_t count; /* the product of the sizes */
  int ndim;      /* at least 1: a count of 1 is one dimension, with strides of 0 */
  vsum_scatter_dim dims[VSUM_MAX_DIMS];
} vsum_scatter_dims;

typedef struct vsum_scatter_job {
  vsum_dtype dtype, index_dtype;
  const char *x, *index, *source;
  char *out;
  vsum_strays strays; /* only CUDA takes any */
  bool in_place;      /* out is x, so an element with no terms needs no copy */
  /* x's size along dim. It is 0 if x is empty: then there is nothing to do, and nothing below is
   * set. */
  int64_t targets;
  int64_t sources;                      /* source's size along dim; if 0, out is a copy of x */
  int64_t strides[VSUM_SCATTER_ARRAYS]; /* along dim: a target's in x and out, else a source's */
  vsum_scatter_dims batch;              /* the other dimensions along which the index varies */
  vsum_scatter_dims row;                /* and those in which its stride is zero */
} vsum_scatter_job;

/* Takes arguments that have been checked. */
void vsum_make_scatter_job(const vsum_scatter *scatter, vsum_scatter_job *job);

#ifdef __cplusplus
}
#endif
