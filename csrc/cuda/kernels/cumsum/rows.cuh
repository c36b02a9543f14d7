// Running sums of rows of any length, in one pass. A block takes one tile of them.
//
// 1. Each thread bounds its run's *tail*: the elements from the last start of a row on.
// 2. A segmented scan of those gives each thread bounds on what its first row has before the run.
// 3. If rows go on from tile to tile, the tile's tail is handed on exactly, and a carry comes back.
// 4. Each thread goes through its run again, and writes the outputs.
// 5. If any is in doubt, steps 1, 2 and 4 are done again in digits, by the threads that must.
//
// The carry is exact, so a doubt never reaches beyond its tile, and the input may be overwritten.
#pragma once

#include "cuda/kernels/cumsum/chain.cuh"
#include "cuda/kernels/cumsum/tile.cuh"

namespace vsum::cumsum {

template <class Sum, class Shuffle>
__device__ __forceinline__ Sum shuffled(Sum sum, Shuffle shuffle) {
  unsigned long long words[sizeof sum / 8];
  memcpy(words, &sum, sizeof sum);
#pragma unroll
  for (auto &word : words) word = shuffle(word);
  memcpy(&sum, words, sizeof sum);
  return sum;
}

template <class Sum>
__device__ __forceinline__ Sum from_lane_below(Sum sum, unsigned gap) {
  return shuffled(sum, [&](auto word) { return __shfl_up_sync(kAllLanes, word, gap); });
}

template <class Types>
class Rows {
 public:
  using Sum = typename Types::Sum;
  using Runs = Tile<Types>;
  static constexpr int kRun = Runs::kRun, kWords = Types::kWords;

  struct Shared {
    Sum tails[kWarps];
    unsigned warps_with_starts[kWarps];  // each warp's own bit, or zero
    int64_t exact_tails[kWarps][kWords], carry[kWords];
  };

  __device__ __forceinline__ Rows(const vsum_cumsum_rows &rows, Shared &shared, vsum_digits digits,
                                  unsigned number)
      : rows_(rows), shared_(shared), tile_(rows, number), number_(number), digits_(digits) {}

  __device__ __forceinline__ void run() {
    tile_.load();
    if (rows_.records) tile_.prefetch_ahead();
    const int64_t position = rows_.records ? tile_.first() % rows_.length : 0;
    find_starts(position);
    // Most warps of long rows can leave out the tests for a start, and then those for NaN.
    const bool is_unbroken = !__any_sync(kAllLanes, starts_ >> 1);
    tail_ = is_unbroken ? bound_tail<true>() : bound_tail<false>();
    Sum tile_tail;
    Sum before = scan(&tile_tail);
    if (rows_.records) {
      link(tile_tail, position);
      if (position && !below(warps_with_starts_, warp())) {
        const Sum carry = bound_carry();
        if (is_in_warps_first_row()) add(&before, carry);
      }
    }
    const bool is_plain = Types::kIsNarrow && is_unbroken &&
                          __all_sync(kAllLanes, is_finite(before) && is_finite(tail_));
    const bool certain =
        is_plain ? write_outputs<Types::kIsNarrow>(before) : write_outputs<false>(before);
    if constexpr (!Types::kWraps) {
      if (__syncthreads_or(!certain)) redo(certain, is_plain);
    }
    tile_.store();
  }

 private:
  static __device__ __forceinline__ unsigned lane() {
    return threadIdx.x % kWarp;
  }

  static __device__ __forceinline__ unsigned warp() {
    return threadIdx.x / kWarp;
  }

  static __device__ __forceinline__ unsigned below(unsigned mask, unsigned bit) {
    return mask & ((1U << bit) - 1);
  }

  // The highest bit of the mask, or else 0.
  static __device__ __forceinline__ unsigned last_of(unsigned mask) {
    return vsum_highest_bit(mask | 1);
  }

  // `position` is that of the tile's first element in its row.
  __device__ __forceinline__ void find_starts(int64_t position) {
    constexpr int kTile = kThreads * kRun;
    const int64_t left = position ? rows_.length - position : 0;
    const int period = rows_.length < 2 * kTile ? static_cast<int>(rows_.length) : 2 * kTile;
    int next =
        (left < kTile ? static_cast<int>(left) : kTile) - static_cast<int>(threadIdx.x) * kRun;
    if (next < 0) next = period - 1 - static_cast<int>(static_cast<unsigned>(-next - 1) % period);
    starts_ = next < kRun ? rows_.starts << next & ~0U >> (32 - kRun) : 0;
    lanes_with_starts_ = __ballot_sync(kAllLanes, starts_);
  }

  template <bool kUnbroken>
  __device__ __forceinline__ bool starts_at(int i) const {
    return (!kUnbroken || !i) && starts_ >> i & 1;
  }

