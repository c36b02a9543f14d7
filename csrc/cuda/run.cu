// Runs plans, and remembers the last one for tests.
#include <cstdio>

#include "cuda/hooks.h"
#include "cuda/list_sum.cuh"

namespace vsum {
namespace {

thread_local Outline last_plan;  // NOLINT(bugprone-throwing-static-initialization): dim3 cannot
thread_local int call_launches;

}  // namespace

vsum_status Plan::run(const Context &context) {
  last_plan = *this;
  call_launches += count;
  const vsum_memory &source = context.memory;
  auto *memory = static_cast<char *>(scratch ? source.scratch(source.owner, scratch) : nullptr);
  if (scratch && !memory) return VSUM_ERROR_SCRATCH;
  const auto stream = static_cast<cudaStream_t>(context.stream);
  vsum_status status = cleared ? vsum_status_of(cudaMemsetAsync(memory, 0, cleared, stream)) : 0;
  for (int i = 0; i < count && !status; ++i)
    status = calls_[i].start(context, launches[i], calls_[i].stored, memory);
  // A launch that failed did not clear up after those before it.
  if (status && context.workspace) cudaMemsetAsync(context.workspace, 0, kWorkspaceBytes, stream);
  return status;
}

vsum_status run_job(const Context &context, const vsum_job &job) {
  call_launches = 0;
  if (job.layouts != 1) return ListSum(context, job).run();
  Plan plan;
  make_plan(context, job, &plan);
  return plan.run(context);
}

}  // namespace vsum

void vsum_private_cuda_trace(char *text, size_t size) {
  const vsum::Outline &plan = vsum::last_plan;
  const char *const engines[] = {"totals", "f32", "wide", "groups"};
  size_t used = std::snprintf(text, size, "engine=%s term=%s scratch=%zu launches=%d\n",
                              engines[static_cast<int>(plan.engine)],
                              vsum_traits_of(plan.term).name, plan.scratch, vsum::call_launches);
  for (int i = 0; i < plan.count && used < size; ++i) {
    const vsum::Launch &launch = plan.launches[i];
    used += std::snprintf(
        text + used, size - used, "kernel=%s reads=%s adds_in=%s blocks=%ux%u team=%d\n",
        launch.kernel, launch.reads, launch.adds_in, launch.blocks.x, launch.blocks.y, launch.team);
  }
}
