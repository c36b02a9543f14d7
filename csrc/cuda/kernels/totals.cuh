// Finishes or merges input that is already totals or moments, with a warp for each.
#pragma once

#include "cuda/kernels/finish/sink.cuh"
#include "cuda/kernels/sources/walk.cuh"

namespace vsum {

__device__ __forceinline__ void take_totals(const vsum_totals &totals) {
  __shared__ int64_t words[VSUM_MOST_WORDS];
  const int lane = static_cast<int>(threadIdx.x);
  for (uint64_t i = blockIdx.x; i < totals.walk.slots; i += gridDim.x) {
    const vsum_offsets at = locate<1 << VSUM_X | 1 << VSUM_OUT>(totals.walk, totals.axes, i);
    auto *from = reinterpret_cast<int64_t *>(totals.data +
                                             at.of[VSUM_X] * vsum_format_of(totals.dtype).size);
    const vsum_total total = Sink::fetch(words, from, totals.dtype, lane);
    for (int w = lane; totals.clear && w < total.limbs + VSUM_FLAGS; w += kWarp) from[w] = 0;
    Sink sink = {totals.sink};
    sink.out =
        static_cast<char *>(sink.out) + at.of[VSUM_OUT] * vsum_format_of(sink.result.dtype).size;
    sink.take(total, lane);
    __syncwarp();
  }
}

__device__ __forceinline__ void take_moments(const vsum_totals &totals) {
  __shared__ int64_t words[2][VSUM_MOST_MOMENTS_WORDS];
  const int count = totals.part_gap ? 2 : 1, size = vsum_words_in(totals.dtype);
  const vsum_sink &sink = totals.sink;
  for (uint64_t i = blockIdx.x; i < totals.walk.slots; i += gridDim.x) {
    const vsum_offsets at = locate<1 << VSUM_X | 1 << VSUM_OUT>(totals.walk, totals.axes, i);
    const int64_t *from = reinterpret_cast<const int64_t *>(totals.data) + at.of[VSUM_X] * size;
    for (int w = static_cast<int>(threadIdx.x); w < count * size; w += kWarp)
      words[w / size][w % size] = from[w / size * totals.part_gap + w % size];
    __syncwarp();
    if (threadIdx.x == 0) {
      const vsum_moments parts[] = {vsum_moments_at(words[0], 1, totals.dtype),
                                    vsum_moments_at(words[1], 1, totals.dtype)};
      for (int p = 0; p < count; ++p) {
        const vsum_moments part = vsum_moments_at(words[p], 1, totals.dtype);
        if (!vsum_are_readable(part)) vsum_spoil_moments(part);
        if (sink.times != 1) vsum_scale_moments(part, sink.times);
      }
      vsum_finish_moments(
          parts, count, totals.term, sink.result, totals.variance,
          static_cast<char *>(sink.out) + at.of[VSUM_OUT] * vsum_format_of(sink.result.dtype).size);
    }
    __syncwarp();
  }
}

template <bool kMoments>
__global__ void __launch_bounds__(kWarp) totals_kernel(const __grid_constant__ vsum_totals totals) {
  if constexpr (kMoments) {
    take_moments(totals);
  } else {
    take_totals(totals);
  }
}

}  // namespace vsum
