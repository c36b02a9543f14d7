/* Carries out a plan: deals strips of outputs to threads, and takes each through the engines. */
#include "cpu/reduce.h"

#include <stdio.h>

#include "cpu/engines/engines.h"
#include "cpu/hooks.h"

static _Thread_local vsum_trace last_trace;

/* Returns how many outputs are left for exact totals, and lists their numbers. */
static int64_t estimate(const vsum_strip *strip, int16_t *listed) {
  vsum_trace *trace = &strip->plan->trace;
  if (trace->engine == VSUM_ENGINE_SHORT_COLUMNS && strip->count >= 4 * VSUM_WIDEST) {
    if (vsum_write_short_columns(strip)) return 0;
    trace->retried += strip->count;
  }
  int64_t count = vsum_estimate_strip(strip, trace->adding, listed);
  if (trace->may_retry && count > strip->count / 8) {
    trace->retried += strip->count;
    count = vsum_estimate_strip(strip, VSUM_PRECISE, listed);
  }
  if (count) trace->redone += count;
  return count;
}

static void reduce_share_of_outputs(vsum_parts *parts, int32_t part) {
  vsum_plan *plan = parts->work;
  const int64_t outputs = plan->job->outputs;
  const int64_t unit =
      outputs / parts->count >= (plan->trace.by_columns ? VSUM_SHARE_UNIT : VSUM_COLUMNS_PER_THREAD)
          ? VSUM_SHARE_UNIT
          : 1;
  int64_t begin = vsum_share(outputs, unit, part, parts->count);
  const int64_t end = vsum_share(outputs, unit, part + 1, parts->count);
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(&plan->layout.kept, (vsum_place){{0}}, begin, end));
  while (begin < end) {
    const vsum_strip strip = {plan, plan->trace.shares_terms ? plan->threads : NULL, cursor.place,
                              vsum_run_length(&cursor, vsum_min(end - begin, plan->trace.strip))};
    int16_t listed[VSUM_STRIP];
    const bool estimates = plan->trace.engine <= VSUM_ENGINE_ESTIMATES;
    const int64_t count = estimates ? estimate(&strip, listed) : strip.count;
    for (int16_t i = 0; i < count && !estimates; ++i) listed[i] = i;
    if (count) vsum_total_strip(&strip, listed, count);
    vsum_advance(&cursor, strip.count);
    begin += strip.count;
  }
}

/* Whether each element of one of the layout's arrays is readable, if they are totals. */
static bool is_readable(const vsum_layout *layout, int array, const char *data, vsum_dtype dtype) {
  if (!vsum_is_total(dtype)) return true;
  bool readable = true;
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(&layout->kept, (vsum_place){{0}}, 0, 0));
  for (int64_t i = 0; i < layout->kept.count; ++i, vsum_advance(&cursor, 1)) {
    for (int64_t part = 0; part < (array == VSUM_X ? layout->reduced.count : 1); ++part) {
      const vsum_place place = vsum_step(cursor.place, layout->reduced.dims, part);
      const char *words = data + place.offsets[array] * vsum_format_of(dtype).size;
      readable &= vsum_is_moments(dtype) ? vsum_are_readable(vsum_moments_at(words, 1, dtype))
                                         : vsum_is_readable(vsum_total_at(words, dtype));
    }
  }
  return readable;
}

vsum_status vsum_reduce_job(const vsum_job *job, const vsum_threads *threads) {
  if (!job->outputs) {
    last_trace = (vsum_trace){.engine = VSUM_ENGINE_NONE, .term = job->term};
    return VSUM_OK;
  }
  vsum_plan plan;
  vsum_make_plan(job, threads, &plan);
  const vsum_layout *layout = &plan.layout;
  if (!is_readable(layout, VSUM_X, layout->data[VSUM_X], layout->dtypes[VSUM_X]) ||
      !is_readable(layout, VSUM_OUT, layout->out, job->result.dtype)) {
    return VSUM_ERROR_STATE;
  }
  vsum_run_parts(threads, plan.trace.shares_terms ? 1 : plan.trace.threads, reduce_share_of_outputs,
                 &plan);
  last_trace = plan.trace;
  return VSUM_OK;
}

void vsum_private_cpu_trace(char *text, size_t size) {
  const char *const engines[] = {"none", "short_columns", "estimates", "exact", "stored"};
  const char *const addings[] = {"plain", "precise", "wrapping"};
  const vsum_trace t = last_trace;
  snprintf(text, size,
           "engine=%s term=%s adding=%s lines=%s threads=%d shared=%s strip=%d retried=%lld "
           "redone=%lld peeled=%lld",
           engines[t.engine], vsum_traits_of(t.term).name, addings[t.adding],
           t.by_columns ? "columns" : "rows", t.threads, t.shares_terms ? "terms" : "outputs",
           t.strip, t.retried, t.redone, t.peeled);
}
