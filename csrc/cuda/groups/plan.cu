// Plans the passes over many outputs.
#include "cuda/groups/plan_exact_pass.cuh"
#include "cuda/groups/plan_first_pass.cuh"

namespace vsum {

void plan_groups(const Context &context, const Task &task, Plan *plan) {
  // An int64 sum wraps, and is never in doubt.
  if (task.result.dtype == VSUM_I64) return FirstPass(context, task).add_to(plan);
  ExactPass exact(context, task);
  plan->scratch = exact.scratch_size();
  if (exact.needs_first_pass()) {
    FirstPass(context, task).add_to(plan);
  } else {
    plan->cleared = plan->scratch;
  }
  exact.add_to(plan);
}

}  // namespace vsum
