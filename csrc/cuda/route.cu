#include "cuda/route.cuh"

#include <atomic>

#include "cuda/hooks.h"
#include "cuda/list_sum.cuh"

namespace vsum {
namespace {

std::atomic<unsigned> forced_blocks;
std::atomic<int> forced_loads, forced_fp64;

}  // namespace

vsum_status prepare(Launch *launch) {
  cudaError_t error = cudaGetDevice(&launch->device);
  if (!error) error = plan_of(launch->device, &launch->plan);
  launch->forced_blocks = forced_blocks.load(std::memory_order_relaxed);
  launch->forced_loads = forced_loads.load(std::memory_order_relaxed);
  if (const int rate = forced_fp64.load(std::memory_order_relaxed))
    launch->plan.slow_fp64 = rate < 0;
  return vsum_status_of(error);
}

size_t scratch_size(const Launch &launch, const vsum_job &job) {
  if (!job.outputs || job.of_totals || job.layouts != 1) return 0;
  const Member member(job, 0);
  return member.engine == Engine::kGroups
             ? groups_scratch_size(launch, {member.layout, job.total, job.result, member.times})
             : 0;
}

vsum_status reduce(const Launch &launch, const vsum_job &job, void *scratch) {
  if (!job.outputs) return VSUM_OK;
  if (job.layouts != 1) return ListSum(launch, job).run();
  if (!job.of_totals) return Member(job, 0).run(launch, job.total, job.result, scratch);
  vsum_layout layout;
  vsum_make_layout(job.reduction, job.term, 0, &layout);
  return finish_totals(launch.stream, layout, job.result, false);
}

}  // namespace vsum

void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads) {
  vsum::forced_blocks = blocks;
  vsum::forced_loads = loads;
}

void vsum_private_cuda_force_fp64(int32_t rate) {
  vsum::forced_fp64 = rate;
}
