/* A superaccumulator that can be rounded after each addition, for host and device.
 *
 * It has a total's limbs, but keeps each as a signed digit in [-2^31, 2^31). So a change of
 * sign moves no more digits than any other addition does. The highest digit that is not zero
 * outweighs all those below it, and a mask finds that digit without a search. */
#pragma once

#include "core/bounds.h"

typedef struct vsum_digits {
  int32_t *words; /* the digits, `stride` apart */
  int stride;
  int first, limbs; /* as in vsum_format */
  /* A bit for each digit and then for each flag, from 0 on and from 64 on. NVRTC 13.0 would clear
   * the wrong bits of one 128-bit mask. */
  uint64_t nonzero, nonzero_above;
} vsum_digits;

/* The total that holds any running sum of this type. */
VSUM_CONSTEXPR vsum_dtype vsum_total_of(vsum_dtype dtype) {
  return vsum_total_for(VSUM_TERM_VALUE, dtype == VSUM_F64);
}

static_assert(VSUM_WORDS <= 32, "fp32's words fit half of a mask");

/* They must be cleared before their first use. */
VSUM_INLINE vsum_digits vsum_digits_at(int32_t *words, int stride, vsum_dtype total) {
  const vsum_format format = vsum_format_of(total);
  const vsum_digits sum = {words, stride, format.first, format.limbs, 0, 0};
  return sum;
}

/* All but fp64's then have a mask of one register. */
VSUM_INLINE bool vsum_digits_are_few(const vsum_digits *sum) {
  return sum->limbs + VSUM_FLAGS <= 32;
}

/* A bit for each flag. */
VSUM_INLINE unsigned vsum_digits_flags(const vsum_digits *sum) {
  if (vsum_digits_are_few(sum)) return (uint32_t)sum->nonzero >> (unsigned)sum->limbs % 32;
  return (unsigned)(sum->nonzero_above >> (unsigned)sum->limbs % 64);
}

VSUM_INLINE int32_t vsum_digits_at_limb(const vsum_digits *sum, int i) {
  return i < 0 ? 0 : sum->words[i * sum->stride];
}

/* Word i of an equal total. */
VSUM_INLINE int32_t vsum_digits_word(const vsum_digits *sum, int i) {
  if (i < sum->limbs) return vsum_digits_at_limb(sum, i);
  return (int32_t)(vsum_digits_flags(sum) >> (i - sum->limbs) & 1);
}

VSUM_INLINE void vsum_digits_mark(vsum_digits *sum, int i, bool is_set) {
  if (vsum_digits_are_few(sum)) {
    const uint32_t bit = UINT32_C(1) << (unsigned)i % 32, mask = (uint32_t)sum->nonzero;
    sum->nonzero = is_set ? mask | bit : mask & ~bit;
  } else {
    const uint64_t bit = UINT64_C(1) << (unsigned)i % 64;
    const uint64_t low = i < 64 ? bit : 0, high = bit - low;
    sum->nonzero = is_set ? sum->nonzero | low : sum->nonzero & ~low;
    sum->nonzero_above = is_set ? sum->nonzero_above | high : sum->nonzero_above & ~high;
  }
}

VSUM_INLINE void vsum_digits_set(vsum_digits *sum, int i, int32_t digit) {
  sum->words[i * sum->stride] = digit;
  vsum_digits_mark(sum, i, digit);
}

VSUM_INLINE void vsum_digits_clear(vsum_digits *sum) {
  for (int i = 0; i < sum->limbs; ++i) sum->words[i * sum->stride] = 0;
  sum->nonzero = sum->nonzero_above = 0;
}

/* The highest of the first `end` words that is not zero, or -1. */
VSUM_INLINE int vsum_digits_highest(const vsum_digits *sum, int end) {
  if (end <= 0) return -1;
  const uint64_t below = (UINT64_C(1) << (unsigned)end % 64) - 1;
  const uint64_t low = end < 64 ? sum->nonzero & below : sum->nonzero;
  const uint64_t high = end < 64 ? 0 : sum->nonzero_above & below;
  return high ? 127 - vsum_leading_zeros(high) : low ? 63 - vsum_leading_zeros(low) : -1;
}

/* Adds at most 2^62 units of limb i. The sum stays far within the top digit, so a carry ends. */
VSUM_INLINE void vsum_digits_add_units(vsum_digits *sum, int i, int64_t units) {
  VSUM_ROLLED
  for (; units; ++i) {
    units += sum->words[i * sum->stride];
    vsum_digits_set(sum, i, (int32_t)units);
    units = (units + (INT64_C(1) << (VSUM_LIMB_BITS - 1))) >> VSUM_LIMB_BITS;
  }
}

/* Adds word i of a readable total of the same type. */
VSUM_INLINE void vsum_digits_add_word(vsum_digits *sum, int i, int64_t word) {
  if (i < sum->limbs) {
    vsum_digits_add_units(sum, i, word);
  } else if (word) {
    vsum_digits_mark(sum, i, true);
  }
}

/* For a multiple of the lowest limb's unit. */
VSUM_INLINE void vsum_digits_add(vsum_digits *sum, vsum_value x) {
  enum { kPieceBits = 31 };
  const int flag = vsum_value_flag(x);
  if (flag != VSUM_NO_FLAG) {
    vsum_digits_mark(sum, sum->limbs + flag, true);
    return;
  }
  int shift = x.exponent - vsum_limb_exponent(sum->first);
  if (shift < 0 && x.magnitude) {
    x.magnitude >>= -shift;
    shift = 0;
  }
  VSUM_ROLLED
  for (; x.magnitude; x.magnitude >>= kPieceBits, shift += kPieceBits) {
    const int32_t piece = (int32_t)(x.magnitude & ((UINT32_C(1) << kPieceBits) - 1));
    vsum_digits_add_units(
        sum, (int)((unsigned)shift / VSUM_LIMB_BITS),
        (int64_t)((uint64_t)(x.negative ? -piece : piece) << (unsigned)shift % VSUM_LIMB_BITS));
  }
}

