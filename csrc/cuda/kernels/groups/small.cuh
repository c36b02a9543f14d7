// Both passes in one kernel, for a task so small that a second launch would be much
// of its time. Each instruction runs once and has to be fetched from memory, so short code is fast
// code.
#pragma once

#include "cuda/kernels/groups/first_pass.cuh"

namespace vsum {

template <class Term, class Type, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    small_kernel(const __grid_constant__ Groups groups,
                 const __grid_constant__ vsum_first_pass pass) {
  // The passes share a walk.
  using Read = Reader<Input<Term, Type, Type, kAsDoubles, false>, kScalars, 1, kExactSteps, 1>;
  const vsum_exact_pass &exact = pass.exact;
  const uint64_t output = Read::first_output(groups);
  SettledSum sums[1] = {};
  if (output < groups.outputs()) Read::template read<DoublesAdder, false>(groups, {}, output, sums);
  join_team<false>(groups.teams(), sums);

  const bool in_doubt = groups.teams().member() == 0 && output < groups.outputs() &&
                        !write_if_certain(groups, exact.test, sums[0], output);
  __shared__ ExactMemory memory;
  if (!exact.alone) return redo_own_group<Term, Type>(groups, exact, &memory, in_doubt);
  if (__builtin_expect(in_doubt, 0)) redo_alone<Term, Type>(groups, exact, &memory, output);
}

}  // namespace vsum
