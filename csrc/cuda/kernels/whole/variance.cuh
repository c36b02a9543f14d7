// The first pass for one variance of much dense fp32, which is read in tiles as a whole norm is.
#pragma once

#include "cuda/kernels/groups/first_pass.cuh"
#include "cuda/kernels/whole/tiles.cuh"

namespace vsum {

// Each block is a split of the one group, and the whole block is a team.
template <int kLoads, int kBlocksPerSm, int kSumBytes>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    variance_kernel(const __grid_constant__ Groups groups,
                    const __grid_constant__ vsum_first_pass pass) {
  using Moments = MomentsAdder<IntervalSum>;
  static_assert(sizeof(Moments::Sum) == kSumBytes, "the plan has room for the splits' sums");
  const auto source = Dense<F32, kLoads>::of(groups.data[VSUM_X], pass.tiled_terms);
  Moments adders[1] = {};
  read_tiles(
      source, vsum_tiles_in(source), &groups.workspace->tiles,
      [&](const auto &slot, int steps) { add_moments(slot, steps, true, adders); },
      [&](double x, double) {
        adders[0].add(x);
        adders[0].squares.add(x, x);
      });
  Moments::Sum sums[1] = {adders[0].finished()};
  if (!join_all(groups, sums)) return;
  sums[0].count = pass.tiled_terms;
  if (!write_if_certain(groups, pass.exact.test, sums[0], 0)) put_in_doubt(groups, 0);
}

}  // namespace vsum