/* NVRTC would compare and select, in two instructions. */
VSUM_INLINE uint32_t vsum_at_most_one(uint32_t x) {
#ifdef __CUDA_ARCH__
  asm("min.u32 %0, %0, 1;" : "+r"(x));
  return x;
#else
  return x != 0;
#endif
}

/* The same in a third of the instructions, for a finite x and VSUM_TOTAL_F32. The top three bits of
 * x's exponent name a limb, of whose units it is fewer than 2^55. */
VSUM_INLINE void vsum_digits_add_float(vsum_digits *sum, float x) {
  uint32_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  const int i = (int)(bits >> 28 & 7);
  const uint32_t root_bits = (uint32_t)(127 - VSUM_UNIT_EXPONENT / 2 - VSUM_LIMB_BITS / 2 * i)
                             << 23;
  float per_root = 0; /* of the unit, whose own reciprocal may be beyond fp32 */
  memcpy(&per_root, &root_bits, sizeof per_root);
  int32_t *words = sum->words + i * sum->stride;
  const int64_t units = (int64_t)(x * per_root * per_root) + words[0];
  const uint32_t low = (uint32_t)units, carry = (uint32_t)((uint64_t)units >> 32) + (low >> 31);
  const uint32_t before = (uint32_t)words[sum->stride], high = before + carry;
  words[0] = (int32_t)low;
  words[sum->stride] = (int32_t)high;
  const uint32_t pair = vsum_at_most_one(low) + 2 * vsum_at_most_one(high);
  sum->nonzero = ((uint32_t)sum->nonzero & ~(UINT32_C(3) << i)) | pair << i;
  if (((before ^ high) & (carry ^ high)) >> 31) /* it wrapped */
    vsum_digits_add_units(sum, i + 2, carry >> 31 ? -1 : 1);
}

VSUM_INLINE void vsum_digits_add_double(vsum_digits *sum, double x) {
  vsum_digits_add(sum, vsum_decode(vsum_bits_of(x), vsum_format_of(VSUM_F64)));
}

/* What a digit of limb k is worth, which is exact unless it overflows. It takes two factors, since
 * the outermost limbs' units are beyond fp64. */
VSUM_INLINE double vsum_worth_of_digit(int64_t digit, int k) {
  const double root = vsum_power_of_two(vsum_limb_exponent(k) / 2);
  return vsum_multiply(vsum_multiply((double)digit, root), root);
}

/* What a flag stands for. */
VSUM_INLINE double vsum_worth_of_flag(int flag) {
  return vsum_double_of(vsum_round(vsum_leading_of_special(flag), 11, 52));
}

/* A double that rounds to fp32 or 16 bits as a finite sum of few digits does. Two digits give 31
 * bits, so of the rest only the sign matters. What their addition loses makes the last bit odd. */
VSUM_INLINE double vsum_digits_to_odd(const vsum_digits *sum) {
  const uint32_t mask = (uint32_t)sum->nonzero;
  const int second = vsum_highest_bit(mask | 2) - 1;
  const int32_t *words = sum->words + second * sum->stride;
  const uint32_t others = mask & ((UINT32_C(1) << second) - 1);
  const int32_t next = vsum_digits_at_limb(sum, vsum_highest_bit(others));
  const double rest = next < 0 ? -0.25 : next ? 0.25 : 0;
  const double high = words[sum->stride] * 0x1p32, low = words[0] + rest;
  const double unit = vsum_power_of_two(vsum_limb_exponent(sum->first + second));
#ifdef __CUDA_ARCH__
  return vsum_add_to_odd(high, low) * unit; /* a zero comes out as +0.0 */
#else                                       /* where that would change the rounding mode twice */
  const double near = high + low, lost = low - (near - high);
  const uint64_t bits = vsum_bits_of(near), is_beyond = (bits ^ vsum_bits_of(lost)) >> 63;
  return (lost != 0 ? vsum_double_of((bits - is_beyond) | 1) : near) * unit;
#endif
}

/* The bits of the sum, rounded once. */
VSUM_INLINE uint64_t vsum_digits_round(const vsum_digits *sum, vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  const unsigned flags = vsum_digits_flags(sum);
  if (flags) {
    const int flag = vsum_joint_flag(flags >> VSUM_NAN_FLAG & 1, flags >> VSUM_PLUS_INF_FLAG & 1,
                                     flags >> VSUM_MINUS_INF_FLAG & 1);
    return vsum_round(vsum_leading_of_special(flag), format.exponent_bits, format.fraction_bits);
  }
  if (vsum_digits_are_few(sum) && format.size < 8)
    return vsum_narrow(vsum_digits_to_odd(sum), format);
  const int top = vsum_digits_highest(sum, sum->limbs);
  if (top < 0) return 0;
  int64_t leading[VSUM_PREFIX_DIGITS];
  VSUM_UNROLL
  for (int i = 0; i < VSUM_PREFIX_DIGITS; ++i) leading[i] = vsum_digits_at_limb(sum, top - i);
  const int32_t rest =
      vsum_digits_at_limb(sum, vsum_digits_highest(sum, top + 1 - VSUM_PREFIX_DIGITS));
  const vsum_result result = {VSUM_ENDING_NONE, dtype, 0};
  uint64_t bits = 0;
  vsum_round_prefix(vsum_prefix_of_digits(leading, sum->first + top, rest), VSUM_NO_FLAG, false,
                    result, &bits);
  return bits;
}
