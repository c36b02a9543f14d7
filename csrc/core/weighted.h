/* A weighted scatter sum whose arguments have been checked. It is a scatter sum, whose `sources`
 * count its terms, and a rule for those terms and for the ending. A sampling has a member of the
 * batch for each image, a target for each pixel, a term for each tap, and rows of channels. */
#pragma once

#include "core/grid.h"
#include "core/scatter.h"

/* An operand of one dimension. It is absent if its type is 0. */
typedef struct vsum_vector {
  const char *data;
  int64_t stride;
  vsum_dtype dtype;
} vsum_vector;

typedef struct vsum_weighting {
  vsum_vector offsets, picks, weights;
  int64_t offset_count, terms;
  int64_t slices; /* of the source, which picks choose among */
  bool has_x, averages;
  vsum_start start;
} vsum_weighting;

typedef struct vsum_weighted_job {
  vsum_scatter_job scatter;
  vsum_weighting weighting;
  vsum_grid_kind kind; /* with no axes, unless the terms are the taps of the grid below */
  vsum_grid_gradient sampling;
} vsum_weighted_job;

VSUM_INLINE int64_t vsum_index_in(vsum_vector vector, int64_t i) {
  return vsum_load_index(vector.data, i * vector.stride, vector.dtype);
}

/* The first term of a target, or of the one after the last. */
VSUM_INLINE int64_t vsum_offset_of(const vsum_weighting *weighting, int64_t target) {
  return target < weighting->offset_count ? vsum_index_in(weighting->offsets, target)
                                          : weighting->terms;
}

VSUM_INLINE bool vsum_are_in_order(const vsum_weighting *weighting, int64_t begin, int64_t end) {
  return begin >= 0 && begin <= end && end <= weighting->terms;
}

VSUM_INLINE bool vsum_adds_x(const vsum_weighting *weighting) {
  return weighting->has_x && weighting->start != VSUM_START_IGNORED;
}

/* For an output with this many terms. */
VSUM_INLINE vsum_result vsum_weighted_result(const vsum_weighting *weighting, bool averages,
                                             vsum_dtype dtype, int64_t terms) {
  const vsum_result result = {averages ? VSUM_ENDING_DIVIDE : VSUM_ENDING_NONE, dtype,
                              averages ? terms + (weighting->start == VSUM_START_COUNTED) : 0};
  return result;
}
