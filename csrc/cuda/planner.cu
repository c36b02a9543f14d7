// Which engine serves which call. CONTRIBUTING.md has the same as a table.
#include <algorithm>
#include <cstdlib>

#include "cuda/plan.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {
namespace {

// A kept dimension that only repeats the input comes last in a layout. Moved to its place in the
// output, it has neighbouring threads share their loads, and write side by side.
void order_repeated_outputs(vsum_dims *kept) {
  const auto step = [](const vsum_dim &dim) { return std::abs(dim.strides[VSUM_OUT]); };
  for (vsum_dim *dim = kept->dims; dim != kept->dims + kept->ndim; ++dim) {
    if (dim->strides[VSUM_X]) continue;
    const auto is_coarser = [&](const vsum_dim &other) { return step(other) > step(*dim); };
    std::rotate(std::find_if(kept->dims, dim, is_coarser), dim, dim + 1);
  }
}

// The wide engine reads dense operands of one type, whose vectors line up. The group engine rounds
// a few terms sooner.
bool suits_wide(const Task &task) {
  const vsum_layout &layout = task.layout;
  const auto gap = reinterpret_cast<uintptr_t>(layout.data[VSUM_X]) -
                   reinterpret_cast<uintptr_t>(layout.data[VSUM_Y]);
  const int few = layout.dtypes[VSUM_X] != VSUM_F64 ? kFewNarrowTerms
                  : layout.operands == 1            ? kFewDoubles
                                                    : kFewDoubles / 2;
  return vsum_is_dense(&layout) && layout.dtypes[VSUM_X] == layout.dtypes[VSUM_Y] &&
         gap % sizeof(uint4) == 0 &&
         (vsum_is_total(task.result.dtype) || layout.reduced.count > few);
}

// Whether a sum that the fp32 engine could take is better bounded first. That needs scratch.
bool bounds_halves(const Context &context, const Task &task) {
  const vsum_layout &layout = task.layout;
  return context.card.slow_fp64 && context.memory.on_demand && layout.dtypes[VSUM_X] != VSUM_F32 &&
         vsum_is_f32_or_half(task.result.dtype) && vsum_is_dense(&layout) &&
         (layout.reduced.count >= kLeastBoundedHalves || context.forced_blocks);
}

}  // namespace

// For one output.
Engine engine_for_dense(vsum_term term, vsum_dtype dtype) {
  if (!has_own_kernels(dtype)) return Engine::kGroups;
  switch (term) {
    case VSUM_TERM_VALUE:
      return dtype == VSUM_F64 ? Engine::kWide : Engine::kF32;
    case VSUM_TERM_MAGNITUDE:
    case VSUM_TERM_SQUARE:
    case VSUM_TERM_PRODUCT:
      return Engine::kWide;
    case VSUM_TERM_MOMENTS:
      break;
  }
  return Engine::kGroups;
}

static Engine engine_for(const Context &context, const Task &task) {
  const vsum_layout &layout = task.layout;
  if (vsum_is_total(layout.dtypes[VSUM_X])) return Engine::kTotals;
  if (layout.kept.count != 1 || task.is_counted()) return Engine::kGroups;
  const Engine engine = engine_for_dense(layout.term, layout.dtypes[VSUM_X]);
  if (engine == Engine::kF32 && bounds_halves(context, task)) return Engine::kWide;
  return engine == Engine::kWide && !suits_wide(task) ? Engine::kGroups : engine;
}

void make_plan(const Context &context, const Task &task, Plan *plan) {
  plan->term = task.layout.term;
  plan->engine = engine_for(context, task);
  switch (plan->engine) {
    case Engine::kTotals:
      return plan_totals(task, false, plan);
    case Engine::kF32:
      return plan_f32(context, task, plan);
    case Engine::kWide:
      return plan_wide(context, task, plan);
    case Engine::kGroups:
      return plan_groups(context, task, plan);
  }
}

// A list has a plan for each batch of its inputs, which need no scratch. So this one stays empty.
void make_plan(const Context &context, const vsum_job &job, Plan *plan) {
  if (!job.outputs || job.layouts != 1) return;
  vsum_layout layout;
  vsum_make_layout(&job.reduction, job.term, 0, &layout);
  order_repeated_outputs(&layout.kept);
  make_plan(context, Task{layout, job.total, job.result, job.variance}, plan);
}

void make_plan(const Context &context, vsum_term term, const Inputs &inputs, Sink sink,
               Plan *plan) {
  plan->term = term;
  plan->engine = engine_for_dense(term, inputs.dtype);
  plan->engine == Engine::kF32 ? plan_f32(context, inputs, sink, plan)
                               : plan_wide(context, inputs, sink, plan);
}

}  // namespace vsum
