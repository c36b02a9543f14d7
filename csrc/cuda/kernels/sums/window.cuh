// A thread's running sum of values or of products: a window in registers, which moves to fit
// the data, and the block's cells for what no window holds.
#pragma once

#include <type_traits>

#include "core/functions.h"
#include "core/window.h"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/kernels/sums/bounds.cuh"
#include "cuda/kernels/sums/cells.cuh"

namespace vsum {

// The exponents of a batch's values, which mean nothing if they are all zero or not all finite.
struct Spread {
  vsum_extent extent;
  bool finite, zero;
};

template <class Loaded>
__device__ __forceinline__ Spread spread_of(const Loaded &batch) {
  using Type = typename Loaded::Type;
  if constexpr (std::is_same_v<Type, F64>) {
    // As for fp32, by the high word. Its lowest bit is set if the low word has any.
    vsum_range range = vsum_empty_range();
#pragma unroll
    for (int i = 0; i < Loaded::kValues; ++i) {
      const uint64_t bits = vsum_bits_of(batch.value(i));
      vsum_extend_range(&range,
                        static_cast<uint32_t>(bits >> 32) | min(static_cast<uint32_t>(bits), 1U));
    }
    const int most = static_cast<int>(range.most >> 21),
              least = static_cast<int>(range.least >> 21);
    return {{most - 1022, least - 1075}, most != 0x7ff, range.most == 0};
  } else {
    const vsum_range range = batch.range();
    return {{static_cast<int>(range.most >> 24) - 126,
             vsum_range_shift(range, Type::kPrecision) + VSUM_UNIT_EXPONENT},
            vsum_range_is_finite(range),
            range.most == 0};
  }
}

template <class Type, class Term>
class Window {
  static constexpr bool kProducts = Term::kFactors == 2;
  static constexpr bool kF64 = std::is_same_v<Type, F64>;
  // Enough for a batch's values to span 38 binades or more, so that even heavy tails fit.
  static constexpr int kLevels = kF64 ? 3 + kProducts : Type::kPrecision > 11 ? 3 : 2;

 public:
  static constexpr vsum_dtype kTotal = vsum_total_for(Term::kId, kF64);
  static constexpr int kWords = vsum_words_in(kTotal);

  __device__ __forceinline__ explicit Window(Cells cells) : cells_(cells) {}

  // Adds each term. If it has one operand, pass one batch twice. A whole warp calls this.
  template <class Loaded>
  __device__ __forceinline__ void add(const Loaded &x, const Loaded &y) {
    static_assert(Loaded::kValues * (kF64 && kProducts ? 2 : 1) <= VSUM_BATCH_TERMS,
                  "no level fills");
    Spread spread = spread_of(x);
    if (kProducts) {
      const Spread other = spread_of(y);
      spread = {{spread.extent.top + other.extent.top, spread.extent.bottom + other.extent.bottom},
                spread.finite && other.finite,
                spread.zero || other.zero};
    }
    const bool counts = spread.finite && !spread.zero;
    const auto fits = [&] { return vsum_window_holds(unit_, kLevels, spread.extent); };
    if (__builtin_expect(__any_sync(kAllLanes, counts && !fits()), 0)) {
      move_to(spread.extent, counts);
      if (counts && !fits()) {
#pragma unroll
        for (int i = 0; i < Loaded::kValues; ++i) add_to_cells(x.value(i), y.value(i));
      }
    }
    // Beside a NaN or an infinity, no finite term matters.
    if (__builtin_expect(!spread.finite, 0)) {
      Specials specials = {};
#pragma unroll
      for (int i = 0; i < Loaded::kValues; ++i) Term{}(specials, x.value(i), y.value(i));
      cells_.set_flag(vsum_special_flag(vsum_bits_of(specials.sum)));
    }
    if (__builtin_expect(counts && fits(), 1)) add_in_registers(x, y);
    if (__builtin_expect(x.loose || y.loose, 0)) add_to_cells(x.loose_value(), y.loose_value());
  }

  // Moves the counts to the cells. Call it within every VSUM_WINDOW_BATCHES batches, and at the
  // end.
  __device__ __forceinline__ void empty() {
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      if (counts_[level]) cells_.add(counts_[level], unit_ + level * VSUM_LEVEL_BITS);
      counts_[level] = 0;
    }
  }

 private:
  template <class Loaded>
  __device__ __forceinline__ void add_in_registers(const Loaded &x, const Loaded &y) {
    double levels[kLevels];
#pragma unroll
    for (int level = 0; level < kLevels; ++level)
      levels[level] = vsum_double_of(vsum_level_bias(unit_, level));
#pragma unroll
    for (int i = 0; i < Loaded::kValues; ++i) {
      const double term = kProducts                          ? __dmul_rn(x.value(i), y.value(i))
                          : Term::kId == VSUM_TERM_MAGNITUDE ? fabs(x.value(i))
                                                             : x.value(i);
      vsum_window_add(levels, kLevels - 1, term);
      // What an fp64 product lost is 53 bits down, and so too small for the top level.
      if (kF64 && kProducts)
        vsum_window_add(levels, kLevels - 2, __fma_rn(x.value(i), y.value(i), -term));
    }
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      counts_[level] +=
          static_cast<int64_t>(vsum_bits_of(levels[level]) - vsum_level_bias(unit_, level));
    }
  }

  // A warp moves its windows together, around all its batches. Each thread's own would soon have to
  // move again, and would make the whole warp wait each time.
  __device__ __forceinline__ void move_to(vsum_extent extent, bool counts) {
    constexpr int kFar = 4096;  // beyond any exponent
    const int top = static_cast<int>(warp_max(counts ? kFar + extent.top : 0)) - kFar;
    const int bottom = kFar - static_cast<int>(warp_max(counts ? kFar - extent.bottom : 0));
    empty();
    unit_ = vsum_place_window(kLevels, {top, bottom}, cells_.unit());
  }

  template <class Float>
  __device__ __forceinline__ void add_to_cells(Float x, Float y) const {
    constexpr int kBits = kF64 ? F64::kPrecision : F32::kPrecision;
    Exactly<kBits, const Cells> total = {cells_};
    Term{}(total, decode(x), decode(y));
  }

  const Cells cells_;
  int unit_ = 0;
  int64_t counts_[kLevels] = {};
};

}  // namespace vsum
