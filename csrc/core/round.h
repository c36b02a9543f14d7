/* The one rounding, from the fixed-point total straight to an IEEE 754 bit pattern. It uses only
 * integers, so no floating-point mode can touch it. */
#pragma once

#include "core/total.h"

VSUM_INLINE int vsum_leading_zeros(uint64_t nonzero) {
#ifdef __CUDA_ARCH__
  return __clzll((long long)nonzero);
#else
  return __builtin_clzll(nonzero);
#endif
}

VSUM_INLINE int vsum_trailing_zeros(uint32_t nonzero) {
#ifdef __CUDA_ARCH__
  return __ffs((int)nonzero) - 1;
#else
  return __builtin_ctz(nonzero);
#endif
}

/* All that rounding needs to know of a total. */
typedef struct vsum_leading {
  uint64_t bits; /* the magnitude scaled into [2^62, 2^63], and odd if inexact; 0 for zero */
  int exponent;  /* the weight of bit 62 */
  bool negative, nan;
} vsum_leading;

/* An infinity is a number too large for any result. */
enum { VSUM_PAST_EVERY_FORMAT = 1024 };

/* For a total whose nonzero limbs all lie in [first, first + last]. `last` is an even constant. */
VSUM_INLINE vsum_leading vsum_leading_of_limbs(const int64_t *total, int first, int last) {
  uint32_t digits[VSUM_TOP_LIMB];
  const int64_t top = vsum_carry(total + first, last, digits);
  const uint64_t sign = (uint64_t)(top >> 63);

  /* In two's complement, find the highest 64 bits that are not all sign, and the 64 below. */
  uint64_t high = 0, low = 0, sticky = 0, previous = 0, below = 0;
  int place = 0;
  VSUM_UNROLL
  for (int i = 0; i <= last; i += 2) {
    const uint64_t pair = i < last ? (uint64_t)digits[i + 1] << 32 | digits[i] : (uint64_t)top;
    if (i == 0 || pair != sign) {
      high = pair;
      low = previous;
      sticky = below;
      place = i;
    }
    below |= previous;
    previous = pair;
  }

  /* Cutting bits off and making the rest odd is symmetric about zero, so negation can come last. */
  const int shift = vsum_leading_zeros((high ^ sign) | 1);
  const uint64_t aligned = high << shift | low >> 1 >> (63 - shift);
  sticky |= low << shift | (aligned & 1);
  const uint64_t bits = sign << 63 | aligned >> 1 | (sticky != 0);
  const vsum_leading leading = {(bits ^ sign) - sign,
                                VSUM_LIMB_BITS * (first + place) + 63 - shift + VSUM_UNIT_EXPONENT,
                                top < 0, false};
  return leading;
}

/* The leading bits of a total of any length. Bit i of `nonzero` says whether word i is; a warp
 * knows that from one vote. */
VSUM_INLINE vsum_leading vsum_leading_of_total(const int64_t *total, uint32_t nonzero) {
  /* Most totals span a few limbs, and a GPU thread spends three clocks on each instruction. */
  enum { SHORT = 4 };
  static_assert(SHORT % 2 == 0 && VSUM_TOP_LIMB % 2 == 0, "the digits pair up");
  const int first = vsum_trailing_zeros(nonzero | 1 << (VSUM_TOP_LIMB - SHORT));
  if (__builtin_expect(nonzero >> first >> (SHORT + 1) == 0, 1)) {
    return vsum_leading_of_limbs(total, first, SHORT);
  }
  if (vsum_is_finite(total)) return vsum_leading_of_limbs(total, 0, VSUM_TOP_LIMB);
  const bool nan = vsum_is_nan(total);
  const vsum_leading special = {UINT64_C(1) << 62, VSUM_PAST_EVERY_FORMAT,
                                !nan && total[VSUM_MINUS_INF], nan};
  return special;
}

/* The same for a total of units * 2^(shift - 150). */
VSUM_INLINE vsum_leading vsum_leading_of_units(int64_t units, int shift) {
  vsum_leading leading = vsum_leading_of_limbs(&units, 0, 0);
  leading.exponent += shift;
  return leading;
}

/* Rounds to the binary format with these field widths: to nearest, ties to even. */
VSUM_INLINE uint64_t vsum_round(vsum_leading leading, int exponent_bits, int fraction_bits) {
  const uint64_t sign = UINT64_C(1) << (exponent_bits + fraction_bits);
  const uint64_t infinity = sign - (UINT64_C(1) << fraction_bits);
  if (leading.nan) return infinity | UINT64_C(1) << (fraction_bits - 1);
  if (!leading.bits) return 0;

  /* A subnormal has the least normal exponent, and drops more bits. */
  const int biased = leading.exponent + (1 << (exponent_bits - 1)) - 1;
  const int exponent = biased < 1 ? 1 : biased;
  const int dropped = 62 - fraction_bits + exponent - biased;
  const uint64_t odd = leading.bits >> dropped & 1;
  const uint64_t significand = (leading.bits + (UINT64_C(1) << (dropped - 1)) - 1 + odd) >> dropped;

  /* The significand's leading one, and a carry out of it, add into the exponent field. */
  const uint64_t magnitude = ((uint64_t)(exponent - 1) << fraction_bits) + significand;
  return (leading.negative ? sign : 0) | (magnitude < infinity ? magnitude : infinity);
}

VSUM_INLINE uint32_t vsum_round_f32(vsum_leading leading) {
  return (uint32_t)vsum_round(leading, 8, 23);
}
