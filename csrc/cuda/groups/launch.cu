// Launches the passes over many outputs.
#include "cuda/groups/exact_pass.cuh"
#include "cuda/groups/first_pass.cuh"

namespace vsum {

bool groups_round_sooner(const vsum_layout &layout) {
  const int64_t slots =
      layout.dtypes[VSUM_X] == VSUM_F64 ? most_small_turns(layout) * kThreads : kWarp;
  return layout.reduced.count <= slots * kExactSteps;
}

size_t groups_scratch_size(const Launch &launch, const GroupJob &job) {
  if (job.result.dtype == VSUM_I64) return FirstPass(launch, job).scratch_size();
  const ExactPass exact(launch, job);
  return exact.scratch_size() +
         (exact.needs_first_pass() ? FirstPass(launch, job).scratch_size() : 0);
}

vsum_status groups_reduce(const Launch &launch, const GroupJob &job, void *scratch) {
  if (job.result.dtype == VSUM_I64) return FirstPass(launch, job).run(scratch, nullptr);
  ExactPass exact(launch, job);
  const size_t joined_size = exact.scratch_size();
  auto *joined = static_cast<unsigned long long *>(joined_size ? scratch : nullptr);
  vsum_status status = VSUM_OK;
  if (exact.needs_first_pass()) {
    status = FirstPass(launch, job).run(static_cast<char *>(scratch) + joined_size, joined);
  } else if (joined) {
    status = vsum_status_of(
        cudaMemsetAsync(joined, 0, joined_size, static_cast<cudaStream_t>(launch.stream)));
  }
  return status ? status : exact.run(joined);
}

}  // namespace vsum
