// What the blocks of one launch share: the tiles still to do, and the total.
#pragma once

#include "cuda/bins.cuh"

namespace vsum {

// One counter serves a draw every 2.3 ns, which is too few for an H200.
constexpr unsigned kCounters = 3;

// A word of the total counts the blocks that have added to it in its low bits.
constexpr int kArrivalBits = 12;
constexpr unsigned kMaxBlocks = (1 << kArrivalBits) - 1;
static_assert(kBlockLimbBits + 2 * kArrivalBits < 63, "every block's limb fits above the count");

// Zero before a launch, and zero again after it.
struct Workspace {
  unsigned long long words[32];
  unsigned counters[kCounters][64];  // 256 bytes apart, for separate L2 slices
};

// Hands out tiles as blocks come free, since some SMs get more bandwidth than others. A block's
// first two tiles are fixed. With each later load it draws the tile to follow.
class TileQueue {
 public:
  __device__ __forceinline__ TileQueue(Workspace *workspace, unsigned (&mailbox)[2], unsigned tiles)
      : mailbox_(mailbox) {
    // Counter c deals the tiles whose number is c, modulo the counters in use.
    const bool all = gridDim.x % kCounters == 0;
    const unsigned counter = all ? blockIdx.x % kCounters : 0;
    const unsigned later = tiles - 1 - gridDim.x - counter;
    step_ = all ? kCounters : 1;
    first_drawn_ = 2 * gridDim.x + counter;
    base_ = gridDim.x + blockIdx.x;
    last_draw_ = all ? later / kCounters : later;
    counter_ = threadIdx.x == 0 && tiles > 2 * gridDim.x ? workspace->counters[counter] : nullptr;
    if (counter_ && blockIdx.x < kCounters) prefetch(counter_);
  }

  // The block's next tile, or a number past the last. It is a barrier, and `turn` alternates.
  __device__ __forceinline__ unsigned next(int turn) {
    if (threadIdx.x == 0) mailbox_[turn % 2] = base_ + step_ * ticket_;
    __syncthreads();
    return mailbox_[turn % 2];
  }

  // Once for each tile that next() returns. The counter's last draw wraps it to zero.
  __device__ __forceinline__ void draw() {
    base_ = first_drawn_;  // past the last tile, if there are none to draw
    if (counter_) ticket_ = atomicInc(counter_, last_draw_);
  }

 private:
  unsigned (&mailbox_)[2];
  unsigned *counter_;
  unsigned first_drawn_, step_, last_draw_;
  unsigned base_, ticket_ = 0;  // kept apart, so that nothing waits for a draw until next()
};

// Adds the block's total, a word to a lane, to the grid's. Returns true in the block that is last
// to reach word 0, where `word` becomes the grid's. Data and count share a word, so no fence is
// needed; and the only wait is for blocks that have already issued their additions.
__device__ __forceinline__ bool join_blocks(Workspace *workspace, int lane, int64_t &word) {
  if (gridDim.x == 1) return true;
  unsigned long long *shared = &workspace->words[lane];
  const uint64_t mine = (static_cast<uint64_t>(word) << kArrivalBits) + 1;
  uint64_t seen = lane < VSUM_WORDS ? atomicAdd(shared, mine) + mine : gridDim.x;
  if (__shfl_sync(kAllLanes, static_cast<unsigned>(seen) & kMaxBlocks, 0) != gridDim.x)
    return false;
  while ((seen & kMaxBlocks) != gridDim.x) seen = load_relaxed(shared);
  if (lane < VSUM_WORDS) store_relaxed(shared, 0);
  word = static_cast<int64_t>(seen) >> kArrivalBits;
  return true;
}

}  // namespace vsum
