/* From an exact total to an output, for host and device: divide or take the root, and round once.
 *
 * Doubles only make guesses, which integer steps then correct. So no floating-point mode changes a
 * result, though a mean or a norm may raise the inexact flag. */
#pragma once

#include <math.h>

#include "core/functions.h"
#include "core/round.h"
#include "core/state.h"

/* What becomes of each output's total. */
typedef struct vsum_result {
  vsum_ending ending;
  vsum_dtype dtype; /* of the output: a float, or a total to add to */
  int64_t divisor;  /* for VSUM_ENDING_DIVIDE */
} vsum_result;

/* A total's magnitude is (bits + a fraction) * 2^exponent, and `inexact` says that the fraction is
 * not zero. `bits` is 0 or in [2^123, 2^124): enough to leave a quotient or a root 60 bits. */
typedef struct vsum_prefix {
  vsum_u128 bits;
  int exponent;
  bool inexact, negative;
} vsum_prefix;

enum { VSUM_PREFIX_BITS = 124, VSUM_PREFIX_DIGITS = 5 };

VSUM_INLINE int64_t vsum_digit_at(vsum_total total, int i) {
  return vsum_digit(i >= 0 && i < total.limbs ? *vsum_word(total, i) : 0,
                    i > 0 ? *vsum_word(total, i - 1) : 0);
}

/* As vsum_leading_of_digits, with five digits, which give at least 126 bits. The first is not zero,
 * and counts 2^(32 top - 150). `rest` is the highest digit below them that is not zero, if any. */
VSUM_INLINE vsum_prefix vsum_prefix_of_digits(const int64_t digits[VSUM_PREFIX_DIGITS], int top,
                                              int64_t rest) {
  vsum_prefix prefix = {0, 0, false, false};
  /* The magnitude, in units of the last digit, is upper * 2^32 + the low half of `last`. */
  prefix.negative = digits[0] < 0;
  const int64_t sign = prefix.negative ? -1 : 1;
  const int64_t last = sign * digits[VSUM_PREFIX_DIGITS - 1] - (sign * rest < 0);
  vsum_u128 upper = 0;
  VSUM_UNROLL
  for (int i = 0; i < VSUM_PREFIX_DIGITS - 1; ++i) {
    const vsum_i128 digit = (vsum_i128)sign * digits[i];
    upper = (upper << VSUM_LIMB_BITS) + (vsum_u128)digit;
  }
  const vsum_i128 carry = last >> VSUM_LIMB_BITS;
  upper += (vsum_u128)carry;
  const int zeros = vsum_leading_zeros((uint64_t)(upper >> 64)); /* at most 33 */
  const uint64_t lower = (uint64_t)(uint32_t)last << VSUM_LIMB_BITS;
  const vsum_u128 aligned = upper << zeros | lower >> 1 >> (63 - zeros);
  const int spare = 128 - VSUM_PREFIX_BITS;
  prefix.bits = aligned >> spare;
  prefix.inexact = rest || lower << zeros || (uint64_t)aligned << (64 - spare);
  prefix.exponent =
      VSUM_LIMB_BITS * (top - (VSUM_PREFIX_DIGITS - 2)) + VSUM_UNIT_EXPONENT - zeros + spare;
  return prefix;
}

VSUM_INLINE vsum_prefix vsum_prefix_of(vsum_total total) {
  const vsum_prefix zero = {0, 0, false, false};
  int top = total.limbs;
  VSUM_ROLLED
  while (top >= 0 && !vsum_digit_at(total, top)) --top;
  if (top < 0) return zero;
  int64_t digits[VSUM_PREFIX_DIGITS], rest = 0;
  VSUM_UNROLL
  for (int i = 0; i < VSUM_PREFIX_DIGITS; ++i) digits[i] = vsum_digit_at(total, top - i);
  VSUM_ROLLED
  for (int i = top - VSUM_PREFIX_DIGITS; i >= 0 && !rest; --i) rest = vsum_digit_at(total, i);
  return vsum_prefix_of_digits(digits, total.first + top, rest);
}

/* For a guess: within a few parts in 2^53 of a number that is below 2^126 in magnitude. */
VSUM_INLINE double vsum_approximate(vsum_i128 number) {
  const vsum_u128 magnitude = (vsum_u128)(number < 0 ? -number : number);
  const double guess = (double)(uint64_t)(magnitude >> 64) * 0x1p64 + (double)(uint64_t)magnitude;
  return number < 0 ? -guess : guess;
}

/* The greatest q for which q * factor, or q * q if the factor is 0, is at most `number`. It must be
 * below 2^62. Sets *inexact if something is left over. */
VSUM_INLINE uint64_t vsum_solve(vsum_u128 number, uint64_t factor, bool *inexact) {
  const double size = vsum_approximate((vsum_i128)number);
  const double slope = factor ? (double)factor : 2 * sqrt(size);
  const double per_slope = 1 / slope;
  uint64_t q = (uint64_t)(factor ? size * per_slope : slope / 2);
  VSUM_ROLLED
  for (;;) { /* Newton's steps, each of at least one */
    const vsum_i128 left = (vsum_i128)(number - (vsum_u128)q * (factor ? factor : q));
    if (left >= 0 && left < (vsum_i128)(factor ? factor : 2 * q + 1)) {
      *inexact |= left != 0;
      return q;
    }
    const int64_t step = (int64_t)floor(vsum_approximate(left) * per_slope);
    q += (uint64_t)(step ? step : 1);
  }
}

