// An input of one tile is all fixed cost. If its exponents are close, as they nearly always are,
// its total fits one int64 and needs no bins.
#pragma once

#include "cuda/kernels/sums/batch_sum.cuh"

namespace vsum {

__device__ __forceinline__ vsum_range warp_range(vsum_range range) {
  return {~warp_max(~range.least), warp_max(range.most)};
}

// The whole block calls this. Returns false, with nothing written, if the total might not fit.
template <class Loaded, class Sink>
__device__ __forceinline__ bool finish_one_tile(const Loaded &batch, const Sink &sink) {
  constexpr int kCount = Loaded::kValues + 1;
  constexpr int kPrecision = Loaded::Type::kPrecision;
  static_assert(53 + kGrowthBits<kThreads> < 63, "exact fp64 sums of every thread fit an int64");
  __shared__ __align__(16) uint64_t totals[kWarps];
  __shared__ __align__(16) vsum_range ranges[kWarps];

  // Each warp counts its sum in the units of its own least value.
  vsum_range range = batch.range();
  vsum_extend_range(&range, __float_as_uint(batch.loose_value()));
  range = warp_range(range);
  const int unit = vsum_range_shift(range, kPrecision) + VSUM_UNIT_EXPONENT;
  const double per_unit = __hiloint2double((1023 - unit) << 20, 0);
  const uint64_t total =
      warp_sum(__double2ll_rz((fp64_sum(batch) + batch.loose_value()) * per_unit));
  if (threadIdx.x % kWarp == 0) {
    totals[threadIdx.x / kWarp] = total;
    ranges[threadIdx.x / kWarp] = range;
  }
  __syncthreads();

  // If that was exact, bring the warps to the least of their units and add.
  const vsum_range warps = ranges[threadIdx.x % kWarps];
  range = warp_range(warps);
  if (!vsum_range_is_finite(range) || !sums_exactly<typename Loaded::Type, kCount>(range))
    return false;
  if (threadIdx.x >= kWarp) return true;
  const int shift = vsum_range_shift(range, kPrecision);
  // A warp of zeros has any gap, which must not shift by 64 or more.
  const int gap = (vsum_range_shift(warps, kPrecision) - shift) % 64;
  const uint64_t units = warp_sum(threadIdx.x < kWarps ? totals[threadIdx.x] << gap : 0);
  sink.take_units(static_cast<int64_t>(units), shift, static_cast<int>(threadIdx.x));
  return true;
}

}  // namespace vsum
