// The fp32 kernel, from contiguous fp32 to fp32.
#pragma once

#include "cuda/f32/dense.cuh"
#include "cuda/f32/kernel.cuh"
#include "cuda/finish/round.cuh"

namespace vsum {

struct RoundInto {
  uint32_t *out;

  __device__ __forceinline__ void take_words(int64_t word, int lane) const {
    round_words(word, lane, [this](vsum_leading leading) { *out = vsum_round_f32(leading); });
  }

  __device__ __forceinline__ void take_units(int64_t units, int shift, int lane) const {
    if (lane == 0) *out = vsum_round_f32(vsum_leading_of_units(units, shift));
  }
};

inline cudaError_t launch(const uint32_t *data, uint64_t count, uint32_t *out, Card card,
                          Workspace *workspace) {
  return run_dense<F32>(card, data, count, 0, [&](auto source, int kib_per_sm, auto fp64) {
    const unsigned blocks = grid_size(card, kib_per_sm, source);
    sum_kernel<<<blocks, kThreads>>>(source, source.tiles(), RoundInto{out}, workspace, fp64);
    return cudaGetLastError();
  });
}

}  // namespace vsum
