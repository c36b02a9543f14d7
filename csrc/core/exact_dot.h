/* An exact sum of products of any doubles, for host and device.
 *
 * It carries at once, so its digits need 32 bits each. That is half the size of a total, which for
 * such products would not fit the 1 KiB of stack that a CUDA thread has by default. The digits are
 * signed, as those of digits.h are, whose masks would not hold so many. */
#pragma once

#include "core/finish.h"

/* As in VSUM_TOTAL_F64_PRODUCTS. */
enum { VSUM_FIRST_DIGIT = -63, VSUM_PRODUCTS_DIGITS = 134 };
static_assert(VSUM_LIMB_BITS * VSUM_FIRST_DIGIT + VSUM_UNIT_EXPONENT <= -2 * 1074,
              "the least term");
static_assert(VSUM_LIMB_BITS * (VSUM_FIRST_DIGIT + VSUM_PRODUCTS_DIGITS) + VSUM_UNIT_EXPONENT - 2 >=
                  2 * 1024 + 64,
              "the greatest sum");

/* It starts as zero bytes. */
typedef struct vsum_exact_dot {
  int32_t digits[VSUM_PRODUCTS_DIGITS];
  unsigned flags; /* a bit for each */
} vsum_exact_dot;

/* Adds carry to digit i, and returns what must go on to the next. */
VSUM_INLINE vsum_i128 vsum_add_to_digit(vsum_exact_dot *sum, int i, vsum_i128 carry) {
  carry += sum->digits[i];
  sum->digits[i] = (int32_t)(uint32_t)carry;
  return (carry - sum->digits[i]) >> VSUM_LIMB_BITS;
}

VSUM_INLINE void vsum_dot_add(vsum_exact_dot *sum, double first, double second) {
  const vsum_value x = vsum_decode(vsum_bits_of(first), vsum_format_of(VSUM_F64)),
                   y = vsum_decode(vsum_bits_of(second), vsum_format_of(VSUM_F64));
  const int flag = vsum_product_flag(x, y);
  if (flag != VSUM_NO_FLAG) {
    sum->flags |= 1U << flag;
    return;
  }
  const vsum_i128 magnitude = (vsum_i128)((vsum_u128)x.magnitude * y.magnitude);
  const vsum_i128 product = x.negative != y.negative ? -magnitude : magnitude;
  const int place = x.exponent + y.exponent - vsum_limb_exponent(VSUM_FIRST_DIGIT);
  int i = place / VSUM_LIMB_BITS;
  const int shift = place % VSUM_LIMB_BITS;
  vsum_i128 carry = vsum_add_to_digit(sum, i, (uint32_t)((uint32_t)product << shift)) +
                    (product >> (VSUM_LIMB_BITS - shift));
  VSUM_ROLLED
  while (carry) carry = vsum_add_to_digit(sum, ++i, carry);
}

VSUM_INLINE void vsum_round_dot(const vsum_exact_dot *sum, vsum_result result, void *out) {
  int top = VSUM_PRODUCTS_DIGITS - 1;
  VSUM_ROLLED
  while (top >= 0 && !sum->digits[top]) --top;
  int64_t leading[VSUM_PREFIX_DIGITS], rest = 0;
  VSUM_UNROLL
  for (int i = 0; i < VSUM_PREFIX_DIGITS; ++i) leading[i] = top >= i ? sum->digits[top - i] : 0;
  VSUM_ROLLED
  for (int i = top - VSUM_PREFIX_DIGITS; i >= 0 && !rest; --i) rest = sum->digits[i];
  vsum_prefix prefix = {0, 0, false, false};
  if (top >= 0) prefix = vsum_prefix_of_digits(leading, VSUM_FIRST_DIGIT + top, rest);
  const int flag =
      vsum_joint_flag(sum->flags >> VSUM_NAN_FLAG & 1, sum->flags >> VSUM_PLUS_INF_FLAG & 1,
                      sum->flags >> VSUM_MINUS_INF_FLAG & 1);
  vsum_round_prefix(prefix, flag, false, result, out);
}
