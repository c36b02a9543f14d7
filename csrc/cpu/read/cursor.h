/* Steps through the indices of some dimensions, a run at a time. A *run* is indices that differ
 * only in the first dimension. With sizes 3 and 2 and strides 1 and 10, indices 0 to 5 have the
 * offsets 0, 1, 2, 10, 11, 12. So indices 1 to 4 are two runs: offsets 1, 2 and offsets 10, 11. */
#pragma once

#include "core/layout.h"

/* How far an element is from the start of each array, in elements. */
typedef struct vsum_place {
  int64_t offsets[VSUM_ARRAYS];
} vsum_place;

/* Indices [begin, end) of some dimensions. */
typedef struct vsum_indices {
  const vsum_dim *dims;
  int ndim;
  vsum_place origin; /* of index 0 */
  int64_t begin, end;
} vsum_indices;

typedef struct vsum_cursor {
  const vsum_dim *dims;
  vsum_place place;
  int ndim;
  int64_t index[VSUM_MAX_DIMS];
} vsum_cursor;

static inline int64_t vsum_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline vsum_indices vsum_indices_of(const vsum_dims *dims, vsum_place origin, int64_t begin,
                                           int64_t end) {
  return (vsum_indices){dims->dims, dims->ndim, origin, begin, end};
}

static inline vsum_place vsum_step(vsum_place place, const vsum_dim *dim, int64_t steps) {
  for (int a = 0; a < VSUM_ARRAYS; ++a) place.offsets[a] += steps * dim->strides[a];
  return place;
}

/* Goes to the first of the indices. */
static inline void vsum_seek(vsum_cursor *cursor, vsum_indices indices) {
  cursor->dims = indices.dims;
  cursor->ndim = indices.ndim;
  cursor->place = indices.origin;
  int d = 0;
  do {
    const vsum_dim *dim = &indices.dims[d];
    const int64_t rest =
        indices.begin && indices.begin >= dim->size ? indices.begin / dim->size : 0;
    cursor->index[d] = indices.begin - rest * dim->size;
    cursor->place = vsum_step(cursor->place, dim, cursor->index[d]);
    indices.begin = rest;
  } while (++d < cursor->ndim);
}

/* The length of the run that starts here, or `most` if that is less. */
static inline int64_t vsum_run_length(const vsum_cursor *cursor, int64_t most) {
  return vsum_min(cursor->dims[0].size - cursor->index[0], most);
}

/* Moves on by at most the run's length. */
static inline void vsum_advance(vsum_cursor *cursor, int64_t steps) {
  for (int d = 0; d < cursor->ndim; ++d, steps = 1) {
    const vsum_dim *dim = &cursor->dims[d];
    const bool wraps = cursor->index[d] + steps == dim->size;
    if (wraps) steps -= dim->size;
    cursor->index[d] += steps;
    cursor->place = vsum_step(cursor->place, dim, steps);
    if (!wraps) break;
  }
}

static inline const char *vsum_element(const vsum_layout *layout, vsum_place place, int operand) {
  return layout->data[operand] +
         place.offsets[operand] * vsum_format_of(layout->dtypes[operand]).size;
}
