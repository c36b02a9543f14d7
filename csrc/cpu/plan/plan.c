#include "cpu/plan/plan.h"

#include <stdlib.h>

const vsum_layout *vsum_share_input(const vsum_strip *strip, int64_t outputs, int64_t input,
                                    int32_t part, int32_t parts, vsum_layout *room,
                                    vsum_indices *terms) {
  const vsum_plan *plan = strip->plan;
  if (input) vsum_make_layout(&plan->job->reduction, plan->job->term, input, room);
  const vsum_layout *layout = input ? room : &plan->layout;
  const int64_t count = layout->reduced.count, unit = plan->trace.by_columns ? 1 : VSUM_SHARE_UNIT;
  /* A small input goes to few threads, and the next input to others. */
  const int32_t takers = parts > 1 ? vsum_parts_for(strip->threads, outputs * count) : 1;
  const int32_t turn = (int32_t)((part + input) % parts);
  *terms = vsum_indices_of(&layout->reduced, strip->place, vsum_share(count, unit, turn, takers),
                           vsum_share(count, unit, turn + 1, takers));
  return layout;
}

/* A strip lies along the first kept dimension, so one too short for a vector gives way. */
static void lengthen_strips(vsum_dims *kept) {
  for (int d = 1; d < kept->ndim; ++d) {
    const vsum_dim first = kept->dims[0];
    if (first.size >= VSUM_WIDEST || first.size >= kept->dims[d].size) continue;
    kept->dims[0] = kept->dims[d];
    kept->dims[d] = first;
  }
}

static void count_input(vsum_plan *plan, const vsum_layout *layout) {
  plan->terms += layout->reduced.count;
  const int precision = vsum_precision_of(layout, vsum_first_term(layout->term));
  if (precision > plan->precision) plan->precision = precision;
  for (int a = 0; a < 2; ++a) {
    plan->has_long_integers |=
        vsum_is_integer(layout->dtypes[a]) && vsum_format_of(layout->dtypes[a]).size == 8;
  }
}

/* As in averaging replicas. Storing such outputs' estimates would cost more than their terms. */
static bool has_short_columns(const vsum_plan *plan) {
  const vsum_layout *layout = &plan->layout;
  const vsum_dim *kept = layout->kept.dims;
  return layout->term == VSUM_TERM_VALUE && vsum_is_f32_or_half(layout->dtypes[VSUM_X]) &&
         plan->trace.adding == VSUM_PLAIN && layout->times == 1 && layout->reduced.ndim == 1 &&
         plan->terms <= VSUM_LINES_AT_ONCE && kept->size >= 4 * VSUM_WIDEST &&
         kept->strides[VSUM_X] == 1 && kept->strides[VSUM_OUT] == 1 && !vsum_selects(layout);
}

/* Also counts the later inputs of a list. */
static vsum_cpu_engine choose_engine(vsum_plan *plan) {
  const vsum_job *job = plan->job;
  bool same_times = true;
  for (int64_t input = 1; input < job->layouts; ++input) {
    vsum_layout layout;
    vsum_make_layout(&job->reduction, job->term, input, &layout);
    same_times &= layout.times == plan->layout.times;
    count_input(plan, &layout);
  }
  if (plan->trace.adding == VSUM_WRAPPING) return VSUM_ENGINE_ESTIMATES;
  if (job->of_totals) return VSUM_ENGINE_STORED;
  /* Most pieces of a sum of narrow floats add up exactly, which is faster than adding precisely. */
  const bool by_pieces = plan->trace.adding == VSUM_PRECISE && job->outputs == 1 &&
                         vsum_has_ranges(plan->layout.dtypes[VSUM_X], job->term) &&
                         !vsum_counts_terms(plan);
  /* An estimate is scaled once, after all the inputs, by numbers that doubles hold. */
  const bool scalable = same_times && llabs(job->variance.correction) < INT64_C(1) << 51;
  const bool exact = vsum_is_total(job->result.dtype) || !plan->terms || !scalable || by_pieces;
  if (exact) return VSUM_ENGINE_EXACT;
  return has_short_columns(plan) ? VSUM_ENGINE_SHORT_COLUMNS : VSUM_ENGINE_ESTIMATES;
}

/* Threads that share terms take turns to join their estimates, so columns must be long for that. */
static void choose_threads(vsum_plan *plan) {
  vsum_trace *t = &plan->trace;
  const int64_t outputs = plan->job->outputs, terms = plan->terms;
  t->strip = (int)vsum_min(plan->layout.kept.dims[0].size, VSUM_STRIP);
  const int32_t by_outputs = vsum_parts_for(plan->threads, outputs * (terms + VSUM_OUTPUT_COST));
  const int32_t by_terms = vsum_parts_for(plan->threads, t->strip * terms);
  const bool are_long = terms / by_terms >= (int64_t)VSUM_JOIN_COST * by_terms;
  const int64_t enough = !t->by_columns ? VSUM_ROWS_PER_THREAD
                         : are_long     ? VSUM_COLUMNS_PER_THREAD
                                        : VSUM_SHARE_UNIT;
  t->shares_terms =
      outputs < by_outputs * enough && by_terms >= vsum_min(by_outputs / 2 + 1, outputs);
  t->threads = t->shares_terms ? by_terms : by_outputs;
  if (!t->shares_terms && !t->by_columns && plan->layout.reduced.ndim == 1 &&
      t->strip * terms > VSUM_CACHED_TERMS) {
    t->strip = (int)vsum_min(t->strip, (VSUM_CACHED_TERMS / terms / VSUM_WIDEST + 1) * VSUM_WIDEST);
  }
}

void vsum_make_plan(const vsum_job *job, const vsum_threads *threads, vsum_plan *plan) {
  vsum_layout *layout = &plan->layout;
  plan->job = job;
  plan->threads = threads;
  plan->loops = vsum_current_loops();
  if (job->layouts) {
    vsum_make_layout(&job->reduction, job->term, 0, layout);
  } else { /* an empty list has one output, with no terms */
    vsum_whole_layout(&(vsum_tensor){.dtype = VSUM_F32, .ndim = 1, .sizes = &job->layouts}, layout);
    layout->out = job->reduction.out;
  }
  plan->terms = plan->precision = plan->has_long_integers = 0;
  count_input(plan, layout);
  if (plan->terms < VSUM_FEW_TERMS) lengthen_strips(&layout->kept);

  vsum_trace *t = &plan->trace;
  *t = (vsum_trace){.term = job->term,
                    .adding = job->result.dtype == VSUM_F64 ? VSUM_PRECISE : VSUM_PLAIN};
  if (job->result.dtype == VSUM_I64) t->adding = VSUM_WRAPPING;
  const int64_t across = layout->kept.dims[0].strides[VSUM_X];
  t->by_columns = job->outputs > 1 && across &&
                  (across < layout->reduced.dims[0].strides[VSUM_X] || plan->terms == 1);
  t->engine = choose_engine(plan);
  /* Exact totals are slow for columns and short rows. */
  t->may_retry = t->adding == VSUM_PLAIN && vsum_is_f32_or_half(layout->dtypes[VSUM_X]) &&
                 (t->by_columns || plan->terms < VSUM_RETRIED_TERMS);
  choose_threads(plan);
}
