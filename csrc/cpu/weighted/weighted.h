/* Weighted scatter sums on the CPU. */
#pragma once

#include "core/band.h"
#include "core/weighted.h"

vsum_status vsum_weighted_on_cpu(const vsum_weighted_job *job, const vsum_memory *memory,
                                 const vsum_threads *threads);
void vsum_grid_gradient_on_cpu(const vsum_weighted_job *job, const vsum_threads *threads);

/* Some samples of one member. Their taps are listed; or with no list, their gradients are written,
 * and there are at most VSUM_SLOPES_AT_ONCE. */
typedef struct vsum_samples {
  int64_t member, first, count;
  vsum_tap *taps; /* whose sources are pixels, or -1 */
} vsum_samples;

void vsum_visit_samples(const vsum_weighted_job *job, vsum_samples some);

/* Some channels of a narrow image's gradient can be added with no list, in this memory.
 * If any output is in doubt, the second returns false and writes none. */
enum { VSUM_PAIRED_CHANNELS = 4 };
size_t vsum_paired_size(const vsum_weighted_job *job);
bool vsum_add_samples_in_pairs(const vsum_weighted_job *job, int64_t member, int64_t first_channel,
                               char *memory);

/* One member of the batch, and its terms by target. Given offsets need no list. */
typedef struct vsum_member {
  const vsum_weighted_job *job;
  int64_t number;
  int64_t offsets[VSUM_SCATTER_ARRAYS];
  int64_t *bounds; /* target t has the terms from list[bounds[t]] up to list[bounds[t + 1]] */
  vsum_tap *list;
} vsum_member;

/* The offset in each array of the i-th index of some dimensions, from dimension `first` on. */
static inline void vsum_add_offsets(const vsum_scatter_dims *dims, int first, int64_t i,
                                    int64_t offsets[VSUM_SCATTER_ARRAYS]) {
  for (int d = first; d < dims->ndim && i; i /= dims->dims[d++].size) {
    for (int a = 0; a < VSUM_SCATTER_ARRAYS; ++a)
      offsets[a] += i % dims->dims[d].size * dims->dims[d].strides[a];
  }
}

static inline int64_t vsum_target_of(const vsum_scatter_job *job, int64_t member_offset,
                                     int64_t e) {
  return vsum_load_index(job->index, member_offset + e * job->strides[VSUM_SCATTER_INDEX],
                         job->index_dtype);
}

static inline bool vsum_is_skipped(const vsum_scatter_job *job, int64_t target) {
  return job->strays.skip && target == job->strays.skipped;
}

static inline int64_t vsum_bound_of(const vsum_member *member, int64_t target) {
  return member->list ? member->bounds[target] : vsum_offset_of(&member->job->weighting, target);
}

/* Term e, unless the terms are a grid's. */
static inline vsum_tap vsum_term_at(const vsum_weighting *weighting, int64_t e) {
  const vsum_vector weights = weighting->weights;
  return (vsum_tap){
      weights.dtype ? vsum_double_at(weights.data, e * weights.stride, weights.dtype) : 1,
      weighting->picks.dtype ? vsum_index_in(weighting->picks, e) : e};
}

/* terms.c. The first covers the index, the picks and the offsets. The second fills in a list. */
bool vsum_are_terms_in_range(const vsum_weighted_job *job, const vsum_threads *threads);
void vsum_list_terms(const vsum_member *member);

/* scalars.c. Writes some neighbouring targets, unless their rows are not single narrow elements or
 * one is in doubt. If the member has neither a list nor offsets, they must be all of its targets.
 */
size_t vsum_scalars_size(int64_t targets);
bool vsum_write_scalars(const vsum_member *member, int64_t first, int64_t targets, void *memory);
