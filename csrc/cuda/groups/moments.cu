// The first-pass kernels for variances, and the exact pass for all that counts its terms.
#include "cuda/groups/kernels.cuh"
#include "cuda/groups/tiles.cuh"

namespace vsum {
namespace {

using Moments = MomentsAdder<IntervalSum>;
constexpr int kTiledBlocksPerSm = 3;

// Each block is a split of the one group, and the whole block is a team.
__global__ void __launch_bounds__(kThreads, kTiledBlocksPerSm)
    tiled_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Certify certify) {
  const VarianceTiles source(groups.data[VSUM_X], certify.tiled_terms);
  Moments adders[1] = {};
  read_tiles(
      source, source.tiles(), groups.workspace,
      [&](const auto &slot, int steps) { add_moments(slot, steps, true, adders); },
      [&](double x, double) {
        adders[0].add(x);
        adders[0].squares.add(x, x);
      });
  Moments::Sum sums[1] = {adders[0].finished()};
  if (!join_all(groups, sums)) return;
  sums[0].count = certify.tiled_terms;
  if (!write_if_certain(groups, certify.exact.test, sums[0], 0)) put_in_doubt(groups, 0);
}

}  // namespace

FirstKernel tiled_moments_kernel() {
  return {tiled_kernel, Moments::kName, 1, kBoundedLoads, sizeof(Moments::Sum), kTiledBlocksPerSm};
}

FirstKernel moments_kernel(Numbers numbers, Mode mode) {
  return counted_kernel_for<MomentsAdder>(numbers, mode);
}

ExactKernel counted_exact_kernel(bool keeps) {
  return keeps ? exact_kernel<1, false, true, true> : exact_kernel<1, false, true>;
}

}  // namespace vsum