/* Applies the ending to a nonzero prefix. Rounding down twice is rounding down once, so the bits
 * that the prefix has lost cannot change the whole part of a quotient or a root. */
VSUM_INLINE vsum_leading vsum_leading_of_prefix(vsum_prefix prefix, vsum_result result) {
  int dropped = VSUM_PREFIX_BITS - 62; /* so that the whole part is below 2^62 */
  uint64_t factor = 1;                 /* as vsum_solve takes it */
  switch (result.ending) {
    case VSUM_ENDING_NONE:
      break;
    case VSUM_ENDING_DIVIDE:
      factor = (uint64_t)result.divisor;
      dropped = vsum_leading_zeros(factor) - 1;
      break;
    case VSUM_ENDING_ROOT:
      factor = 0;
      dropped = prefix.exponent & 1;
      break;
  }
  const vsum_u128 number = prefix.bits >> dropped;
  bool inexact = prefix.inexact || number << dropped != prefix.bits;
  const uint64_t whole = factor == 1 ? (uint64_t)number : vsum_solve(number, factor, &inexact);
  const int exponent = factor ? prefix.exponent + dropped : (prefix.exponent + dropped) / 2;
  return vsum_leading_of(whole, inexact, exponent - VSUM_UNIT_EXPONENT, prefix.negative);
}

/* Whether the ending makes NaN of a sum with this sign. */
VSUM_INLINE bool vsum_is_undefined(vsum_result result, bool negative) {
  switch (result.ending) {
    case VSUM_ENDING_NONE:
      break;
    case VSUM_ENDING_DIVIDE:
      return !result.divisor;
    case VSUM_ENDING_ROOT:
      return negative;
  }
  return false;
}

/* Writes the low bytes of `bits` as a float of this size. */
VSUM_INLINE void vsum_store_bits(uint64_t bits, void *out, int size) {
  const uint32_t bits32 = (uint32_t)bits;
  const uint16_t bits16 = (uint16_t)bits;
  if (size == 8) memcpy(__builtin_assume_aligned(out, 8), &bits, 8);
  if (size == 4) memcpy(__builtin_assume_aligned(out, 4), &bits32, 4);
  if (size == 2) memcpy(__builtin_assume_aligned(out, 2), &bits16, 2);
}

/* Writes the float that comes of a total with this prefix and flag, or of its negative. */
VSUM_INLINE void vsum_round_prefix(vsum_prefix prefix, int flag, bool negated, vsum_result result,
                                   void *out) {
  prefix.negative ^= negated && prefix.bits;
  if (negated) flag = vsum_negated_flag(flag);
  if (vsum_is_undefined(result,
                        flag == VSUM_NO_FLAG ? prefix.negative : flag == VSUM_MINUS_INF_FLAG))
    flag = VSUM_NAN_FLAG;
  vsum_leading leading = {0, 0, false, false};
  if (flag != VSUM_NO_FLAG) {
    leading = vsum_leading_of_special(flag);
  } else if (prefix.bits) {
    leading = vsum_leading_of_prefix(prefix, result);
  }
  const vsum_format format = vsum_format_of(result.dtype);
  const bool vanishes = leading.bits && leading.exponent < -format.bias - format.fraction_bits;
  const uint64_t zero = (uint64_t)leading.negative << (format.exponent_bits + format.fraction_bits);
  vsum_store_bits(vanishes ? zero : vsum_round(leading, format.exponent_bits, format.fraction_bits),
                  out, format.size);
}

/* The one finish: writes an output from `times` its readable total, or adds that to it. It may
 * change the total. All its words outside [low, end) are zero, which saves stepping over them.
 *
 * An output that is a total out of range becomes NaN, since a device cannot return a status. */
VSUM_INLINE void vsum_finish_words(vsum_total total, int low, int end, int64_t times,
                                   vsum_result result, void *out) {
  if (vsum_is_total(result.dtype)) {
    const vsum_total into = vsum_total_at(out, result.dtype);
    if (times != 1) vsum_scale(total, times);
    if (!vsum_is_readable(into)) vsum_set_special(into, VSUM_NAN_FLAG);
    vsum_merge(into, total);
    return;
  }
  const int flag = end > total.limbs ? vsum_flag_of(total) : VSUM_NO_FLAG;
  const int64_t repeats = times < 0 ? -times : times;
  /* Repeats come with the terms of one input, and two more limbs hold their 40 bits. */
  if (repeats != 1 && end > low) end += 2;
  if (end > total.limbs) end = total.limbs;
  const vsum_total used = {vsum_word(total, low), total.stride, total.first + low,
                           end > low ? end - low : 0};
  if (repeats != 1 && used.limbs)
    *vsum_word(used, used.limbs - 1) = (int64_t)vsum_multiply_limbs(used, repeats);
  vsum_round_prefix(vsum_prefix_of(used), flag, times < 0, result, out);
}

VSUM_INLINE void vsum_finish(vsum_total total, vsum_result result, void *out) {
  vsum_finish_words(total, 0, total.limbs + VSUM_FLAGS, 1, result, out);
}