  template <bool kUnbroken>
  __device__ __forceinline__ Sum bound_tail() const {
    Sum sum = {};
#pragma unroll
    for (int v = 0; v < kRunVectors; ++v) {
      const auto vector = Runs::vector(v);
#pragma unroll
      for (int i = 0; i < Runs::kPerVector; ++i) {
        if (starts_at<kUnbroken>(v * Runs::kPerVector + i)) sum = {};
        add(&sum, Types::term(vector.of[i]));
      }
    }
    return sum;
  }

  // The sum of the lanes' tails from the last start up to this lane's.
  template <class Value>
  __device__ __forceinline__ Value scan_warp(Value tail) const {
    const unsigned reach = lane() - last_of(lanes_with_starts_ & ~0U >> (kWarp - 1 - lane()));
#pragma unroll
    for (unsigned gap = 1; gap < kWarp; gap *= 2) {
      const Value other = from_lane_below(tail, gap);
      if (gap <= reach) add(&tail, other);
    }
    return tail;
  }

  // Returns what the run's first row has in earlier runs of the tile.
  __device__ __forceinline__ Sum scan(Sum *tile_tail) {
    const Sum through = scan_warp(tail_);
    if (lane() == kWarp - 1) {
      shared_.tails[warp()] = through;
      shared_.warps_with_starts[warp()] = unsigned{lanes_with_starts_ != 0} << warp();
    }
    Sum before = from_lane_below(through, 1), sum = {};
    if (!lane()) before = {};
    __syncthreads();
    warps_with_starts_ = 0;
#pragma unroll
    for (unsigned w = 0; w < kWarps; ++w) {
      if (w == warp() && is_in_warps_first_row()) add(&before, sum);
      warps_with_starts_ |= shared_.warps_with_starts[w];
      if (shared_.warps_with_starts[w]) sum = {};
      add(&sum, shared_.tails[w]);
    }
    *tile_tail = sum;
    return before;
  }

  __device__ __forceinline__ bool is_in_warps_first_row() const {
    return !below(lanes_with_starts_, lane());
  }

  // As Types::sum_of, with a lane for each word.
  __device__ __forceinline__ Sum bound_carry() const {
    Sum sum = {};
    for (int i = static_cast<int>(lane()); i < kWords; i += kWarp)
      Types::add_word(&sum, i, shared_.carry[i], i ? shared_.carry[i - 1] : 0);
#pragma unroll
    for (unsigned gap = 1; gap < (kWords < kWarp ? kWords : kWarp); gap *= 2)
      add(&sum, shuffled(sum, [&](auto word) { return __shfl_xor_sync(kAllLanes, word, gap); }));
    return shuffled(sum, [](auto word) { return __shfl_sync(kAllLanes, word, 0); });
  }

  __device__ __forceinline__ void link(Sum tile_tail, int64_t position) {
    const bool exact = is_exact(tile_tail);
    if constexpr (!Types::kWraps) {
      if (!exact) add_tails_exactly();
    }
    const auto own = [&](int i) -> int64_t {
      if (exact) return Types::word_of(tile_tail, i);
      const int64_t word = exact_before(kWarps, i);
      return i < Types::kLimbs ? vsum_digit(word, i ? exact_before(kWarps, i - 1) : 0) : word != 0;
    };
    const auto back = static_cast<unsigned>((position + kThreads * kRun - 1) / (kThreads * kRun));
    Chain<kWords>(rows_.records, number_).link(own, warps_with_starts_, back, shared_.carry);
  }

  // Returns whether all are certain. A plain run is unbroken and finite.
  template <bool kPlain>
  __device__ __forceinline__ bool write_outputs(Sum sum) const {
    unsigned doubts = 0;
#pragma unroll(kPlain || Types::kWraps ? kRunVectors : Types::kIsNarrow ? 2 : 1)
    for (int v = 0; v < kRunVectors; ++v) {
      auto vector = Runs::vector(v);
#pragma unroll
      for (int i = 0; i < Runs::kPerVector; ++i) {
        if (starts_at<kPlain>(v * Runs::kPerVector + i)) sum = {};
        add(&sum, Types::term(vector.of[i]));
        doubts |= Types::template write<kPlain>(sum, &vector.of[i]);
      }
      if (kPlain && !v && __any_sync(kAllLanes, doubts)) break;  // the warp will redo them all
      Runs::vector(v) = vector;
    }
    return !doubts;
  }

