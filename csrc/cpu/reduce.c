#include "cpu/reduce.h"

#include "cpu/plan.h"
#include "cpu/team.h"

enum {
  OUTPUT_COST = 4,        /* what an output costs, in terms */
  CACHED_TERMS = 1 << 16, /* a tile of rows this small is still in the cache if it is redone */
  /* A thread with fewer outputs than this shares their terms instead. */
  COLUMNS_PER_THREAD = 256,
  ROWS_PER_THREAD = 8
};

typedef struct work {
  vsum_plan plan;
  const vsum_threads *threads;
  int64_t tile; /* the most outputs in one */
} work;

static void reduce_outputs(const work *w, const vsum_threads *threads, int64_t begin, int64_t end) {
  vsum_cursor cursor;
  vsum_seek(&cursor, &w->plan.layout.kept, (vsum_place){{0}}, begin);
  while (begin < end) {
    const vsum_tile tile = {&w->plan, threads, cursor.place,
                            vsum_run_length(&cursor, vsum_min(end - begin, w->tile))};
    int16_t listed[VSUM_TILE];
    const int64_t count = w->plan.estimates ? vsum_estimate_tile(&tile, listed) : tile.count;
    for (int16_t i = 0; i < count && !w->plan.estimates; ++i) listed[i] = i;
    if (count) vsum_total_tile(&tile, listed, count);
    vsum_advance(&cursor, tile.count);
    begin += tile.count;
  }
}

static void reduce_share_of_outputs(vsum_team *team, int32_t part) {
  const work *w = team->work;
  const int64_t outputs = w->plan.job->outputs;
  const int64_t unit = outputs >= (int64_t)team->parts * COLUMNS_PER_THREAD ? 32 : 1;
  reduce_outputs(w, NULL, vsum_share(outputs, unit, part, team->parts),
                 vsum_share(outputs, unit, part + 1, team->parts));
}

static void share_work(void *argument, int32_t unused) {
  (void)unused;
  work *w = argument;
  const vsum_plan *plan = &w->plan;
  const int64_t outputs = plan->job->outputs;
  const bool columns = vsum_is_by_columns(&plan->layout);
  const int32_t parts = vsum_parts_for(w->threads, outputs * (plan->terms + OUTPUT_COST));
  w->tile = vsum_min(plan->layout.kept.dims[0].size, VSUM_TILE);
  const bool few = outputs < (int64_t)parts * (columns ? COLUMNS_PER_THREAD : ROWS_PER_THREAD);
  if (few && vsum_parts_for(w->threads, w->tile * plan->terms) >= vsum_min(parts / 2, outputs)) {
    reduce_outputs(w, w->threads, 0, outputs);
    return;
  }
  if (!columns && w->tile * plan->terms > CACHED_TERMS && plan->layout.reduced.ndim == 1) {
    w->tile = (CACHED_TERMS / plan->terms / VSUM_WIDEST + 1) * VSUM_WIDEST;
  }
  vsum_run_team(w->threads, parts, reduce_share_of_outputs, w);
}

static bool totals_are_readable(const vsum_plan *plan) {
  const vsum_job *job = plan->job;
  const bool into_totals = vsum_is_total(job->result.dtype);
  bool readable = true;
  vsum_cursor cursor;
  vsum_seek(&cursor, &plan->layout.kept, (vsum_place){{0}}, 0);
  for (int64_t i = 0; i < job->outputs && (into_totals || job->of_totals); ++i) {
    if (job->of_totals) {
      const char *words = vsum_element(&plan->layout, cursor.place, VSUM_X);
      readable &= vsum_is_readable(vsum_total_at(words, job->total));
    }
    if (into_totals) {
      readable &=
          vsum_is_readable(vsum_total_at(vsum_output(plan, cursor.place), job->result.dtype));
    }
    vsum_advance(&cursor, 1);
  }
  return readable;
}

vsum_status vsum_reduce_job(const vsum_job *job, const vsum_threads *threads) {
  if (!job->outputs) return VSUM_OK;
  work w;
  vsum_make_plan(job, &w.plan);
  if (!totals_are_readable(&w.plan)) return VSUM_ERROR_STATE;
  w.threads = threads;
  vsum_in_default_mode(share_work, &w, 0);
  return VSUM_OK;
}
