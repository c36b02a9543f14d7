// Reads the terms of one output as tiles, for a first pass. Tiles are dealt as blocks come free,
// which keeps memory in order with few bytes in flight.
#pragma once

#include "cuda/kernels/groups/slot.cuh"
#include "cuda/kernels/join/queue.cuh"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/sources/paired.cuh"

namespace vsum {

// For each of the block's tiles, calls add(slot, its steps) while the next one loads, and
// add_loose(x, y) for an element of the head or the tail. The whole block calls this.
template <class Source, class Add, class AddLoose>
__device__ __forceinline__ void read_tiles(const Source &source, unsigned tiles,
                                           vsum_tile_workspace *workspace, Add add,
                                           AddLoose add_loose) {
  using Loaded = typename Source::Loaded;
  constexpr int kOperands = kOperandsOf<Loaded>;
  __shared__ unsigned mailbox[2];
  Loaded batch = source.load(blockIdx.x);
  let_next_kernel_start();
  TileQueue queue(workspace, mailbox, tiles);
#pragma unroll 1
  for (unsigned turn = 0; queue.has_tile(); ++turn) {
    const Loaded taken = queue.take(source, batch, static_cast<int>(turn % 2));
    const auto x = operand_of(taken, 0), y = operand_of(taken, 1);
    using Half = decltype(x);
    Slot<AsTheyAre<typename Half::Type>, kOperands, Half::kVectors, 1, Half::kPerVector, 1> slot;
#pragma unroll
    for (int i = 0; i < Half::kVectors; ++i) {
      slot.loads[i][0][0] = x.vectors[i];
      slot.loads[i][0][kOperands - 1] = y.vectors[i];
    }
    add(slot, Half::kVectors);
    if (__builtin_expect(x.loose || y.loose, 0)) add_loose(x.loose_value(), y.loose_value());
  }
}

}  // namespace vsum
