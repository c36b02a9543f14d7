// Joins the blocks' fp32 totals.
#pragma once

#include "cuda/kernels/ptx.cuh"

namespace vsum {

// A block's limbs are below 2^kBlockLimbBits in magnitude when it joins them.
constexpr int kBlockLimbBits = 35;
static_assert(kBlockLimbBits + 2 * kArrivalBits < 63, "every block's limb fits above the count");

// Adds the block's total, a word to a lane, to the grid's. Returns true in the block that is last
// to reach word 0, where `word` becomes the grid's. Data and count share a word, so no fence is
// needed; and the only wait is for blocks that have already issued their additions.
__device__ __forceinline__ bool join_blocks(vsum_tile_workspace *workspace, int lane,
                                            int64_t &word) {
  if (gridDim.x == 1) return true;
  constexpr unsigned kPerSlice = kWordsPerSlice;
  unsigned long long *shared = &workspace->slices[lane / kPerSlice].words[lane % kPerSlice];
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
