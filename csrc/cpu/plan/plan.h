/* Everything that is chosen for a job before its work starts. */
#pragma once

#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"
#include "cpu/read/cursor.h"

typedef enum vsum_cpu_engine {
  VSUM_ENGINE_NONE,          /* there are no outputs */
  VSUM_ENGINE_SHORT_COLUMNS, /* sums that stay in registers, and then estimates if need be */
  VSUM_ENGINE_ESTIMATES,     /* and then exact totals, for the outputs in doubt */
  VSUM_ENGINE_EXACT,         /* exact totals for every output */
  VSUM_ENGINE_STORED         /* the input is totals already */
} vsum_cpu_engine;

/* The plan's choices, which the work obeys, and then counts of the work that took a slow way. */
typedef struct vsum_trace {
  vsum_cpu_engine engine;
  vsum_term term;
  vsum_adding adding; /* of estimates; types that have no plain loop are added precisely */
  bool may_retry;     /* a second pass adds precisely, if many outputs are in doubt */
  bool by_columns;    /* neighbouring outputs are closer in memory than neighbouring terms */
  bool shares_terms;  /* all the threads work on each strip; if not, each has strips of its own */
  int threads, strip; /* the most that run at once, and the most outputs in one */
  _Atomic long long retried; /* outputs that had a second pass of estimates */
  _Atomic long long redone;  /* outputs that estimates left in doubt */
  _Atomic long long peeled;  /* pieces of an exact total whose estimate was not exact */
} vsum_trace;

typedef struct vsum_plan {
  const vsum_job *job;
  const vsum_threads *threads; /* may be null */
  const vsum_loops *loops;
  vsum_layout layout;     /* of the first input */
  int64_t terms;          /* that are read for each output, in all inputs */
  int precision;          /* the most significant bits that any term has */
  bool has_long_integers; /* which become NaN where a double might round them */
  vsum_trace trace;
} vsum_plan;

/* Neighbouring outputs along the first kept dimension, which are worked on together. */
typedef struct vsum_strip {
  vsum_plan *plan;
  const vsum_threads *threads; /* that share its terms; may be null */
  vsum_place place;            /* of the first output */
  int64_t count;
} vsum_strip;

/* For a job that has outputs. */
void vsum_make_plan(const vsum_job *job, const vsum_threads *threads, vsum_plan *plan);

/* Sets *terms to one part's share, perhaps empty, of an input's terms, when this many of the
 * strip's outputs are added together. Returns the input's layout, which may lie in `room`. */
const vsum_layout *vsum_share_input(const vsum_strip *strip, int64_t outputs, int64_t input,
                                    int32_t part, int32_t parts, vsum_layout *room,
                                    vsum_indices *terms);

static inline char *vsum_output(const vsum_plan *plan, vsum_place place) {
  return plan->layout.out + place.offsets[VSUM_OUT] * vsum_format_of(plan->job->result.dtype).size;
}

/* The term of a first sum. Moments have a second, of squares. */
static inline vsum_term vsum_first_term(vsum_term term) {
  return term == VSUM_TERM_MOMENTS ? VSUM_TERM_VALUE : term;
}

/* Whether each output's own number of terms has to be found. */
static inline bool vsum_counts_terms(const vsum_plan *plan) {
  return vsum_selects(&plan->layout) &&
         (plan->job->term == VSUM_TERM_MOMENTS || plan->job->result.ending == VSUM_ENDING_DIVIDE);
}

/* The most significant bits that a term can have. */
static inline int vsum_precision_of(const vsum_layout *layout, vsum_term term) {
  int bits = 0;
  for (int i = 0; i < vsum_traits_of(term).factors; ++i) {
    const vsum_dtype dtype = layout->dtypes[term == VSUM_TERM_PRODUCT ? i : VSUM_X];
    const vsum_format format = vsum_format_of(dtype);
    bits += vsum_is_integer(dtype) ? 8 * format.size : format.fraction_bits + 1;
  }
  return bits;
}
