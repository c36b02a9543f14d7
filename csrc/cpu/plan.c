#include "cpu/plan.h"

#include "cpu/team.h"

enum {
  SMALL_PATCH = 64, /* outputs by terms, along the first dimension of each */
  TERM_UNIT = 64    /* shares of a row are whole cache lines, and so keep its alignment */
};

static int64_t lay_out(const vsum_job *job, int64_t member, vsum_layout *layout) {
  vsum_make_layout(job->reduction, job->term, member, layout);
  return layout->times;
}

int64_t vsum_share_member(const vsum_tile *tile, int64_t outputs, int64_t member, int32_t part,
                          int32_t parts, vsum_layout *room, vsum_terms *share) {
  const vsum_plan *plan = tile->plan;
  const int64_t times = member ? lay_out(plan->job, member, room) : plan->times;
  const vsum_layout *layout = member ? room : &plan->layout;
  const int64_t count = layout->reduced.count;
  *share = (vsum_terms){layout, plan->term, tile->place, 0, count};
  if (parts == 1) return times;
  /* A small member goes to few threads, which take turns. */
  const int32_t takers = vsum_parts_for(tile->threads, outputs * count);
  const int32_t turn = (int32_t)((part + member) % parts);
  const int64_t unit = vsum_is_by_columns(layout) ? 1 : TERM_UNIT;
  share->begin = vsum_share(count, unit, turn, takers);
  share->end = vsum_share(count, unit, turn + 1, takers);
  return times;
}

/* A tile lies along the first kept dimension, so one too short for a vector gives way. */
static void lengthen_tiles(vsum_plan *plan) {
  vsum_dims *kept = &plan->layout.kept;
  for (int d = 1; d < kept->ndim && plan->terms < SMALL_PATCH; ++d) {
    const vsum_dim first = kept->dims[0];
    if (first.size >= VSUM_WIDEST || first.size >= kept->dims[d].size) continue;
    kept->dims[0] = kept->dims[d];
    kept->dims[d] = first;
  }
}

static bool gains_by_estimates(const vsum_plan *plan, const vsum_layout *layout) {
  const int64_t run = layout->reduced.dims[0].size;
  /* The adder never reads a tensor twice, and is as fast, unless only it has to widen 16 bits. */
  if (vsum_adder_takes(layout, plan->term) && layout->kept.count == 1 &&
      (layout->dtypes[VSUM_X] == VSUM_F32 || plan->job->result.dtype == VSUM_F64 ||
       !vsum_is_dense(layout))) {
    return false;
  }
  /* The exact walks fill their blocks from many short runs, which estimates cannot. */
  return run * layout->kept.dims[0].size >= SMALL_PATCH || layout->reduced.count <= 4 * run;
}

void vsum_make_plan(const vsum_job *job, vsum_plan *plan) {
  plan->job = job;
  plan->total = vsum_format_of(job->total);
  plan->term = job->term;
  if (job->layouts) {
    plan->times = lay_out(job, 0, &plan->layout);
  } else { /* an empty list has one output, with no terms */
    const int64_t none = 0;
    vsum_whole_layout(&(vsum_tensor){.dtype = VSUM_F32, .ndim = 1, .sizes = &none}, &plan->layout);
    plan->layout.out = job->reduction->out;
    plan->times = 1;
  }
  plan->terms = plan->layout.reduced.count;
  lengthen_tiles(plan);
  plan->precision = vsum_precision_of(&plan->layout, plan->term);
  plan->estimates = !job->of_totals && !vsum_is_total(job->result.dtype) &&
                    gains_by_estimates(plan, &plan->layout);
  for (int64_t member = 1; member < job->layouts; ++member) {
    vsum_layout layout;
    plan->estimates &= lay_out(job, member, &layout) == plan->times;
    plan->estimates &= gains_by_estimates(plan, &layout);
    plan->terms += layout.reduced.count;
    const int precision = vsum_precision_of(&layout, plan->term);
    if (precision > plan->precision) plan->precision = precision;
  }
  plan->estimates &= plan->terms > 0;
}
