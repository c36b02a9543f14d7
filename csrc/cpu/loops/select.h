/* The loop that leaves elements out. It works on their bits, in plain C that compilers vectorise.
 */
#pragma once

#include "cpu/loops/vector.h"

/* A NaN's bits, less the sign, are above `most`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define DEFINE_SELECT(name, type)                                                              \
  VECTOR void name(type *restrict values, const char *restrict mask, type most,                \
                   type *restrict marked, uint16_t *restrict ones) {                           \
    type keeps[VSUM_SELECT_UNIT];                                                              \
    for (int i = 0; i < VSUM_SELECT_UNIT; ++i) {                                               \
      keeps[i] = (type)(0 - ((mask[i] != 0) & ((type)(values[i] << 1) <= (type)(most << 1)))); \
      values[i] &= keeps[i];                                                                   \
    }                                                                                          \
    if (marked)                                                                                \
      for (int i = 0; i < VSUM_SELECT_UNIT; ++i) marked[i] = values[i] | (type)~keeps[i];      \
    if (ones)                                                                                  \
      for (int i = 0; i < VSUM_SELECT_UNIT; ++i) ones[i] = (uint16_t)keeps[i] & 0x3c00;        \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_SELECT(select_16, uint16_t)
DEFINE_SELECT(select_32, uint32_t)
DEFINE_SELECT(select_64, uint64_t)

TARGET static void select_terms(vsum_selection s, int64_t count) {
  const vsum_format format = vsum_format_of(s.dtype);
  const uint64_t infinity = (uint64_t)(2 * format.bias + 1) << format.fraction_bits;
  const uint64_t most = s.skips_nan ? infinity : UINT64_MAX;
  for (int64_t i = 0; i < count; i += VSUM_SELECT_UNIT) {
    void *values = (char *)s.values + i * format.size;
    void *marked = s.marked ? (char *)s.marked + i * format.size : NULL;
    uint16_t *ones = s.ones ? s.ones + i : NULL;
    if (format.size == 2) select_16(values, s.mask + i, (uint16_t)most, marked, ones);
    if (format.size == 4) select_32(values, s.mask + i, (uint32_t)most, marked, ones);
    if (format.size == 8) select_64(values, s.mask + i, most, marked, ones);
  }
}
