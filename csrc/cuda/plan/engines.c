/* Which engine serves which reduction. CONTRIBUTING.md has the same as a table. */
#include <stdlib.h>

#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

static const vsum_family totals_family = {"totals", "totals.cuh", "totals_kernel<%d>"};

/* A kept dimension that only repeats the input comes last in a layout. Moved to its place in the
 * output, it has neighbouring threads share their loads, and write side by side. */
static void order_repeated_outputs(vsum_dims *kept) {
  for (int d = 0; d < kept->ndim; ++d) {
    const vsum_dim dim = kept->dims[d];
    if (dim.strides[VSUM_X]) continue;
    int place = 0;
    while (place < d && llabs(kept->dims[place].strides[VSUM_OUT]) <= llabs(dim.strides[VSUM_OUT]))
      ++place;
    for (int i = d; i > place; --i) kept->dims[i] = kept->dims[i - 1];
    kept->dims[place] = dim;
  }
}

void vsum_plan_totals(const vsum_task *task, bool clear_input, vsum_plan *plan) {
  const vsum_layout *layout = task->layout;
  vsum_totals *totals = &plan->totals;
  vsum_start_plan(plan, "totals", layout->term);
  totals->data = (char *)layout->data[VSUM_X];
  totals->dtype = layout->dtypes[VSUM_X];
  totals->clear = clear_input;
  totals->sink = vsum_sink_for(layout->out, task->result, layout->times);
  totals->term = layout->term;
  totals->variance = task->variance;
  totals->part_gap = layout->reduced.count == 2
                         ? layout->reduced.dims[0].strides[VSUM_X] * vsum_words_in(totals->dtype)
                         : 0;
  totals->axes.count = 0;
  totals->walk = vsum_make_walk(&layout->kept, &totals->axes);
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&totals_family, {vsum_is_moments(totals->dtype)}},
                                       .blocks = least_of(layout->kept.count, 1 << 20),
                                       .threads = kWarp,
                                       .arguments = {totals},
                                       .reads = "totals",
                                       .adds_in = "limbs",
                                       .team = kWarp});
}

void vsum_plan_task(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  if (vsum_is_total(task->layout->dtypes[VSUM_X])) {
    vsum_plan_totals(task, false, plan);
  } else if (vsum_suits_whole(task)) {
    vsum_plan_whole(setting, task, plan);
  } else {
    vsum_plan_groups(setting, task, plan);
  }
}

vsum_status vsum_plan_reduction(const vsum_setting *setting, const vsum_job *job,
                                vsum_taker taker) {
  if (job->layouts != 1) return vsum_plan_list(setting, job, taker);
  if (!job->outputs) return VSUM_OK;
  vsum_layout layout;
  vsum_make_layout(&job->reduction, job->term, 0, &layout);
  order_repeated_outputs(&layout.kept);
  vsum_plan plan;
  vsum_plan_task(setting, &(vsum_task){&layout, job->total, job->result, job->variance}, &plan);
  return taker.take(taker.owner, &plan);
}
