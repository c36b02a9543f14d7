// Scales gradients in place, many to a launch. The kernel makes the factor from the norm, so the
// host never waits to learn that there is nothing to do: one wave of blocks starts, and ends.
#pragma once

#include "core/clip.h"
#include "cuda/kernels/sources/list.cuh"
#include "cuda/kernels/sources/types.cuh"

namespace vsum {

template <class Type>
__global__ void __launch_bounds__(kThreads, kMostBlocksPerSm)
    clip_kernel(const __grid_constant__ List<Type, kClipLoads> list, vsum_factor of) {
  constexpr vsum_dtype kDtype = Type::kDtype;
  using Number = Choice<sizeof(typename Type::Element) / 4, uint16_t, float, double>;
  const double factor = vsum_factor_for(of, kDtype);
  if (factor == 1) return;
  constexpr int kTileVectors = kClipLoads * kThreads;
  const int thread = static_cast<int>(threadIdx.x);
  for (unsigned tile = blockIdx.x; tile < list.first_tiles[list.size]; tile += gridDim.x) {
    const int index = list.input_of(tile);
    const vsum_entry &entry = list.entries[index];
    const auto input = Dense<Type, kClipLoads>::of(entry.data, entry.count);
    const unsigned own = tile - list.first_tiles[index];
    uint4 *start =
        const_cast<uint4 *>(static_cast<const uint4 *>(input.body)) + uint64_t{own} * kTileVectors;
    const int vectors = own < input.full_tiles ? kTileVectors : input.last_vectors;
    uint4 batch[kClipLoads] = {};
#pragma unroll
    for (int i = 0; i < kClipLoads; ++i) {
      if (thread + i * kThreads < vectors) batch[i] = start[thread + i * kThreads];
    }
#pragma unroll
    for (int i = 0; i < kClipLoads; ++i) {
      Number numbers[Type::kPerVector];
      memcpy(numbers, &batch[i], sizeof numbers);
      vsum_apply_factor(numbers, Type::kPerVector, kDtype, factor);
      memcpy(&batch[i], numbers, sizeof numbers);
      if (thread + i * kThreads < vectors) start[thread + i * kThreads] = batch[i];
    }
    // The first tile takes the head, and the tile after the full ones takes the tail.
    if (own == 0 && thread < input.head)
      vsum_apply_factor(reinterpret_cast<Number *>(start) - 1 - thread, 1, kDtype, factor);
    if (own == input.full_tiles && thread < input.tail)
      vsum_apply_factor(reinterpret_cast<Number *>(start + vectors) + thread, 1, kDtype, factor);
  }
}

}  // namespace vsum
