/* What the parts of a scatter sum share: its plan, and the groups of one task.
 *
 * A *line* is the elements along the scattered dimension, and a *task* some lines that are sorted
 * together. Take 1,000 sources into 50 targets along dimension 0, with 64 columns.
 *
 *   by rows:      the index is the same for each column. One task sorts 1,000 offsets of whole rows
 *                 into 50 groups.
 *   by elements:  each column has its own index. A task takes 16 columns, its *lanes*, which share
 *                 cache lines, and sorts copies of their 16,000 elements into 800 groups. */
#pragma once

#include <stdlib.h>

#include "core/load.h"
#include "core/scatter.h"
#include "cpu/plan/plan.h"

/* The arrays of a vsum_dim here, besides VSUM_OUT. */
enum { VSUM_SOURCE = VSUM_X, VSUM_INDEX = VSUM_Y };

typedef struct vsum_scatter_plan {
  const vsum_scatter_job *job;
  const vsum_loops *loops;
  int64_t size; /* of an element, in bytes */
  bool by_rows;
  vsum_dim along;  /* a line's sources; its stride in out is that of the targets */
  vsum_dim lanes;  /* is shared out among tasks; of size 1 if by rows */
  int lane_bits;   /* a task has at most 2^lane_bits lanes */
  vsum_dims outer; /* each index of these has tasks of its own */
  vsum_dims row;   /* if by rows */
  /* A group's *key* is target << lane_bits | lane. Its *slot* is the key itself, or, if there are
   * far more keys than terms, the key's place in a hash table. If a slot for each key would take
   * too much memory, a task has several *rounds*: with 600 slots, keys 0 to 599, then 600 on. */
  bool hashes;
  int64_t slots, rounds;
  int64_t pairs;      /* that a task tries before any sort, as pairs.c does; or 0 */
  bool has_few_terms; /* for its targets */
} vsum_scatter_plan;

typedef struct vsum_groups {
  const vsum_scatter_plan *plan;
  vsum_place place; /* of the task's first lane */
  int64_t lanes;
  int64_t first_key; /* of this round */
  int64_t *bounds;   /* slot s has items bounds[s] up to bounds[s + 1] */
  int64_t *keys;     /* of each slot, if the plan hashes */
  char *items;       /* by rows, int64 offsets in bytes from `source`; else the elements */
} vsum_groups;

/* The bytes that one task's groups need, a multiple of 64; and groups that lie in such memory. */
size_t vsum_groups_size(const vsum_scatter_plan *plan);
vsum_groups vsum_groups_in(const vsum_scatter_plan *plan, char *memory);

/* Writes a task's outputs; or, if any is in doubt, returns false and writes none. */
bool vsum_add_in_pairs(const vsum_groups *groups, const vsum_threads *threads);

/* Fills the groups from `place`, `lanes` and `first_key`. Every index must be in range. */
void vsum_sort_into_groups(const vsum_groups *groups, const vsum_threads *threads);

/* Each adds the groups to their outputs, and needs the default floating-point mode. */
void vsum_add_groups_of_elements(const vsum_groups *groups, const vsum_threads *threads);
void vsum_add_groups_of_rows(const vsum_groups *groups, const vsum_threads *threads);

/* One output's terms: term i lies offsets[i] bytes from `first`, or with no offsets, i elements. */
typedef struct vsum_scattered_terms {
  const char *first;
  const int64_t *offsets;
  int64_t count;
} vsum_scattered_terms;

/* Adds the terms to *out through their exact total. */
void vsum_add_exactly(const vsum_scatter_plan *plan, vsum_scattered_terms terms, char *out);

/* Whether a source's lanes lie closer together than a lane's sources. */
static inline bool vsum_lies_across(const vsum_scatter_plan *plan) {
  return llabs(plan->lanes.strides[VSUM_SOURCE]) < llabs(plan->along.strides[VSUM_SOURCE]);
}

/* A run of lanes is a cache line or two, too far from the last for the hardware to foresee. This
 * prefetches a later one, of the runs that are left. */
static inline __attribute__((always_inline)) void vsum_prefetch_run(const vsum_scatter_plan *plan,
                                                                    vsum_place first, int64_t left,
                                                                    int64_t lanes) {
  enum { RUNS_AHEAD = 16 };
  const int64_t index_size = plan->job->index_dtype == VSUM_I64 ? 8 : 4;
  for (int end = 0; end < 2 && left > RUNS_AHEAD; ++end) {
    const vsum_place at =
        vsum_step(vsum_step(first, &plan->along, RUNS_AHEAD), &plan->lanes, end * (lanes - 1));
    __builtin_prefetch(plan->job->index + at.offsets[VSUM_INDEX] * index_size);
    __builtin_prefetch(plan->job->source + at.offsets[VSUM_SOURCE] * plan->size);
  }
}

/* Where certain estimates go: to out[0], out[stride] and so on. */
static inline vsum_outputs vsum_scatter_outputs(const vsum_scatter_plan *plan, char *out,
                                                int64_t stride, int16_t *doubts) {
  const vsum_dtype dtype = plan->job->dtype;
  const int precision = vsum_format_of(dtype).fraction_bits + 1;
  const bool fits = dtype != VSUM_F64; /* no sum of narrow floats overflows a double */
  return (vsum_outputs){{VSUM_ENDING_NONE, dtype, 0}, 1, precision, out, stride, fits, doubts};
}

/* The output of a slot that has items; by rows, the first of its row. */
static inline char *vsum_output_of_slot(const vsum_groups *groups, int64_t slot) {
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t key = plan->hashes ? groups->keys[slot] : groups->first_key + slot;
  const int64_t target = key >> plan->lane_bits, lane = key - (target << plan->lane_bits);
  return plan->job->out +
         (groups->place.offsets[VSUM_OUT] + target * plan->along.strides[VSUM_OUT] +
          lane * plan->lanes.strides[VSUM_OUT]) *
             plan->size;
}

static inline void vsum_copy_element(char *to, const char *from, int64_t size) {
  if (size == 2) memcpy(to, from, 2);
  if (size == 4) memcpy(to, from, 4);
  if (size == 8) memcpy(to, from, 8);
}
