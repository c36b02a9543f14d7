// Plans the passes over many outputs.
#include "cuda/groups/plan_first_pass.cuh"

namespace vsum {

void plan_groups(const Context &context, const Task &task, Plan *plan) {
  if (vsum_is_total(task.result.dtype)) {
    // Moments are added at the output's width, which makes them much faster to merge with it.
    const Task kept = {task.layout,
                       vsum_is_moments(task.result.dtype) ? task.result.dtype : task.total,
                       task.result};
    ExactPass exact(context, kept);
    plan->cleared = plan->scratch = exact.scratch_size();
    return exact.add_to(plan);
  }
  FirstPass first(context, task);
  if (!first.leaves_doubts()) return first.add_to(plan);
  ExactPass exact(context, task);
  plan->scratch = exact.scratch_size();
  first.add_to(plan);
  exact.add_to(plan);
}

}  // namespace vsum
