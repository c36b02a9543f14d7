// The fp32 kernel, from contiguous fp32 to fp32.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/finish/round.cuh"
#include "cuda/kernels/sources/dense.cuh"
#include "cuda/kernels/whole/sum.cuh"
#include "cuda/plan/card.h"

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

// Every device has these attributes.
inline vsum_card read_card(int device) {
  const auto ask = [](int number, vsum_attribute attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(attribute), number);
    return value;
  };
  return vsum_read_card(ask, device);
}

template <int kLoads, bool kEvictFirst, bool kSlowFp64>
cudaError_t launch_as(const uint32_t *data, uint64_t count, uint32_t *out, const vsum_card &card,
                      vsum_flight flight, vsum_tile_workspace *workspace) {
  using Source = Dense<F32, kLoads, kEvictFirst>;
  const Source source = Source::of(data, count);
  const unsigned tiles = vsum_tiles_in(source);
  const unsigned blocks = vsum_blocks_for(&card, flight, card.sms * card.blocks_per_sm, tiles);
  sum_kernel<Source, RoundInto, kSlowFp64><<<blocks, kThreads>>>(source, tiles, {out}, workspace);
  return cudaGetLastError();
}

inline cudaError_t launch(const uint32_t *data, uint64_t count, uint32_t *out,
                          const vsum_card &card, vsum_tile_workspace *workspace) {
  const vsum_flight flight = vsum_dense_flight(&card, count * sizeof(float), 0);
  auto *chosen = card.slow_fp64 ? launch_as<4, true, true> : launch_as<4, true, false>;
  if (flight.loads == 2) chosen = launch_as<2, true, false>;
  if (!flight.evict_first)
    chosen = card.slow_fp64 ? launch_as<4, false, true> : launch_as<4, false, false>;
  return chosen(data, count, out, card, flight, workspace);
}

}  // namespace vsum
