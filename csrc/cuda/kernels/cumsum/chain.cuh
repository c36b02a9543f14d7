// Hands a row's exact sum from tile to tile within one launch, by decoupled look-back.
//
// Each word of a total is a running sum of integers on its own, with a record for each tile: at
// first the tile's own part, and then the sum of all up to its end. A record has its state in its
// low bits, so no fence is needed. A warp takes a few words, and its lanes 32 earlier tiles; 64 or
// 128 at once were slower.
#pragma once

#include "cuda/kernels/ptx.cuh"
#include "cuda/params/cumsum.h"

namespace vsum::cumsum {

enum State { kEmpty, kOwnPart, kRunningSum };
constexpr int kStateBits = 2;
static_assert(40 - 12 + 33 + kStateBits < 64,
              "2^40 elements, in tiles of at least 2^12 whose words are below 2^33, fit a record");

// The block's place in the order in which blocks start, so that those before it are never waiting
// for its room. A ticket from a counter would cost a twentieth of the time.
__device__ __forceinline__ unsigned place_in_order() {
#ifdef __CUDA_ARCH__
  return blockIdx.x;
#else
  return gridDim.x - 1 - blockIdx.x;  // the emulated card starts with the last
#endif
}

__device__ __noinline__ inline void fail_on_waiting() {
  assert(!"vsum: a running sum's scratch memory was changed; give each call memory of its own");
}

template <int kWords>
class Chain {
 public:
  __device__ __forceinline__ Chain(unsigned long long *records, unsigned tile)
      : records_(records), tile_(tile) {}

  // own(i) is word i of the tile's last row, which starts in it if `is_whole`. The first row began
  // `back` tiles earlier, and `carry` gets what it has there. The whole block calls this.
  template <class Own>
  __device__ __forceinline__ void link(Own own, bool is_whole, unsigned back,
                                       int64_t (&carry)[kWords]) const {
    int64_t parts[kTurns] = {}, sums[kTurns] = {};
#pragma unroll
    for (int t = 0; t < kTurns; ++t) {
      if (word_in(t) >= kWords) continue;
      parts[t] = own(word_in(t));
      publish(t, parts[t], is_whole ? kRunningSum : kOwnPart);
    }
    if (back) look_back(back, sums);
#pragma unroll
    for (int t = 0; t < kTurns; ++t) {
      if (word_in(t) >= kWords) continue;
      if (!is_whole) publish(t, sums[t] + parts[t], kRunningSum);
      if (threadIdx.x % kWarp == 0) carry[word_in(t)] = sums[t];
    }
    __syncthreads();
  }

 private:
  static constexpr int kTurns = (kWords + kWarps - 1) / kWarps;
  static constexpr int kMostPolls = 1 << 28;  // minutes

  static __device__ __forceinline__ int word_in(int turn) {
    return turn * kWarps + static_cast<int>(threadIdx.x / kWarp);
  }

  __device__ __forceinline__ unsigned long long *record(int turn, unsigned tile) const {
    return records_ + uint64_t{gridDim.x} * word_in(turn) + tile;
  }

  __device__ __forceinline__ void publish(int turn, int64_t word, State state) const {
    if (threadIdx.x % kWarp == 0)
      store_relaxed(record(turn, tile_), static_cast<uint64_t>(word) << kStateBits | state);
  }

  __device__ __forceinline__ void look_back(unsigned back, int64_t (&sums)[kTurns]) const {
    const unsigned lane = threadIdx.x % kWarp;
    unsigned open = 0;  // a bit for each word that has not yet met a running sum
#pragma unroll
    for (int t = 0; t < kTurns; ++t) open |= unsigned{word_in(t) < kWords} << t;
    for (unsigned distance = lane + 1, polls = 0; open;) {
      uint64_t found[kTurns];
#pragma unroll
      for (int t = 0; t < kTurns; ++t) {
        const bool wanted = open >> t & 1 && distance <= back;
        found[t] = wanted ? load_relaxed(record(t, tile_ - distance)) : uint64_t{kRunningSum};
      }
      if (take(found, open, sums)) distance += kWarp;
      if (++polls == kMostPolls) return fail_on_waiting();
    }
#pragma unroll
    for (auto &sum : sums) sum = static_cast<int64_t>(warp_sum(static_cast<uint64_t>(sum)));
  }

  // Adds the lanes' records up to each word's nearest running sum, unless one of those is empty.
  static __device__ __forceinline__ bool take(const uint64_t (&found)[kTurns], unsigned &open,
                                              int64_t (&sums)[kTurns]) {
    unsigned needed = 0, ended = 0;  // a bit for each word
    bool missing = false;
#pragma unroll
    for (int t = 0; t < kTurns; ++t) {
      const unsigned ends = __ballot_sync(kAllLanes, found[t] & kRunningSum);
      const bool needs = open >> t & 1 && !(ends & ((1U << threadIdx.x % kWarp) - 1));
      needed |= unsigned{needs} << t;
      ended |= unsigned{ends != 0} << t;
      missing |= needs && found[t] == kEmpty;
    }
    if (__any_sync(kAllLanes, missing)) return false;
#pragma unroll
    for (int t = 0; t < kTurns; ++t)
      sums[t] += needed >> t & 1 ? static_cast<int64_t>(found[t]) >> kStateBits : 0;
    open &= ~ended;
    return true;
  }

  unsigned long long *records_;
  unsigned tile_;
};

}  // namespace vsum::cumsum
