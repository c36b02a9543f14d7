// The exact pass over outputs that count their own terms.
//
// Their words are a total, or the two totals of moments, and then the count in two parts: its low
// 16 bits, and the rest. A cell holds the sum of either part over a whole block.
#pragma once

#include "core/moments.h"
#include "cuda/kernels/groups/exact_terms.cuh"
#include "cuda/kernels/sums/cells.cuh"

namespace vsum {

constexpr int kLowCountBits = 16;

// A thread's moments of fp32 or 16-bit values. They stay in registers for as long as those hold
// them exactly, which for ordinary data is thousands of terms.
class RunningMoments {
 public:
  __device__ __forceinline__ RunningMoments(Cells sum, Cells squares)
      : sum_cells_(sum), square_cells_(squares) {}

  template <class Type, class Batch>
  __device__ __forceinline__ void add(const Batch &batch, vsum_format format) {
    if constexpr (Type::kPrecision <= F32::kPrecision) {
      IntervalSum sum = sum_;
      BoundsSum squares = squares_;
#pragma unroll
      for (const auto &bits : batch) {
        const double x = unpack_one<Type>(static_cast<uint32_t>(bits[0]));
        sum.add(x);
        squares.add(x * x);  // a special value makes NaN of its ends
      }
      if (__builtin_expect(sum.sum.low == sum.sum.high && squares.sum.low == squares.sum.high, 1)) {
        sum_ = sum;
        squares_ = squares;
        return;
      }
      empty();
    }
#pragma unroll
    for (const auto &bits : batch) {
      const vsum_value x = vsum_decode(bits[0], format);
      add_value<Type::kPrecision>(sum_cells_, x);
      add_product<Type::kPrecision>(square_cells_, x, x);
    }
  }

  // Moves what is in registers to the cells. Call it at the end.
  __device__ __forceinline__ void empty() {
#pragma unroll 1
    for (int i = 0; i < 3; ++i) {
      const Cells to = i ? square_cells_ : sum_cells_;
      add_exact_double(to, i == 0   ? sum_.sum.high
                           : i == 1 ? squares_.sum.center
                                    : squares_.sum.high);
    }
    sum_ = {};
    squares_ = {};
  }

 private:
  const Cells sum_cells_, square_cells_;
  IntervalSum sum_ = {};
  BoundsSum squares_ = {};
};

// Adds the calling thread's terms, and their count. `cells` has the place of its first word.
template <class Term, class Type>
__device__ __forceinline__ void add_counted(const Groups &groups,
                                            const ExactTerms<Term, Type, true> &terms,
                                            vsum_dtype total, Cells cells) {
  const auto part = [&](vsum_dtype dtype, int first_word) {
    const vsum_format format = vsum_format_of(dtype);
    return Cells{cells.cells + first_word * cells.stride, cells.stride, format.first, format.limbs};
  };
  uint32_t count = 0;
  if constexpr (Term::kId == VSUM_TERM_MOMENTS) {
    const bool of_doubles = total == VSUM_MOMENTS_F64;
    const vsum_dtype sum = vsum_total_for(VSUM_TERM_VALUE, of_doubles);
    RunningMoments moments(part(sum, 0),
                           part(vsum_total_for(VSUM_TERM_SQUARE, of_doubles), vsum_words_in(sum)));
    count = terms.each_batch([&](const auto &batch) { moments.add<Type>(batch, terms.format(0)); });
    moments.empty();
  } else {
    const Cells only = part(total, 0);
    count = terms.add_to(only);
  }
  uint32_t *const low = cells.cells + (groups.words - kCountWords) * cells.stride;
  atomicAdd(low, count & ((1U << kLowCountBits) - 1));
  atomicAdd(low + cells.stride, count >> kLowCountBits);
}

// Joins the two parts of the count, which it returns, and repeats moments `times` times. The words
// are `stride` apart.
template <class Term>
__device__ __forceinline__ int64_t prepare_counted(const Groups &groups, int64_t *words, int stride,
                                                   vsum_dtype dtype, int64_t times) {
  int64_t *const count = words + (groups.words - kCountWords) * stride;
  *count += count[stride] << kLowCountBits;
  if (Term::kId == VSUM_TERM_MOMENTS && times != 1)
    vsum_scale_moments(vsum_moments_at(words, stride, dtype), times);
  return *count;
}

// Writes an output from its prepared words, and may change them.
template <class Term>
__device__ __forceinline__ void finish_counted(const Groups &groups, int64_t *words, int stride,
                                               vsum_dtype dtype, int64_t count, int64_t times,
                                               vsum_result result, void *out) {
  if constexpr (Term::kId == VSUM_TERM_MOMENTS) {
    const vsum_moments moments = vsum_moments_at(words, stride, dtype);
    vsum_finish_moments(&moments, 1, VSUM_TERM_MOMENTS, result, groups.variance, out);
  } else {
    vsum_total total = vsum_total_at(words, dtype);
    total.stride = stride;
    result.divisor = count * (times < 0 ? -times : times);
    vsum_finish_words(total, 0, total.limbs + VSUM_FLAGS, times, result, out);
  }
}

}  // namespace vsum
