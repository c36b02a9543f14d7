// Hands a row's exact sum from tile to tile within one launch, by decoupled look-back.
//
// Each word of a total is a running sum of integers on its own, with a record for each tile: at
// first the tile's own part, and then the sum of all up to its end. A record has its state in its
// low bits, so no fence is needed. A team of lanes takes each word, and the other warps sleep.
#pragma once

#include "cuda/kernels/ptx.cuh"
#include "cuda/params/cumsum.h"

namespace vsum::cumsum {

enum State { kEmpty, kOwnPart, kRunningSum };
constexpr int kStateBits = 2;
static_assert(40 - 12 + 33 + kStateBits < 64,
              "2^40 elements, in tiles of at least 2^12 whose words are below 2^33, fit a record");

// The block's place in the order in which blocks start, so that those before it are never waiting
// for its room. A ticket from a counter would cost a twelfth more time.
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
    if (threadIdx.x / kWarp * kWarp < kWords * kTeam) {
      const bool leads = word() < kWords && member() == 0;
      const int64_t part = leads ? own(word()) : 0;
      if (leads) publish(part, is_whole ? kRunningSum : kOwnPart);
      const int64_t sum = look_back(word() < kWords ? back : 0);
      if (leads && !is_whole) publish(sum + part, kRunningSum);
      if (leads) carry[word()] = sum;
    }
    __syncthreads();
  }

 private:
  // Larger teams were slower: they poll with more warps.
  static constexpr int kTeam = 2, kRecordsPerLane = 4;
  static constexpr int kMostPolls = 1 << 28;  // minutes
  static_assert(kWords * kTeam <= kThreads);

  static __device__ __forceinline__ int word() {
    return static_cast<int>(threadIdx.x / kTeam);
  }

  static __device__ __forceinline__ unsigned member() {
    return threadIdx.x % kTeam;
  }

  __device__ __forceinline__ unsigned long long *record(unsigned tile) const {
    return records_ + uint64_t{tile} * kWords + word();
  }

  __device__ __forceinline__ void publish(int64_t value, State state) const {
    store_relaxed(record(tile_), static_cast<uint64_t>(value) << kStateBits | state);
  }

  // Some neighbouring records, up to the nearest running sum among them.
  struct Window {
    int64_t sum = 0;
    bool has_end = false, has_gap = false;
  };

  __device__ __forceinline__ Window read(unsigned nearest, unsigned back) const {
    uint64_t found[kRecordsPerLane];
#pragma unroll
    for (unsigned i = 0; i < kRecordsPerLane; ++i)
      found[i] = nearest + i <= back ? load_relaxed(record(tile_ - nearest) - i * kWords)
                                     : uint64_t{kRunningSum};
    Window window;
#pragma unroll
    for (const uint64_t each : found) {
      if (window.has_end) continue;
      window.sum += static_cast<int64_t>(each) >> kStateBits;
      window.has_gap |= each == kEmpty;
      window.has_end = static_cast<unsigned>(each) & kRunningSum;
    }
    return window;
  }

  __device__ __forceinline__ int64_t look_back(unsigned back) const {
    const unsigned lane = threadIdx.x % kWarp, team = ((1U << kTeam) - 1) << (lane - member());
    int64_t sum = 0;
    for (unsigned nearest = member() * kRecordsPerLane + 1, polls = 0; __any_sync(kAllLanes, back);
         ++polls) {
      if (polls == kMostPolls) {
        fail_on_waiting();
        break;
      }
      const Window window = read(nearest, back);
      const unsigned ends = __ballot_sync(kAllLanes, window.has_end) & team;
      const bool counts = !(ends & ((1U << lane) - 1));
      if (__any_sync(kAllLanes, counts && window.has_gap)) continue;
      if (counts) sum += window.sum;
      if (ends) back = 0;
      nearest += kTeam * kRecordsPerLane;
    }
#pragma unroll
    for (int gap = 1; gap < kTeam; gap *= 2) sum += __shfl_xor_sync(kAllLanes, sum, gap);
    return sum;
  }

  unsigned long long *records_;
  unsigned tile_;
};

}  // namespace vsum::cumsum
