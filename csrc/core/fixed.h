/* The exact sum of a few fp32 values in fp32 and int32, for cards whose fp64 is slow.
 *
 * Say that every |x| is below 2^(E + 1). Floats next to coarse = 1.5 * 2^(E + 2) are 2^(E - 21)
 * apart, so t = x + coarse rounds x to that unit, and bits(t) - bits(coarse) counts the units. Then
 * t - coarse is exact, and so is the rest, x - (t - coarse), which is at most half a unit. Floats
 * next to fine = 1.5 * 2^(E - 21) are 2^(E - 44) apart, so adding `fine` counts the rest in the
 * same way. Nothing is lost if every x is a multiple of 2^(E - 44), and both constants are normal.
 */
#pragma once

#include <string.h>

#include "core/bins.h"

enum {
  VSUM_FIXED_GAP = 23,         /* binades from `coarse` down to `fine` */
  VSUM_FIXED_LEAST_FIELD = 22, /* E's exponent field is raised to this, to keep `fine` normal */
  VSUM_FIXED_MOST_FIELD = 251, /* above this, t could overflow */
  VSUM_FIXED_CAPACITY = 32     /* values in one sum */
};

static_assert(VSUM_FIXED_LEAST_FIELD + 2 - VSUM_FIXED_GAP >= 1, "`fine` is normal");
static_assert(VSUM_FIXED_MOST_FIELD + 3 < 255, "t is at most 2^(E + 3), which is finite");
static_assert(VSUM_FIXED_CAPACITY < 1 << (VSUM_BIAS_ROOM_BITS - 22 - VSUM_FIXED_GAP),
              "the sum stays within the binade of an fp64 bias");

typedef struct vsum_fixed {
  int shift;          /* the sum is a multiple of 2^(shift - 150) */
  uint32_t high, low; /* the two counts, modulo 2^32 */
} vsum_fixed;

VSUM_INLINE uint32_t vsum_fixed_bits(int field) {
  return (uint32_t)field << 23 | 1 << 22;
}

/* For exactly `count` values of this range. */
VSUM_INLINE vsum_fixed vsum_start_fixed(vsum_range range, uint32_t count) {
  const int field = (int)(range.most >> 24);
  const int shift =
      (field < VSUM_FIXED_LEAST_FIELD ? VSUM_FIXED_LEAST_FIELD : field) + 2 - VSUM_FIXED_GAP;
  const vsum_fixed sum = {shift, 0 - count * vsum_fixed_bits(shift + VSUM_FIXED_GAP),
                          0 - count * vsum_fixed_bits(shift)};
  return sum;
}

VSUM_INLINE bool vsum_fixed_is_exact(vsum_fixed sum, vsum_range range, int precision) {
  return range.most >> 24 <= VSUM_FIXED_MOST_FIELD &&
         vsum_range_shift(range, precision) >= sum.shift;
}

VSUM_INLINE void vsum_fixed_add(vsum_fixed *sum, float x) {
  const uint32_t bits[] = {vsum_fixed_bits(sum->shift + VSUM_FIXED_GAP),
                           vsum_fixed_bits(sum->shift)};
  float coarse = 0, fine = 0;
  memcpy(&coarse, &bits[0], sizeof coarse);
  memcpy(&fine, &bits[1], sizeof fine);
  const float t = x + coarse, rest = x - (t - coarse) + fine;
  uint32_t high = 0, low = 0;
  memcpy(&high, &t, sizeof high);
  memcpy(&low, &rest, sizeof low);
  sum->high += high;
  sum->low += low;
}

/* It takes one fp64 instruction: the count goes into a bias's bits, and the bias is subtracted. */
VSUM_INLINE double vsum_fixed_sum(vsum_fixed sum) {
  const int64_t units = (int64_t)(int32_t)sum.high * (1 << VSUM_FIXED_GAP) + (int32_t)sum.low;
  const uint64_t bits[] = {vsum_bias_bits(sum.shift) + (uint64_t)units, vsum_bias_bits(sum.shift)};
  double biased = 0, bias = 0;
  memcpy(&biased, &bits[0], sizeof biased);
  memcpy(&bias, &bits[1], sizeof bias);
  return biased - bias;
}
