// Deals a launch's tiles to its blocks.
#pragma once

#include "cuda/kernels/ptx.cuh"

namespace vsum {

// Hands out tiles as blocks come free, since some SMs get more bandwidth than others. A block's
// first two tiles are fixed. Each counter deals every kCounters-th of the later ones.
//
// The holder of tile t draws from the counter that deals tile t + 1. So the counters keep in step,
// and memory is read in order. No tile is missed: once all before it are taken, their holders draw
// from its counter as often as it takes to reach it.
class TileQueue {
 public:
  __device__ __forceinline__ TileQueue(vsum_tile_workspace *workspace, unsigned (&mailbox)[2],
                                       unsigned tiles)
      : workspace_(workspace),
        mailbox_(mailbox),
        tiles_(tiles),
        draws_(threadIdx.x == 0 && tiles > 2 * gridDim.x) {
    if (draws_ && blockIdx.x < kCounters) prefetch(&workspace->slices[blockIdx.x]);
  }

  // Whether the block has a tile that it has not yet taken. The first is that of blockIdx.x.
  __device__ __forceinline__ bool has_tile() const {
    return tile_ < tiles_;
  }

  // Returns `batch`, which holds that tile, and starts to load the next into it. The whole block
  // calls this, and `turn` alternates between even and odd.
  template <class Source, class Loaded>
  __device__ __forceinline__ Loaded take(const Source &source, Loaded &batch, int turn) {
    const Loaded before = batch;
    tile_ = next(turn);
    batch = has_tile() ? source.load(tile_) : Loaded{};
    if (has_tile()) draw(tile_);
    return before;
  }

 private:
  // The block's next tile, or a number past the last. It is a barrier.
  __device__ __forceinline__ unsigned next(int turn) {
    if (threadIdx.x == 0) mailbox_[turn % 2] = base_ + kCounters * ticket_;
    __syncthreads();
    return mailbox_[turn % 2];
  }

  // Asks for the tile after this one. Call it once for each tile that next() returns.
  //
  // Those are the tiles from gridDim.x on, and each draws once, so the draws on a counter can be
  // counted: every kCounters-th tile before this one, and every kCounters-th after it. atomicInc
  // wraps at that count, so the last draw leaves the counter zero for the next launch.
  __device__ __forceinline__ void draw(unsigned tile) {
    static_assert((kCounters & (kCounters - 1)) == 0, "the next line's difference may wrap");
    const unsigned counter = (tile + 1 - 2 * gridDim.x) % kCounters;
    const unsigned other_draws = (tile - gridDim.x) / kCounters + (tiles_ - 1 - tile) / kCounters;
    base_ = 2 * gridDim.x + counter;  // past the last tile, if there are none to draw
    if (draws_) ticket_ = atomicInc(&workspace_->slices[counter].counter, other_draws);
  }

  vsum_tile_workspace *const workspace_;
  unsigned (&mailbox_)[2];
  const unsigned tiles_;
  const bool draws_;
  unsigned tile_ = blockIdx.x;
  // Kept apart, so that nothing waits for a draw until next().
  unsigned base_ = gridDim.x + blockIdx.x, ticket_ = 0;
};

}  // namespace vsum