  // Leaves each run's tail in its thread's digits, and each warp's in shared memory.
  __device__ __forceinline__ void add_tails_exactly() {
    vsum_digits_clear(&digits_);
    if (is_exact(tail_)) {
      add(&digits_, tail_);
    } else {
      // An interval that is not exact is finite, so it has no flags. scan_exactly marks the limbs
      // afresh, and a copy lets the compiler drop the marking here.
      vsum_digits copy = digits_, *digits = Types::kIsNarrow ? &copy : &digits_;
      const int first = static_cast<int>(last_of(starts_));
#pragma unroll 1
      for (int v = first / Runs::kPerVector; v < kRunVectors; ++v) {
        const auto vector = Runs::vector(v);
#pragma unroll
        for (int i = 0; i < Runs::kPerVector; ++i) {
          if (v * Runs::kPerVector + i >= first)
            Types::template add_exactly<Types::kIsNarrow>(digits, vector.of[i]);
        }
      }
    }
    const bool counts = lane() >= last_of(lanes_with_starts_);
#pragma unroll 2
    for (int i = 0; i < kWords; ++i) {
      const int64_t word = counts ? vsum_digits_word(&digits_, i) : 0;
      const uint64_t sum = __any_sync(kAllLanes, word) ? warp_sum(static_cast<uint64_t>(word)) : 0;
      if (!lane()) shared_.exact_tails[warp()][i] = static_cast<int64_t>(sum);
    }
    __syncthreads();
    has_exact_tails_ = true;
  }

  // Word i of what the row that enters warp `end` has in the warps before it.
  __device__ __forceinline__ int64_t exact_before(unsigned end, int i) const {
    const unsigned first = last_of(below(warps_with_starts_, end));
    int64_t sum = 0;
#pragma unroll
    for (unsigned w = 0; w < kWarps; ++w)
      sum += w >= first && w < end ? shared_.exact_tails[w][i] : 0;
    return sum;
  }

  // Turns each thread's digits from its tail into all that its first row has before its run.
  __device__ __forceinline__ void scan_exactly() {
    const bool carries = rows_.records && !below(warps_with_starts_, warp());
    int64_t carry = 0, entering = 0;  // each lane has one word of what enters the warp
#pragma unroll 1
    for (int i = 0; i < kWords; ++i) {
      if (const int own = i + static_cast<int>(lane()); i % kWarp == 0 && own < kWords)
        entering = exact_before(warp(), own) + (carries ? shared_.carry[own] : 0);
      const int64_t tail = vsum_digits_word(&digits_, i),
                    enters = __shfl_sync(kAllLanes, entering, i);
      int64_t word = 0;
      if (__any_sync(kAllLanes, tail))
        word = static_cast<int64_t>(from_lane_below(scan_warp(static_cast<Wrapping>(tail)), 1));
      if (!lane()) word = 0;
      if (is_in_warps_first_row()) word += enters;
      if (i < Types::kLimbs) {
        vsum_digits_set(&digits_, i, static_cast<int32_t>(word + carry));
        carry = vsum_digit(0, word + carry);
      } else {
        vsum_digits_mark(&digits_, i, word);
      }
    }
  }

  template <bool kPlain>
  __device__ __forceinline__ void write_exactly() {
    if (kPlain && starts_) vsum_digits_clear(&digits_);
#pragma unroll 1
    for (int v = 0; v < kRunVectors; ++v) {
      auto vector = Runs::vector(v);
#pragma unroll
      for (int i = 0; i < Runs::kPerVector; ++i) {
        if (!kPlain && starts_at<false>(v * Runs::kPerVector + i)) vsum_digits_clear(&digits_);
        Types::template add_exactly<kPlain>(&digits_, vector.of[i]);
        vector.of[i] = Types::template round<kPlain>(digits_);
      }
      Runs::vector(v) = vector;
    }
  }

  // A warp without doubts keeps its outputs, unless it needs its elements for an exact tail.
  __device__ __forceinline__ void redo(bool certain, bool is_plain) {
    const bool redoes = __any_sync(kAllLanes, !certain || (!has_exact_tails_ && !is_exact(tail_)));
    if (redoes) tile_.load();
    if (!has_exact_tails_) add_tails_exactly();
    if (!redoes) return;
    scan_exactly();
    is_plain ? write_exactly<Types::kIsNarrow>() : write_exactly<false>();
    if (rows_.redone && !lane()) atomicAdd(rows_.redone, kWarp * kRun);
  }

  const vsum_cumsum_rows &rows_;
  Shared &shared_;
  const Runs tile_;
  const unsigned number_;
  // A bit for each of the run's elements that starts a row; and for the lanes and warps with one.
  unsigned starts_ = 0, lanes_with_starts_ = 0, warps_with_starts_ = 0;
  Sum tail_ = {};
  vsum_digits digits_;
  bool has_exact_tails_ = false;
};

// Five blocks just fit the shared memory of an H100's SM, and hide more of the waiting than four.
template <class Types>
__global__ void __launch_bounds__(kThreads, Types::kIsNarrow ? 5 : 4)
    rows_kernel(const __grid_constant__ vsum_cumsum_rows rows) {
  __shared__ typename Rows<Types>::Shared shared;
  typename Types::template Digits<kThreads> digits;
  Rows<Types>(rows, shared, digits.mine(), place_in_order()).run();
}

}  // namespace vsum::cumsum
