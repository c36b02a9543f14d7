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

/* The place of the highest set bit, or -1 for zero. */
VSUM_INLINE int vsum_highest_bit(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return 31 - __clz((int)bits);
#else
  return bits ? 31 - __builtin_clz(bits) : -1;
#endif
}

/* All that rounding needs to know of a total. */
typedef struct vsum_leading {
  uint64_t bits; /* the magnitude scaled into [2^62, 2^63), and odd if inexact; 0 for zero */
  int exponent;  /* the weight of bit 62 */
  bool negative, nan;
} vsum_leading;

/* An infinity is a number too large for any result. */
enum { VSUM_PAST_EVERY_FORMAT = 1024 };

/* For a magnitude of (high + low / 2^64) * 2^(shift - 150). `high` is zero only if `low` is. */
VSUM_INLINE vsum_leading vsum_leading_of(uint64_t high, uint64_t low, int shift, bool negative) {
  const int zeros = vsum_leading_zeros(high | 1);
  const uint64_t aligned = high << zeros | low >> 1 >> (63 - zeros);
  const bool sticky = (low << zeros | (aligned & 1)) != 0;
  const vsum_leading leading = {aligned >> 1 | sticky, shift + 63 - zeros + VSUM_UNIT_EXPONENT,
                                negative, false};
  return leading;
}

/* For a total of units * 2^(shift - 150). */
VSUM_INLINE vsum_leading vsum_leading_of_units(int64_t units, int shift) {
  return vsum_leading_of(units < 0 ? 0 - (uint64_t)units : (uint64_t)units, 0, shift, units < 0);
}

/* A finite total is also a number with signed digits, 32 bits apart. A digit needs only two limbs,
 * so a warp finds them all at once: it is a limb's low half as a signed number, plus the rest of
 * the limb below. For limbs within 2^61 it is within 5/8 of 2^32. So the highest nonzero digit
 * outweighs all those below it, and has the total's sign. */
VSUM_INLINE int64_t vsum_digit(int64_t limb, int64_t below) {
  return (int32_t)limb + ((below + (INT64_C(1) << (VSUM_LIMB_BITS - 1))) >> VSUM_LIMB_BITS);
}

/* The last digits are always zero, so an index that wraps below the first reads a zero. */
enum { VSUM_DIGITS = 16 };
static_assert(VSUM_LIMBS + 1 + 3 <= VSUM_DIGITS, "three zeros follow the highest digit");

/* Bit i of `nonzero` is set if digits[i] is not zero; a warp finds that in one vote.
 *
 * The highest nonzero digit and the two below it give at least 62 bits of the total. All lower
 * digits together are worth less than one unit of the third, so only their sign matters, and that
 * is the sign of the highest of them, `next`. If it opposes the total's, one unit is borrowed, as
 * in 7.00 - 0.003 = 6.99 and a bit. Either way the "bit" becomes the sticky bit. */
VSUM_INLINE vsum_leading vsum_leading_of_digits(const int64_t *digits, uint32_t nonzero) {
  const int top = vsum_highest_bit(nonzero);
  const int next = vsum_highest_bit(nonzero & ((UINT32_C(1) << (top + 1)) - 1) >> 3);
  const bool negative = digits[top & (VSUM_DIGITS - 1)] < 0;
  int64_t part[4];
  VSUM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int64_t digit = digits[(i < 3 ? top - i : next) & (VSUM_DIGITS - 1)];
    part[i] = negative ? -digit : digit;
  }
  const int64_t third = part[2] - (part[3] < 0);
  const uint64_t high =
      ((uint64_t)part[0] << VSUM_LIMB_BITS) + (uint64_t)(part[1] + (third >> VSUM_LIMB_BITS));
  const uint64_t low = (uint64_t)third << VSUM_LIMB_BITS | (next >= 0);
  return vsum_leading_of(high, low, VSUM_LIMB_BITS * (top - 1), negative);
}

/* For a total with this flag set. */
VSUM_INLINE vsum_leading vsum_leading_of_special(int flag) {
  const vsum_leading special = {UINT64_C(1) << 62, VSUM_PAST_EVERY_FORMAT,
                                flag == VSUM_MINUS_INF_FLAG, flag == VSUM_NAN_FLAG};
  return special;
}

/* Rounds to the binary format with these field widths: to nearest, ties to even. The magnitude must
 * be zero, or at least half the format's least subnormal, as a sum of fp32 values is in fp32. */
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
