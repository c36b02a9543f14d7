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

/* All that rounding needs to know of a finite total. */
typedef struct vsum_leading {
  uint64_t bits; /* the magnitude scaled into [2^62, 2^63], and odd if inexact; 0 for zero */
  int exponent;  /* the weight of bit 62 */
  bool negative;
} vsum_leading;

VSUM_INLINE vsum_leading vsum_leading_bits(const int64_t *total) {
  static_assert(VSUM_TOP_LIMB % 2 == 0, "the digits pair up");
  uint32_t digits[VSUM_TOP_LIMB];
  const int64_t top = vsum_carry(total, digits);
  const uint64_t sign = (uint64_t)(top >> 63);

  /* In two's complement, find the highest 64 bits that are not all sign, and the 64 below. */
  uint64_t high = 0, low = 0, sticky = 0, previous = 0, below = 0;
  int place = 0;
  VSUM_UNROLL
  for (int i = 0; i <= VSUM_TOP_LIMB; i += 2) {
    const uint64_t pair =
        i < VSUM_TOP_LIMB ? (uint64_t)digits[i + 1] << 32 | digits[i] : (uint64_t)top;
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
                                VSUM_LIMB_BITS * place + 63 - shift + VSUM_UNIT_EXPONENT, top < 0};
  return leading;
}

/* The total in the binary format with these field widths, to nearest, ties to even. */
VSUM_INLINE uint64_t vsum_round(const int64_t *total, int exponent_bits, int fraction_bits) {
  const uint64_t sign = UINT64_C(1) << (exponent_bits + fraction_bits);
  const uint64_t infinity = sign - (UINT64_C(1) << fraction_bits);
  if (!vsum_is_finite(total)) {
    if (vsum_is_nan(total)) return infinity | UINT64_C(1) << (fraction_bits - 1);
    return total[VSUM_PLUS_INF] ? infinity : sign | infinity;
  }
  const vsum_leading leading = vsum_leading_bits(total);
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

VSUM_INLINE uint32_t vsum_round_f32(const int64_t *total) {
  return (uint32_t)vsum_round(total, 8, 23);
}
