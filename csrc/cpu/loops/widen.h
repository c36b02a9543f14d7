/* The loop that converts elements of any type to fp64 or int64. */
#pragma once

#include "cpu/loops/vector.h"

/* Each step at most doubles the size, since compilers make scalar code of longer ones. */
VECTOR doubles load_integers(const char *at, vsum_format format, vsum_dtype as) {
  const bool is_signed = format.kind == VSUM_KIND_SIGNED;
  VECTOR_OF(int8_t) bytes = {0};
  if (format.size == 1) memcpy(&bytes, at, sizeof bytes);
  if (format.kind == VSUM_KIND_BOOL) bytes = (VECTOR_OF(int8_t))(bytes != 0) & 1;
  VECTOR_OF(int16_t) twos = __builtin_convertvector(bytes, VECTOR_OF(int16_t));
  if (format.size == 2) memcpy(&twos, at, sizeof twos);
  VECTOR_OF(int32_t) fours = __builtin_convertvector(twos, VECTOR_OF(int32_t));
  if (format.size == 4) memcpy(&fours, at, sizeof fours);
  const longs mask =
      (longs){0} + (is_signed ? -1 : (int64_t)(UINT64_MAX >> (64 - 8 * format.size) % 64));
  if (as == VSUM_I64)
    return format.size < 8 ? where(mask, (doubles) __builtin_convertvector(fours, longs))
                           : load(at);
  if (format.size < 8) {
    const doubles values = __builtin_convertvector(fours, doubles);
    if (format.kind != VSUM_KIND_UNSIGNED) return values;
    return values + where((longs)(values < 0), all(vsum_power_of_two(8 * format.size)));
  }
  const doubles values = __builtin_convertvector((longs)load(at), doubles);
  const longs held = (longs)(values < 0x1p53) & (longs)(values > (is_signed ? -0x1p53 : -1));
  return (doubles)((longs)values | ~held);
}

VECTOR void widen_as(const char *elements, vsum_dtype dtype, int64_t count, int64_t ahead,
                     vsum_dtype as, double *values) {
  const vsum_format format = vsum_format_of(dtype);
  const bool loads = dtype == VSUM_F64 || vsum_is_f32_or_half(dtype) || vsum_is_integer(dtype);
  int64_t i = 0;
  for (; i + WIDTH <= count && loads; i += WIDTH) {
    const char *at = elements + i * format.size;
    prefetch(at, ahead);
    store(values + i,
          vsum_is_integer(dtype) ? load_integers(at, format, as) : load_floats(at, dtype));
  }
  for (; i < count; ++i) {
    const uint64_t bits = vsum_load_bits(elements + i * format.size, format.size);
    const bool keeps = dtype == VSUM_F64 || as == VSUM_I64; /* its bits, with any sign extended */
    values[i] = keeps ? vsum_double_of(vsum_integer_of(bits, format))
                      : vsum_widen(vsum_decode(bits, format));
  }
}

/* A listed type gets a loop with its format as a constant. Any other works too, but slowly. */
TARGET static void widen(const char *elements, vsum_dtype dtype, int64_t count, int64_t ahead,
                         vsum_dtype as, double *values) {
  /* clang-format off */
#define WIDEN(type) case type: widen_as(elements, type, count, ahead, as, values); break
  switch (dtype) {
    WIDEN(VSUM_F64); WIDEN(VSUM_F32); WIDEN(VSUM_BF16); WIDEN(VSUM_F16); WIDEN(VSUM_F8_E4M3FN);
    WIDEN(VSUM_F8_E5M2); WIDEN(VSUM_F8_E4M3FNUZ); WIDEN(VSUM_F8_E5M2FNUZ); WIDEN(VSUM_F8_E8M0FNU);
    WIDEN(VSUM_BOOL); WIDEN(VSUM_U8); WIDEN(VSUM_U16); WIDEN(VSUM_U32); WIDEN(VSUM_U64);
    WIDEN(VSUM_I8); WIDEN(VSUM_I16); WIDEN(VSUM_I32); WIDEN(VSUM_I64);
    default: widen_as(elements, dtype, count, ahead, as, values);
  }
  /* clang-format on */
}
