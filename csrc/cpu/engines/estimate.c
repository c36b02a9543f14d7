/* The first engine. It estimates a strip's sums, on one thread or several, and has them certified.
 */
#include <stdlib.h>

#include "cpu/engines/engines.h"
#include "cpu/read/read.h"

/* One pass over a strip. */
typedef struct pass {
  const vsum_strip *strip;
  vsum_adding adding, merging;
  bool overflowed, squares, counts;
  int kinds;     /* of estimates: the terms, then any squares, then any counts */
  int64_t lines; /* that are read as one: a power of two */
  vsum_estimates *estimates;
  double *centres;
} pass;

static vsum_sums sums_in(const pass *work, vsum_estimates *estimates) {
  return (vsum_sums){estimates, work->squares ? estimates + 1 : NULL,
                     work->counts ? estimates + work->kinds - 1 : NULL, work->centres};
}

/* The first element of an output that is neither masked out nor NaN, or else zero. */
static double first_selected(const vsum_plan *plan, vsum_place place) {
  const vsum_layout *layout = &plan->layout;
  const vsum_dim *dim = layout->reduced.dims;
  const char all = 1; /* with no mask, its strides are zero */
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(&layout->reduced, place, 0, 0));
  for (int64_t left = plan->terms; left; left -= dim->size, vsum_advance(&cursor, dim->size)) {
    const char *mask = layout->masked ? vsum_element(layout, cursor.place, VSUM_MASK) : &all;
    for (int64_t i = 0; i < dim->size && (*mask || dim->strides[VSUM_MASK]); ++i) {
      if (!mask[i * dim->strides[VSUM_MASK]]) continue;
      const char *element = vsum_element(layout, vsum_step(cursor.place, dim, i), VSUM_X);
      double x = 0;
      plan->loops->widen(element, layout->dtypes[VSUM_X], 1, 0, VSUM_F64, &x);
      if (!isnan(x)) return x;
    }
  }
  return 0;
}

/* Each output's centre is its first element. Estimates of joined lines have their output's. */
static void find_centres(const pass *work) {
  const vsum_strip *strip = work->strip;
  const vsum_plan *plan = strip->plan;
  const vsum_dim *kept = plan->layout.kept.dims;
  double *centres = work->centres;
  if (vsum_selects(&plan->layout)) {
    for (int64_t i = 0; i < strip->count; ++i)
      centres[i] = first_selected(plan, vsum_step(strip->place, kept, i));
  } else {
    const vsum_indices firsts = {kept, 1, strip->place, 0, strip->count};
    vsum_read(plan->loops, &plan->layout, VSUM_X, firsts, 0, VSUM_F64, centres);
  }
  memset(centres + strip->count, 0, VSUM_WIDEST * sizeof *centres);
  for (int64_t line = 1; line < work->lines; ++line)
    memcpy(centres + line * strip->count, centres, (size_t)strip->count * sizeof *centres);
}

/* Sets the estimates to one part's share of the strip's terms. */
static void estimate_share(const pass *work, int32_t part, int32_t parts, vsum_estimates *to) {
  const vsum_plan *plan = work->strip->plan;
  const int64_t count = work->strip->count;
  for (int k = 0; k < work->kinds; ++k) plan->loops->clear(to + k, work->lines * count);
  for (int64_t input = 0; input < plan->job->layouts; ++input) {
    vsum_layout room;
    vsum_indices terms;
    const vsum_layout *layout =
        vsum_share_input(work->strip, count, input, part, parts, &room, &terms);
    vsum_estimate_terms(plan, layout, vsum_first_term(layout->term), terms, count, work->adding,
                        sums_in(work, to));
  }
  for (int k = 0; k < work->kinds; ++k) {
    for (int64_t half = work->lines / 2; half; half /= 2)
      plan->loops->merge(to + k, to + k, half * count, half * count, work->merging);
  }
}

