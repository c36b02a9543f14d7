/* Totals of any width, for host and device: check, scale and merge them.
 *
 * A total is *readable* if its words are within 2^61 and its flags are not negative. It is *normal*
 * if it is also carried, as vsum.h describes, so that equal totals have equal words. */
#pragma once

#include "core/values.h"

__extension__ typedef __int128 vsum_i128;
__extension__ typedef unsigned __int128 vsum_u128;

enum {
  VSUM_TOP_BITS = 40,      /* a normal total's top limb is in [-2^40, 2^40) */
  VSUM_READABLE_BITS = 61, /* a readable total's words are in [-2^61, 2^61] */
};

static_assert(VSUM_STATE_WORDS == VSUM_WORDS, "vsum.h documents the layout of total.h");
static_assert(VSUM_UNIT_EXPONENT + VSUM_LIMB_BITS * VSUM_TOP_LIMB + VSUM_TOP_BITS >= 128 + 82,
              "a normal total holds 2^82 values, each below 2^128");
static_assert(VSUM_TOP_BITS + 21 <= VSUM_READABLE_BITS,
              "the word-by-word sum of 2^21 normal totals is readable");
static_assert(VSUM_READABLE_BITS <= 61, "the rounding takes any readable total");
static_assert(VSUM_READABLE_BITS + 1 < 63, "two readable totals and a carry fit an int64");

/* A view of a total's words, which are `stride` apart: its limbs, and then its flags. */
typedef struct vsum_total {
  int64_t *words;
  int stride;
  int first, limbs; /* as in vsum_format */
} vsum_total;

VSUM_INLINE vsum_total vsum_total_at(const void *words, vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  const vsum_total total = {(int64_t *)words, 1, format.first, format.limbs};
  return total;
}

/* Limb k counts multiples of 2 to this power. */
VSUM_INLINE int vsum_limb_exponent(int k) {
  return VSUM_LIMB_BITS * k + VSUM_UNIT_EXPONENT;
}

VSUM_INLINE int64_t *vsum_word(vsum_total total, int i) {
  return total.words + i * total.stride;
}

VSUM_INLINE int vsum_flag_of(vsum_total total) {
  /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it cannot see the table of widths */
  return vsum_joint_flag(*vsum_word(total, total.limbs + VSUM_NAN_FLAG),
                         *vsum_word(total, total.limbs + VSUM_PLUS_INF_FLAG),
                         *vsum_word(total, total.limbs + VSUM_MINUS_INF_FLAG));
}

VSUM_INLINE int vsum_negated_flag(int flag) {
  return flag > VSUM_NAN_FLAG ? VSUM_PLUS_INF_FLAG + VSUM_MINUS_INF_FLAG - flag : flag;
}

VSUM_INLINE bool vsum_is_finite(vsum_total total) {
  return vsum_flag_of(total) == VSUM_NO_FLAG;
}

/* Whether this may be word i of a readable total with that many limbs. */
VSUM_INLINE bool vsum_is_readable_word(int64_t word, int i, int limbs) {
  const int64_t limit = INT64_C(1) << VSUM_READABLE_BITS;
  return word <= limit && word >= (i < limbs ? -limit : 0);
}

VSUM_INLINE bool vsum_is_readable(vsum_total total) {
  bool readable = true;
  for (int i = 0; i < total.limbs + VSUM_FLAGS; ++i) {
    readable &= vsum_is_readable_word(*vsum_word(total, i), i, total.limbs);
  }
  return readable;
}

/* Makes the total NaN or an infinity. */
VSUM_INLINE void vsum_set_special(vsum_total total, int flag) {
  VSUM_ROLLED
  for (int i = 0; i < total.limbs + VSUM_FLAGS; ++i) *vsum_word(total, i) = i == total.limbs + flag;
}

/* Ends a carry. A total that has outgrown its top limb becomes NaN. */
VSUM_INLINE void vsum_set_top(vsum_total total, vsum_i128 top) {
  const int64_t limit = INT64_C(1) << VSUM_TOP_BITS;
  *vsum_word(total, total.limbs - 1) = (int64_t)top;
  if (top < -limit || top >= limit) vsum_set_special(total, VSUM_NAN_FLAG);
}

/* Multiplies and carries all the limbs but the top one, and returns what that must become. */
VSUM_INLINE vsum_i128 vsum_multiply_limbs(vsum_total total, int64_t times) {
  vsum_i128 carry = 0;
  int64_t next = *total.words; /* loaded a step ahead, or a lone thread would wait for each */
  VSUM_ROLLED
  for (int i = 0; i < total.limbs - 1; ++i) {
    carry += (vsum_i128)next * times;
    next = *vsum_word(total, i + 1);
    *vsum_word(total, i) = (uint32_t)carry;
    carry >>= VSUM_LIMB_BITS;
  }
  return carry + (vsum_i128)next * times;
}

/* A readable total *= times, which is not zero. It is left normal, so 1 just carries it. */
VSUM_INLINE void vsum_scale(vsum_total total, int64_t times) {
  const int flag = vsum_flag_of(total);
  if (flag == VSUM_NO_FLAG) {
    vsum_set_top(total, vsum_multiply_limbs(total, times));
  } else {
    vsum_set_special(total, times < 0 ? vsum_negated_flag(flag) : flag);
  }
}

/* total += other, which is no wider and may be the same. Both are readable; `total` is left normal.
 */
VSUM_INLINE void vsum_merge(vsum_total total, vsum_total other) {
  const int mine = vsum_flag_of(total), theirs = vsum_flag_of(other);
  if (mine != VSUM_NO_FLAG || theirs != VSUM_NO_FLAG) {
    const bool clash = mine != theirs && mine != VSUM_NO_FLAG && theirs != VSUM_NO_FLAG;
    vsum_set_special(total, clash ? VSUM_NAN_FLAG : mine > theirs ? mine : theirs);
    return;
  }
  int64_t carry = 0;
  VSUM_ROLLED
  for (int i = 0;; ++i) {
    const int there = i + total.first - other.first;
    carry +=
        *vsum_word(total, i) + (there >= 0 && there < other.limbs ? *vsum_word(other, there) : 0);
    if (i == total.limbs - 1) break;
    *vsum_word(total, i) = (uint32_t)carry;
    carry >>= VSUM_LIMB_BITS;
  }
  vsum_set_top(total, carry);
}
