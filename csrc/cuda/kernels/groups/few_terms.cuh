// The exact total of an output with few terms, by one thread.
//
// Such a total is mostly zeros, and to clear and read all its limbs would cost far more than adding
// the terms. Rounding needs only its five highest digits and the next that is not zero. So the
// thread adds up a *span* of limbs at a time, from the top down, and skips those that no term
// reaches.
#pragma once

#include "core/finish.h"
#include "cuda/kernels/groups/exact_terms.cuh"

namespace vsum {

constexpr int kSpanLimbs = 18;

// Takes the parts of terms that fall in kSpanLimbs neighbouring limbs, and notes where the others
// lie.
//
// Say `top` is 40, so that the span holds limbs 23 to 40, and base() is 23. A double whose lowest
// bit is in limb 30 has parts in limbs 30 to 32. Each limb carries into the digit above it, so the
// term reaches digits 30 to 33, and sets bits 7 to 10 of `reached_`. Digit 23 would need limb 22,
// so it belongs to the next span, and bit 0 is never set.
class Span {
 public:
  // `memory` is the block's, with room for each thread's limbs. `first` is as in vsum_format, and
  // `top` is the number in the total of the span's highest limb.
  __device__ __forceinline__ Span(int64_t *memory, int first, int top)
      : limbs_{memory + threadIdx.x, kThreads, first, kSpanLimbs}, base_(top + 1 - kSpanLimbs) {
#pragma unroll
    for (int i = 0; i < kSpanLimbs; ++i) *vsum_word(limbs_, i) = 0;
  }

  __device__ __forceinline__ int unit() const {
    return vsum_limb_exponent(limbs_.first);
  }

  __device__ __forceinline__ void set_flag(int flag) {
    flags_ |= 1U << flag;
  }

  template <int kBits>
  __device__ __forceinline__ void add_magnitude(vsum_u128 magnitude, bool negative, int exponent) {
    constexpr int kLast = kParts<kBits> - 1;
    if (!magnitude) return;
    const auto place = static_cast<unsigned>(exponent - unit());
    const int low = static_cast<int>(place / VSUM_LIMB_BITS) - base_, high = low + kLast;
    // The term reaches the span's digits `low` to `high + 1`. Those up to 0 are the next span's.
    if (low <= 0) next_top_ = max(next_top_, base_ + min(high + 1, 0));
    if (high < 0 || low >= kSpanLimbs) return;
    constexpr unsigned kOwnDigits = (1U << kSpanLimbs) - 2, kTermDigits = (4U << kLast) - 1;
    reached_ |= kTermDigits << high >> kLast & kOwnDigits;  // `<< low`, but `low` may be negative
    const int64_t sign = negative ? -1 : 1;
#pragma unroll
    for (int i = 0; i <= kLast; ++i) {
      if (static_cast<unsigned>(low + i) < kSpanLimbs)
        *vsum_word(limbs_, low + i) += sign * part_of<kBits>(magnitude, place, i);
    }
  }

  __device__ __forceinline__ int flag() const {
    return vsum_joint_flag(flags_ & 1, flags_ & 2, flags_ & 4);
  }

  // The span has the total's digits above this one.
  __device__ __forceinline__ int base() const {
    return base_;
  }

  __device__ __forceinline__ int64_t digit(int i) const {
    return vsum_digit(*vsum_word(limbs_, i - base_), *vsum_word(limbs_, i - base_ - 1));
  }

  // The span's highest digit that is not zero, up to digit `most`, or -1. `most` is at least
  // base().
  __device__ __forceinline__ int highest_digit(int most) const {
    unsigned left = reached_ & ((2U << (most - base_)) - 1);
#pragma unroll 1
    while (left && !digit(base_ + vsum_highest_bit(left))) left ^= 1U << vsum_highest_bit(left);
    return left ? base_ + vsum_highest_bit(left) : -1;
  }

  // The highest digit, at or below base(), that a term reaches. Or -1.
  __device__ __forceinline__ int next_top() const {
    return next_top_;
  }

 private:
  const vsum_total limbs_;
  const int base_;
  int next_top_ = -1;
  unsigned reached_ = 0;  // a bit for each digit that a term reaches
  unsigned flags_ = 0;
};

// Finds the total's prefix and its *flag. `first` and `limbs` are the total's, as in vsum_format.
template <class Terms>
__device__ __forceinline__ vsum_prefix prefix_of_few_terms(const Terms &terms, int64_t *memory,
                                                           int first, int limbs, int *flag) {
  int64_t digits[VSUM_PREFIX_DIGITS] = {}, rest = 0;
  int highest = -1;
#pragma unroll 1
  for (int top = limbs; top >= 0;) {
    Span span(memory, first, top);
    terms.add_to(span);
    *flag = span.flag();
    if (*flag != VSUM_NO_FLAG) break;
    int found = span.highest_digit(top);
    if (found >= 0 && highest < 0) {
      if (found - VSUM_PREFIX_DIGITS < span.base()) {  // start again, with room for all five
        top = found;
        continue;
      }
      highest = found;
#pragma unroll
      for (int i = 0; i < VSUM_PREFIX_DIGITS; ++i) digits[i] = span.digit(highest - i);
      found = span.highest_digit(highest - VSUM_PREFIX_DIGITS);
    }
    if (found >= 0) {
      rest = span.digit(found);
      break;
    }
    top = span.next_top();
  }
  return highest < 0 ? vsum_prefix{} : vsum_prefix_of_digits(digits, first + highest, rest);
}

}  // namespace vsum
