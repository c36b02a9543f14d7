/* An element of any format, from its bits, for host and device: exactly, or as a double. */
#pragma once

#include <string.h>

#include "core/formats.h"

VSUM_INLINE uint64_t vsum_bits_of(double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

VSUM_INLINE double vsum_double_of(uint64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* An aligned element of this size, extended with zeros. */
VSUM_INLINE uint64_t vsum_load_bits(const char *at, int size) {
  uint64_t bits = 0;
  uint32_t bits32 = 0;
  uint16_t bits16 = 0;
  if (size == 8) memcpy(&bits, __builtin_assume_aligned(at, 8), 8);
  if (size == 4) memcpy(&bits32, __builtin_assume_aligned(at, 4), 4);
  if (size == 2) memcpy(&bits16, __builtin_assume_aligned(at, 2), 2);
  return size == 1 ? (uint8_t)*at : bits | bits32 | bits16;
}

/* By its bits, since a comparison would take an fp64 instruction. */
VSUM_INLINE bool vsum_is_finite_double(double value) {
  return (uint32_t)(vsum_bits_of(value) >> 32) << 1 < UINT32_C(0x7ff) << 21;
}

/* For an exponent in [-1022, 1023]. */
VSUM_INLINE double vsum_power_of_two(int exponent) {
  return vsum_double_of((uint64_t)(1023 + exponent) << 52);
}

/* magnitude * 2^exponent, with a sign. A special value has a nonzero magnitude. */
typedef struct vsum_value {
  uint64_t magnitude;
  int exponent;
  bool negative, infinite, nan;
} vsum_value;

/* An integer or bool in 64 bits, with its sign extended. */
VSUM_INLINE uint64_t vsum_integer_of(uint64_t bits, vsum_format format) {
  const int spare = 64 - 8 * format.size;
  if (format.kind == VSUM_KIND_BOOL) return bits != 0;
  return format.kind == VSUM_KIND_SIGNED ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits;
}

/* `bits` is the element, extended with zeros. */
VSUM_INLINE vsum_value vsum_decode(uint64_t bits, vsum_format format) {
  const uint64_t one = UINT64_C(1) << format.fraction_bits;
  const uint64_t fraction = bits & (one - 1);
  const int top_field = (1 << format.exponent_bits) - 1;
  const int field = (int)(bits >> format.fraction_bits) & top_field;
  vsum_value value = {field ? one | fraction : fraction,
                      (field ? field : 1) - format.bias - format.fraction_bits,
                      bits >> (format.exponent_bits + format.fraction_bits) != 0, false, false};
  switch (format.kind) {
    case VSUM_KIND_IEEE:
      value.infinite = field == top_field && !fraction;
      value.nan = field == top_field && fraction;
      break;
    case VSUM_KIND_FINITE:
      value.nan = field == top_field && fraction == one - 1;
      break;
    case VSUM_KIND_ONE_ZERO:
      value.nan = value.negative && !value.magnitude;
      value.magnitude |= value.nan;
      break;
    case VSUM_KIND_POWER:
      value.magnitude = 1;
      value.exponent = field - format.bias;
      value.nan = field == top_field;
      break;
    case VSUM_KIND_BOOL:
    case VSUM_KIND_UNSIGNED:
    case VSUM_KIND_SIGNED:
      bits = vsum_integer_of(bits, format);
      value.negative = format.kind == VSUM_KIND_SIGNED && bits >> 63;
      value.magnitude = value.negative ? 0 - bits : bits;
      value.exponent = 0;
      break;
    case VSUM_KIND_NONE:
    case VSUM_KIND_TOTAL:
      value.nan = true;
      break;
  }
  return value;
}

/* For any number but fp64 itself. An integer that a double might round becomes NaN. */
VSUM_INLINE double vsum_widen(vsum_value value) {
  const uint64_t infinity = UINT64_C(0x7ff) << 52;
  if (value.nan || value.magnitude >> 53) return vsum_double_of(infinity | UINT64_C(1) << 51);
  const double magnitude = value.infinite
                               ? vsum_double_of(infinity)
                               : (double)value.magnitude * vsum_power_of_two(value.exponent);
  return value.negative ? -magnitude : magnitude;
}

/* The same for an integer or bool, from its bits, in few instructions. */
VSUM_INLINE double vsum_widen_integer(uint64_t bits, vsum_format format) {
  const uint64_t limit = UINT64_C(1) << 53, integer = vsum_integer_of(bits, format);
  const bool fits = format.kind == VSUM_KIND_SIGNED ? integer + limit < 2 * limit : integer < limit;
  return fits ? (double)(int64_t)integer : vsum_double_of(UINT64_C(0xfff) << 51);
}

/* The flag that x * y sets. */
VSUM_INLINE int vsum_product_flag(vsum_value x, vsum_value y) {
  if (x.nan || y.nan) return VSUM_NAN_FLAG;
  if (!x.infinite && !y.infinite) return VSUM_NO_FLAG;
  if (!x.magnitude || !y.magnitude) return VSUM_NAN_FLAG;
  return x.negative != y.negative ? VSUM_MINUS_INF_FLAG : VSUM_PLUS_INF_FLAG;
}

/* The flag that x sets. */
VSUM_INLINE int vsum_value_flag(vsum_value x) {
  const vsum_value one = {1, 0, false, false, false};
  return vsum_product_flag(x, one);
}
