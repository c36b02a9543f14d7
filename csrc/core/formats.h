/* The one table of number formats, for host and device. */
#pragma once

#include "core/total.h"
#include "vsum.h"

/* Switch on this with no default, so that the compiler finds every place that a new kind needs. */
typedef enum vsum_kind {
  VSUM_KIND_NONE,
  VSUM_KIND_IEEE,     /* the top exponent is for infinities and NaN */
  VSUM_KIND_FINITE,   /* no infinities; all ones is NaN */
  VSUM_KIND_ONE_ZERO, /* no infinities; what would be -0.0 is NaN */
  VSUM_KIND_POWER,    /* an exponent alone; all ones is NaN */
  VSUM_KIND_BOOL,
  VSUM_KIND_UNSIGNED,
  VSUM_KIND_SIGNED,
  VSUM_KIND_TOTAL
} vsum_kind;

typedef struct vsum_format {
  vsum_kind kind;
  int size;                               /* of an element, in bytes */
  int exponent_bits, fraction_bits, bias; /* of a float */
  int first, limbs;                       /* of a total: limb i counts 2^(32 (first + i) - 150) */
} vsum_format;

enum { VSUM_MOST_WORDS = 137, VSUM_MOST_MOMENTS_WORDS = 209 }; /* in the widest of each */

VSUM_CONSTEXPR vsum_format vsum_number_format(vsum_kind kind, int size, int exponent_bits,
                                              int fraction_bits, int bias) {
  const vsum_format format = {kind, size, exponent_bits, fraction_bits, bias, 0, 0};
  return format;
}

VSUM_CONSTEXPR vsum_format vsum_total_format(int first, int words) {
  const vsum_format format = {VSUM_KIND_TOTAL, 8 * words, 0, 0, 0, first, words - VSUM_FLAGS};
  return format;
}

VSUM_CONSTEXPR vsum_format vsum_format_of(vsum_dtype dtype) {
  switch (dtype) {
      /* clang-format off */
    case VSUM_F64:         return vsum_number_format(VSUM_KIND_IEEE,     8, 11, 52, 1023);
    case VSUM_F32:         return vsum_number_format(VSUM_KIND_IEEE,     4,  8, 23,  127);
    case VSUM_BF16:        return vsum_number_format(VSUM_KIND_IEEE,     2,  8,  7,  127);
    case VSUM_F16:         return vsum_number_format(VSUM_KIND_IEEE,     2,  5, 10,   15);
    case VSUM_F8_E5M2:     return vsum_number_format(VSUM_KIND_IEEE,     1,  5,  2,   15);
    case VSUM_F8_E4M3FN:   return vsum_number_format(VSUM_KIND_FINITE,   1,  4,  3,    7);
    case VSUM_F8_E4M3FNUZ: return vsum_number_format(VSUM_KIND_ONE_ZERO, 1,  4,  3,    8);
    case VSUM_F8_E5M2FNUZ: return vsum_number_format(VSUM_KIND_ONE_ZERO, 1,  5,  2,   16);
    case VSUM_F8_E8M0FNU:  return vsum_number_format(VSUM_KIND_POWER,    1,  8,  0,  127);
    case VSUM_BOOL:        return vsum_number_format(VSUM_KIND_BOOL,     1,  0,  0,    0);
    case VSUM_U8:          return vsum_number_format(VSUM_KIND_UNSIGNED, 1,  0,  0,    0);
    case VSUM_U16:         return vsum_number_format(VSUM_KIND_UNSIGNED, 2,  0,  0,    0);
    case VSUM_U32:         return vsum_number_format(VSUM_KIND_UNSIGNED, 4,  0,  0,    0);
    case VSUM_U64:         return vsum_number_format(VSUM_KIND_UNSIGNED, 8,  0,  0,    0);
    case VSUM_I8:          return vsum_number_format(VSUM_KIND_SIGNED,   1,  0,  0,    0);
    case VSUM_I16:         return vsum_number_format(VSUM_KIND_SIGNED,   2,  0,  0,    0);
    case VSUM_I32:         return vsum_number_format(VSUM_KIND_SIGNED,   4,  0,  0,    0);
    case VSUM_I64:         return vsum_number_format(VSUM_KIND_SIGNED,   8,  0,  0,    0);
    case VSUM_TOTAL_F32:          return vsum_total_format(  0, VSUM_WORDS);
    case VSUM_TOTAL_F32_PRODUCTS: return vsum_total_format( -5, 23);
    case VSUM_TOTAL_F64:          return vsum_total_format(-29, 71);
    case VSUM_TOTAL_F64_PRODUCTS: return vsum_total_format(-63, VSUM_MOST_WORDS);
    case VSUM_MOMENTS_F32:        return vsum_total_format(  0, 38); /* moments.h has the parts */
    case VSUM_MOMENTS_F64:        return vsum_total_format(-29, VSUM_MOST_MOMENTS_WORDS);
    default:               return vsum_number_format(VSUM_KIND_NONE,     0,  0,  0,    0);
      /* clang-format on */
  }
}

VSUM_CONSTEXPR int vsum_words_in(vsum_dtype total) {
  return vsum_format_of(total).limbs + VSUM_FLAGS;
}

/* Moments count as totals. */
VSUM_INLINE bool vsum_is_total(vsum_dtype dtype) {
  return vsum_format_of(dtype).kind == VSUM_KIND_TOTAL;
}

VSUM_INLINE bool vsum_is_moments(vsum_dtype dtype) {
  return dtype == VSUM_MOMENTS_F32 || dtype == VSUM_MOMENTS_F64;
}

VSUM_INLINE bool vsum_is_integer(vsum_dtype dtype) {
  const vsum_kind kind = vsum_format_of(dtype).kind;
  return kind == VSUM_KIND_BOOL || kind == VSUM_KIND_UNSIGNED || kind == VSUM_KIND_SIGNED;
}

/* The types that the fp32 engines read. */
VSUM_INLINE bool vsum_is_f32_or_half(vsum_dtype dtype) {
  return dtype == VSUM_F32 || dtype == VSUM_BF16 || dtype == VSUM_F16;
}
