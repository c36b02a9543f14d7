// The exact sum of a batch in registers: in fp64, or mostly without it where that is slow.
#pragma once

#include "core/fixed.h"
#include "cuda/kernels/sources/batch.cuh"

namespace vsum {

// A sum of kCount values is at most this many bits longer than they are.
template <int kCount>
constexpr int kGrowthBits = 1 + kGrowthBits<(kCount + 1) / 2>;
template <>
constexpr int kGrowthBits<1> = 0;

// Whether fp64 holds every partial sum of kCount values from this range.
template <class Type, int kCount>
__device__ __forceinline__ bool sums_exactly(vsum_range range) {
  return vsum_range_bits(range, Type::kPrecision) + kGrowthBits<kCount> <= 53;
}

template <class Loaded>
__device__ __forceinline__ double fp64_sum(const Loaded &batch) {
  double chains[2] = {batch.value(0), batch.value(1)};
#pragma unroll
  for (int i = 2; i < Loaded::kValues; ++i) chains[i % 2] += batch.value(i);
  return chains[0] + chains[1];
}

template <class Loaded>
__device__ __forceinline__ bool fits_fixed_point(vsum_range range) {
  static_assert(Loaded::kValues <= VSUM_FIXED_CAPACITY, "the counts do not overflow");
  return vsum_fixed_is_exact(vsum_start_fixed(range, Loaded::kValues), range,
                             Loaded::Type::kPrecision);
}

template <class Loaded>
__device__ __forceinline__ double fixed_point_sum(const Loaded &batch, vsum_range range) {
  vsum_fixed sum = vsum_start_fixed(range, Loaded::kValues);
#pragma unroll
  for (int i = 0; i < Loaded::kValues; ++i) vsum_fixed_add(&sum, batch.value(i));
  return vsum_fixed_sum(sum);
}

}  // namespace vsum
