/* Adding fp32 values in fp64 so that nothing rounds, for host and device.
 *
 * A value's top four exponent bits pick one of 16 bins. Every value of bin b is a whole number of
 * units of 2^(16 b - 150), and less than 2^39 of them. A bin starts at 1.5 * 2^52 units, where
 * doubles are exactly one unit apart. While it stays within 2^51 units of that bias, every addition
 * is exact, and its bit pattern minus the bias's is its total as an integer. */
#pragma once

#include "core/total.h"

enum {
  VSUM_F32_PRECISION = 24,
  VSUM_BINS = 16,
  VSUM_BIN_WIDTH = 16, /* in binades */
  VSUM_BIN_VALUE_BITS = VSUM_F32_PRECISION + VSUM_BIN_WIDTH - 1,
  VSUM_BIAS_ROOM_BITS = 51,
  VSUM_BIN_CAPACITY = 4096,        /* additions between two drains */
  VSUM_SPECIAL_BIN = VSUM_BINS - 1 /* NaN and the infinities land here, and stick */
};

static_assert(VSUM_BINS * VSUM_BIN_WIDTH == 256, "the bins cover every fp32 exponent");
static_assert(VSUM_BIN_CAPACITY <= 1 << (VSUM_BIAS_ROOM_BITS - VSUM_BIN_VALUE_BITS),
              "a full bin stays within the bias's binade");

VSUM_INLINE uint32_t vsum_bin_of(uint32_t f32_bits) {
  return f32_bits >> 27 & (VSUM_BINS - 1);
}

/* The fp64 bits of 1.5 * 2^52 units, for a unit of 2^(shift - 150). */
VSUM_INLINE uint64_t vsum_bias_bits(int shift) {
  return (uint64_t)(1023 + 52 + VSUM_UNIT_EXPONENT + shift) << 52 | UINT64_C(1) << 51;
}

/* The flag that a double with these bits calls for. */
VSUM_INLINE int vsum_special_flag(uint64_t f64_bits) {
  const uint64_t infinity = UINT64_C(0x7ff) << 53; /* with the sign shifted out */
  if (f64_bits << 1 < infinity) return VSUM_NO_FLAG;
  if (f64_bits << 1 > infinity) return VSUM_NAN_FLAG;
  return f64_bits >> 63 ? VSUM_MINUS_INF_FLAG : VSUM_PLUS_INF_FLAG;
}

/* The exponent range of some fp32 values: their bits doubled, which drops the sign. `least` is
 * less one, so that a zero wraps to the top and does not count. */
typedef struct vsum_range {
  uint32_t least, most;
} vsum_range;

VSUM_INLINE vsum_range vsum_empty_range(void) {
  const vsum_range range = {UINT32_MAX, 0};
  return range;
}

VSUM_INLINE void vsum_extend_range(vsum_range *range, uint32_t f32_bits) {
  const uint32_t doubled = f32_bits << 1;
  range->least = doubled - 1 < range->least ? doubled - 1 : range->least;
  range->most = doubled > range->most ? doubled : range->most;
}

VSUM_INLINE bool vsum_range_is_finite(vsum_range range) {
  return range.most >> 24 != 0xff;
}

/* Values of the range with this many significant bits are multiples of 2^(shift - 150). */
VSUM_INLINE int vsum_range_shift(vsum_range range, int precision) {
  return (int)(range.least >> 24) + VSUM_F32_PRECISION - precision;
}

/* How many bits hold any one of those multiples. */
VSUM_INLINE int vsum_range_bits(vsum_range range, int precision) {
  return (int)(range.most >> 24) - (int)(range.least >> 24) + precision;
}