static void add_share_of_terms(vsum_parts *parts, int32_t part) {
  pass *work = parts->work;
  const vsum_strip *strip = work->strip;
  vsum_estimates mine[work->kinds];
  estimate_share(work, part, parts->count, mine);
  vsum_lock(parts);
  for (int k = 0; k < work->kinds; ++k)
    strip->plan->loops->merge(work->estimates + k, mine + k, 0, strip->count, work->merging);
  work->overflowed |= vsum_may_have_overflowed();
  vsum_unlock(parts);
}

/* Joins a second list to the first, and returns its length. */
static int64_t join_doubts(int16_t *doubts, int64_t count, const int16_t *others, int64_t more) {
  if (!more) return count;
  bool in_doubt[VSUM_STRIP] = {false};
  for (int64_t i = 0; i < count + more; ++i)
    in_doubt[i < count ? doubts[i] : others[i - count]] = true;
  count = 0;
  for (int i = 0; i < VSUM_STRIP; ++i) {
    if (in_doubt[i]) doubts[count++] = (int16_t)i;
  }
  return count;
}

/* For variances, and means that have counts of their own. `to` is as it would be for sums. */
static int64_t certify_statistics(const pass *work, vsum_outputs to) {
  const vsum_plan *plan = work->strip->plan;
  const vsum_variance variance = plan->job->variance;
  const vsum_sums sums = sums_in(work, work->estimates);
  const int64_t count = work->strip->count;
  const vsum_census census = {(double)plan->terms, (double)llabs(to.times),
                              (double)variance.correction, to.precision};
  plan->loops->conclude(sums, count, census);
  vsum_outputs means = to;
  means.result.ending = VSUM_ENDING_DIVIDE;
  if (sums.counts) {
    means.result.ending = VSUM_ENDING_NONE;
    means.times = to.times < 0 ? -1 : 1;
    means.precision = VSUM_NEVER_SETTLED;
  }
  if (!sums.squares) return plan->loops->certify(sums.terms, count, &means);
  to.times = 1;
  to.precision = VSUM_NEVER_SETTLED;
  const int64_t doubts = plan->loops->certify(sums.squares, count, &to);
  if (!variance.with_mean) return doubts;
  int16_t others[VSUM_STRIP];
  means.out += variance.mean_gap;
  means.doubts = others;
  return join_doubts(to.doubts, doubts, others, plan->loops->certify(sums.terms, count, &means));
}

int64_t vsum_estimate_strip(const vsum_strip *strip, vsum_adding adding,
                            int16_t doubts[VSUM_STRIP]) {
  const vsum_plan *plan = strip->plan;
  pass work = {strip, adding, .merging = adding == VSUM_PLAIN ? VSUM_PRECISE : adding};
  work.squares = plan->job->term == VSUM_TERM_MOMENTS;
  work.counts = vsum_counts_terms(plan);
  work.kinds = 1 + work.squares + work.counts;
  work.lines = vsum_joins_lines(&plan->layout, strip->count) ? VSUM_JOINED_LINES : 1;
  vsum_estimates estimates[work.kinds];
  double centres[work.squares ? VSUM_STRIP + VSUM_WIDEST : 1];
  work.estimates = estimates;
  work.centres = centres;
  if (work.squares) find_centres(&work);
  const int32_t parts = vsum_parts_for(strip->threads, strip->count * plan->terms);
  if (parts == 1) {
    estimate_share(&work, 0, 1, estimates);
  } else {
    for (int k = 0; k < work.kinds; ++k) plan->loops->clear(estimates + k, strip->count);
    vsum_run_parts(strip->threads, parts, add_share_of_terms, &work);
  }
  vsum_outputs outputs = {plan->job->result, plan->layout.times, plan->precision, .doubts = doubts};
  outputs.out = vsum_output(plan, strip->place);
  outputs.stride = plan->layout.kept.dims[0].strides[VSUM_OUT];
  outputs.trusts_specials =
      !vsum_may_have_overflowed() && !work.overflowed && !plan->has_long_integers;
  if (work.kinds > 1) return certify_statistics(&work, outputs);
  return plan->loops->certify(estimates, strip->count, &outputs);
}
