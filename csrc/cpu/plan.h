/* A job as the CPU's engines take it: a tile of outputs at a time. */
#pragma once

#include "cpu/walk.h"

typedef struct vsum_plan {
  const vsum_job *job;
  vsum_term term;
  vsum_format total;  /* of the job's totals */
  vsum_layout layout; /* of the first member, less its repeats */
  int64_t times;      /* what each total is multiplied by: the repeats, with the layout's sign */
  int64_t terms;      /* that are read for each output, in all members */
  int precision;      /* the most significant bits that any term has */
  bool estimates;     /* whether to try those first */
} vsum_plan;

/* Up to VSUM_TILE outputs along the first kept dimension, and the threads that may share them. */
typedef struct vsum_tile {
  const vsum_plan *plan;
  const vsum_threads *threads; /* may be null */
  vsum_place place;            /* of the first output */
  int64_t count;
} vsum_tile;

/* Finds one thread's share of a member's terms for this many of the tile's outputs. It may be
 * empty. Returns the member's `times`. A member after the first is laid out in `room`. */
int64_t vsum_share_member(const vsum_tile *tile, int64_t outputs, int64_t member, int32_t part,
                          int32_t parts, vsum_layout *room, vsum_terms *share);

/* For a job that has outputs. */
void vsum_make_plan(const vsum_job *job, vsum_plan *plan);

static inline char *vsum_output(const vsum_plan *plan, vsum_place place) {
  return plan->layout.out + place.offsets[VSUM_OUT] * vsum_format_of(plan->job->result.dtype).size;
}

/* Whether neighbouring outputs are closer in memory than neighbouring terms, as in column sums. */
static inline bool vsum_is_by_columns(const vsum_layout *layout) {
  const int64_t across = layout->kept.dims[0].strides[VSUM_X];
  return layout->kept.count > 1 && across &&
         (across < layout->reduced.dims[0].strides[VSUM_X] || layout->reduced.count == 1);
}

/* The two engines. Both need the default floating-point mode. */

/* Writes the outputs that an estimate can prove, lists the numbers of the others, and returns how
 * many those are. For outputs that have terms and are not totals, and members that all have the
 * plan's `times`. */
int64_t vsum_estimate_tile(const vsum_tile *tile, int16_t unsure[VSUM_TILE]);
/* Writes the listed outputs from their exact totals. */
void vsum_total_tile(const vsum_tile *tile, const int16_t *listed, int64_t count);
