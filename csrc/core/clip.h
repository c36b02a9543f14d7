/* Gradient clipping's arithmetic, for host and device: an element times a factor, rounded once. */
#pragma once

#include <math.h>

#include "core/load.h"
#include "core/values.h"
#include "vsum_clip.h"

/* The factor for gradients of this type: an fp32 value unless they are fp64. It has the bits of
 * torch's, which is a reciprocal times max_norm in the norm's type. */
VSUM_INLINE double vsum_factor_for(vsum_factor of, vsum_dtype dtype) {
  const double max_norm = of.stored_max_norm ? *of.stored_max_norm : of.max_norm;
  const double ratio = of.norm_dtype == VSUM_F64
                           ? 1 / (*(const double *)of.norm + 1e-6) * max_norm
                           : 1 / (*(const float *)of.norm + 1e-6F) * (float)max_norm;
  if (ratio != ratio) return NAN; /* with no payload, for vsum_scaled_bf16 */
  return ratio > 1 ? 1 : dtype == VSUM_F64 ? ratio : (float)ratio;
}

VSUM_INLINE uint32_t vsum_bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* x * y if that is a float, or else its neighbour whose last bit is odd. That is never a tie of a
 * 16-bit format, so rounding it again gives what rounding x * y once would. The product's error
 * keeps its sign even if it underflows, so the error and its negative differ in sign unless both
 * are a true zero, or the NaN of an infinite x or y. */
VSUM_INLINE float vsum_multiply_to_odd(float x, float y) {
  const float product = x * y;
  const uint32_t bits = vsum_bits_of_float(product);
  const uint32_t error = vsum_bits_of_float(fmaf(x, y, -product));
  const uint32_t inexact = (error ^ vsum_bits_of_float(fmaf(-x, y, product))) >> 31;
  const uint32_t too_large = inexact & (error ^ bits) >> 31;
  return vsum_float_of((bits - too_large) | inexact);
}

VSUM_INLINE uint16_t vsum_scaled_bf16(uint16_t x, float factor) {
  const float product = vsum_multiply_to_odd(vsum_float_of((uint32_t)x << 16), factor);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(x) : "f"(product));
  return x;
#else
#ifdef __CUDA_ARCH__
  if (product != product) return 0x7fff; /* a device's NaN is all ones, which rounding would wrap */
#endif
  const uint32_t bits = vsum_bits_of_float(product); /* a NaN's low half is zero, so it stays */
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

VSUM_INLINE uint16_t vsum_scaled_f16(uint16_t x, float factor) {
#ifdef __CUDA_ARCH__
  float wide = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(x) : "f"(vsum_multiply_to_odd(wide, factor)));
  return x;
#else
  const uint32_t special = (x & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
  const float wide = vsum_float_of((x & 0x8000U) << 16 | (x & 0x7fffU) << 13 | special) * 0x1p112F;
  const float product = vsum_multiply_to_odd(wide, factor);
  const uint32_t bits = vsum_bits_of_float(product), magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  /* The last place of 0.5 is the least subnormal of fp16, so adding 0.5 rounds to those. */
  const uint32_t subnormal = vsum_bits_of_float(vsum_float_of(magnitude) + 0.5F) & 0x7ff;
  const uint32_t large = product != product ? 0x7e00 : normal < 0x7c00 ? normal : 0x7c00;
  return (uint16_t)((bits >> 16 & 0x8000) | (magnitude < (127 - 14) << 23 ? subnormal : large));
#endif
}

/* Scales `count` elements in place, by a factor from vsum_factor_for. */
VSUM_INLINE void vsum_apply_factor(void *data, int64_t count, vsum_dtype dtype, double factor) {
  uint16_t *halves = (uint16_t *)data;
  const float narrow = (float)factor;
  if (dtype == VSUM_F64) {
    for (int64_t i = 0; i < count; ++i) ((double *)data)[i] *= factor;
  } else if (dtype == VSUM_F32) {
    for (int64_t i = 0; i < count; ++i) ((float *)data)[i] *= narrow;
  } else if (dtype == VSUM_BF16) {
    for (int64_t i = 0; i < count; ++i) halves[i] = vsum_scaled_bf16(halves[i], narrow);
  } else {
    for (int64_t i = 0; i < count; ++i) halves[i] = vsum_scaled_f16(halves[i], narrow);
  }
}
