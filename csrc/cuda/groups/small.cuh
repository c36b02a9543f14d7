// Both passes in one kernel, for a job so small that a second launch would be much of its time.
#pragma once

#include "cuda/groups/exact_pass.cuh"
#include "cuda/groups/first_pass.cuh"

namespace vsum {

// There are no splits, so each block can redo the outputs that it finds in doubt.
template <int kOperands>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kSmallBlocksPerSm>)
    small_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Exact exact) {
  using Read = Reader<AnyNumbers, kOperands, Mode::kScalars>;
  static_assert(Read::kSteps == kExactSteps, "the passes share a walk");
  __shared__ ExactMemory memory;
  __shared__ bool in_doubt[kThreads];  // at each place
  BoundsSum sums[1] = {};
  Read::read(groups, {}, sums);
  join_team(groups.teams, sums);

  const uint64_t output = Read::output_of(groups, 0);
  bool doubt = false;
  if (groups.teams.member() == 0) {
    if (output < groups.outputs()) {
      uint64_t bits = 0;
      doubt = !sums[0].certify(exact.test, &bits);
      if (!doubt) vsum_store_bits(bits, groups.out_at(output), groups.out_size);
    }
    in_doubt[groups.teams.place()] = doubt;
  }
  if (exact.alone) {
    if (doubt) redo_alone<kOperands>(groups, exact, &memory, output);
  } else if (__syncthreads_or(doubt)) {
    ExactGroup<kOperands>(groups, exact, memory.cells)
        .reduce(groups.group(), in_doubt[groups.teams.place()]);
  }
}

}  // namespace vsum
