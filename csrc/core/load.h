/* One element of a common floating type, or one index, for host and device. */
#pragma once

#include "core/values.h"

VSUM_INLINE float vsum_float_of(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

VSUM_INLINE float vsum_float_of_fp16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fff, rebias = magnitude >= 0x7c00 ? 224 : 112;
  const float value = magnitude < 0x400 ? (float)magnitude * 0x1p-24F
                                        : vsum_float_of((magnitude << 13) + (rebias << 23));
  return bits >> 15 ? -value : value;
}

/* Element i of an array of VSUM_F64, F32, BF16 or F16. */
VSUM_INLINE double vsum_double_at(const char *array, int64_t i, vsum_dtype dtype) {
  if (dtype == VSUM_F64) return ((const double *)array)[i];
  if (dtype == VSUM_F32) return ((const float *)array)[i];
  const uint32_t bits = ((const uint16_t *)array)[i];
  return dtype == VSUM_BF16 ? vsum_float_of(bits << 16) : vsum_float_of_fp16(bits);
}

/* Element i of an array of VSUM_I64 or VSUM_I32. */
VSUM_INLINE int64_t vsum_load_index(const char *array, int64_t i, vsum_dtype dtype) {
  return dtype == VSUM_I64 ? ((const int64_t *)array)[i] : ((const int32_t *)array)[i];
}

/* Its top bit is set unless the index is in [0, limit). Unlike a comparison, SSE2 has these steps.
 */
VSUM_INLINE uint64_t vsum_sign_of_stray(int64_t index, int64_t limit) {
  return (uint64_t)index | ((uint64_t)limit - 1 - (uint64_t)index);
}
