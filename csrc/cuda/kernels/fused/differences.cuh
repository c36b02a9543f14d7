// The fp32 terms of a distance or a loss between 16-bit arrays, with no fp32 copy of either.
#pragma once

#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

// Each step is rounded to fp32, as it is in torch's kernels for that type.
__device__ __forceinline__ float penalty_for(float difference, vsum_penalty penalty, float knee) {
  const float size = fabsf(difference), bowl = 0.5F * size * size, slope = size - 0.5F * knee;
  switch (penalty) {
    case VSUM_PENALTY_NONE:
      break;
    case VSUM_PENALTY_SQUARE:
      return difference * difference;
    case VSUM_PENALTY_HUBER:
      return size < knee ? bowl : knee * slope;
    case VSUM_PENALTY_SMOOTH:
      return size < knee ? bowl / knee : slope;
  }
  return difference;
}

template <class Type>
__device__ __forceinline__ float float_at(const char *array, int64_t i) {
  return unpack_one<Type>(__ldg(reinterpret_cast<const typename Type::Element *>(array) + i));
}

template <class Type>
__global__ void __launch_bounds__(kThreads, 4)
    differences_kernel(const __grid_constant__ vsum_differences job) {
  constexpr int64_t kTile = int64_t{kDifferencesAtOnce} * kThreads;
#pragma unroll 1
  for (int64_t first = blockIdx.x * kTile + threadIdx.x; first < job.count;
       first += gridDim.x * kTile) {
    float differences[kDifferencesAtOnce];
#pragma unroll
    for (int k = 0; k < kDifferencesAtOnce; ++k) {
      const int64_t i = first + int64_t{k} * kThreads;
      differences[k] = i < job.count ? float_at<Type>(job.x, i) - float_at<Type>(job.y, i) : 0;
    }
#pragma unroll
    for (int k = 0; k < kDifferencesAtOnce; ++k) {
      const int64_t i = first + int64_t{k} * kThreads;
      if (i < job.count) job.out[i] = penalty_for(differences[k], job.penalty, job.knee);
    }
  }
}

}  // namespace vsum::fused
