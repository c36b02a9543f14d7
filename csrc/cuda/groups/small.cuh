// Both passes in one kernel, for any types, for a task so small that a second launch would be much
// of its time. Each instruction runs once and has to be fetched from memory, so short code is fast
// code.
#pragma once

#include "cuda/groups/first_pass.cuh"

namespace vsum {

template <int kOperands>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kSmallBlocksPerSm>)
    small_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Certify certify) {
  using Read = Reader<AnyNumbers, kOperands, Mode::kScalars>;
  static_assert(Read::kSteps == kExactSteps, "the passes share a walk");
  const Exact &exact = certify.exact;
  const uint64_t output = Read::first_output(groups);
  SettledSum sums[1] = {};
  if (output < groups.outputs()) Read::template read<DoublesAdder, false>(groups, {}, output, sums);
  join_team<false>(groups.teams, sums);

  const bool in_doubt = groups.teams.member() == 0 && output < groups.outputs() &&
                        !write_if_certain(groups, exact.test, sums[0], output);
  __shared__ ExactMemory memory;
  if (!exact.alone) return redo_own_group<kOperands, void>(groups, exact, &memory, in_doubt);
  if (__builtin_expect(in_doubt, 0)) redo_alone<kOperands>(groups, exact, &memory, output);
}

}  // namespace vsum
