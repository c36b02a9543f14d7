// Reads the terms of one output as tiles, for a first pass. Tiles are dealt as blocks come free,
// which keeps memory in order with few bytes in flight.
#pragma once

#include "cuda/groups/slot.cuh"
#include "cuda/join/queue.cuh"
#include "cuda/sources/paired.cuh"

namespace vsum {

// For each of the block's tiles, calls add(slot, its steps) while the next one loads, and
// add_loose(x, y) for an element of the head or the tail. The whole block calls this.
template <class Source, class Add, class AddLoose>
__device__ __forceinline__ void read_tiles(const Source &source, unsigned tiles,
                                           Workspace *workspace, Add add, AddLoose add_loose) {
  using Loaded = typename Source::Loaded;
  constexpr int kOperands = kOperandsOf<Loaded>;
  __shared__ unsigned mailbox[2];
  unsigned tile = blockIdx.x;
  Loaded batch = source.load(tile);
  let_next_kernel_start();
  TileQueue queue(workspace, mailbox, tiles);
#pragma unroll 1
  for (unsigned turn = 0; tile < tiles; ++turn) {
    const auto x = operand_of(batch, 0), y = operand_of(batch, 1);
    tile = queue.next(static_cast<int>(turn % 2));
    batch = tile < tiles ? source.load(tile) : Loaded{};
    if (tile < tiles) queue.draw(tile);
    using Half = decltype(x);
    Slot<Typed<typename Half::Type>, kOperands, Half::kVectors, 1, Half::kPerVector, 1> slot;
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
