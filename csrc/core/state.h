/* A total as the C ABI stores it, for host and device: check, negate, merge, write out. */
#pragma once

#include <string.h>

#include "core/round.h"
#include "core/total.h"
#include "vsum.h"

enum {
  VSUM_TOP_BITS = 40,      /* a normal state's top limb is in [-2^40, 2^40) */
  VSUM_READABLE_BITS = 61, /* a readable state's words are in [-2^61, 2^61] */
};

static_assert(VSUM_STATE_WORDS == VSUM_WORDS, "vsum.h documents the layout of total.h");
static_assert(VSUM_UNIT_EXPONENT + VSUM_LIMB_BITS * VSUM_TOP_LIMB + VSUM_TOP_BITS >= 128 + 82,
              "a normal state holds 2^82 values, each below 2^128");
static_assert(VSUM_TOP_BITS + 21 <= VSUM_READABLE_BITS,
              "the word-by-word sum of 2^21 normal states is readable");
static_assert(VSUM_READABLE_BITS <= 61, "the rounding takes any readable state");
static_assert(VSUM_READABLE_BITS + 1 < 63, "two readable states and a carry fit an int64");

VSUM_INLINE bool vsum_is_finite(const int64_t *total) {
  return !(total[VSUM_NAN] | total[VSUM_PLUS_INF] | total[VSUM_MINUS_INF]);
}

VSUM_INLINE bool vsum_is_readable(const int64_t *total) {
  const int64_t limit = INT64_C(1) << VSUM_READABLE_BITS;
  bool readable = true;
  VSUM_UNROLL
  for (int i = 0; i < VSUM_WORDS; ++i) {
    readable &= total[i] <= limit && total[i] >= (i < VSUM_LIMBS ? -limit : 0);
  }
  return readable;
}

/* Sets the total to NaN or an infinity, given that value's counter. */
VSUM_INLINE void vsum_set_special(int64_t *total, int counter) {
  VSUM_UNROLL
  for (int i = 0; i < VSUM_WORDS; ++i) total[i] = i == counter;
}

VSUM_INLINE void vsum_negate(int64_t *total) {
  VSUM_UNROLL
  for (int i = 0; i < VSUM_LIMBS; ++i) total[i] = -total[i];
  const int64_t plus = total[VSUM_PLUS_INF];
  total[VSUM_PLUS_INF] = total[VSUM_MINUS_INF];
  total[VSUM_MINUS_INF] = plus;
}

/* total += other, in normal form: equal totals then have equal words. Both must be readable. */
VSUM_INLINE void vsum_merge(int64_t *total, const int64_t *other) {
  VSUM_UNROLL
  for (int i = 0; i < VSUM_WORDS; ++i) total[i] += other[i];
  uint32_t digits[VSUM_TOP_LIMB];
  int64_t carry = 0;
  VSUM_UNROLL
  for (int i = 0; i < VSUM_TOP_LIMB; ++i) {
    carry += total[i];
    digits[i] = (uint32_t)carry;
    carry >>= VSUM_LIMB_BITS;
  }
  const int64_t top = carry + total[VSUM_TOP_LIMB];
  const int64_t limit = INT64_C(1) << VSUM_TOP_BITS;
  if (!vsum_is_finite(total) && !vsum_is_nan(total)) {
    vsum_set_special(total, total[VSUM_PLUS_INF] ? VSUM_PLUS_INF : VSUM_MINUS_INF);
  } else if (vsum_is_nan(total) || top < -limit || top >= limit) {
    vsum_set_special(total, VSUM_NAN);
  } else {
    VSUM_UNROLL
    for (int i = 0; i < VSUM_TOP_LIMB; ++i) total[i] = digits[i];
    total[VSUM_TOP_LIMB] = top;
  }
}

VSUM_INLINE void vsum_store_rounded(vsum_leading leading, void *out, vsum_dtype dtype) {
  if (dtype == VSUM_F32) {
    const uint32_t bits = vsum_round_f32(leading);
    memcpy(__builtin_assume_aligned(out, sizeof bits), &bits, sizeof bits);
  } else {
    const uint64_t bits = vsum_round(leading, 11, 52);
    memcpy(__builtin_assume_aligned(out, sizeof bits), &bits, sizeof bits);
  }
}
