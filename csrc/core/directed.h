/* Arithmetic that rounds down or up. A device has instructions for it. A host has to change
 * its rounding mode each time, which is only fast enough for tests. */
#pragma once

#include <math.h>

#include "core/values.h"

#ifndef __CUDA_ARCH__
#include <fenv.h>

static inline double vsum_fma_in_mode(double x, double y, double z, int mode) {
  const int before = fegetround();
  volatile double pinned = x; /* so that the compiler keeps the operation between the two calls */
  fesetround(mode);
  pinned = fma(pinned, y, z);
  fesetround(before);
  return pinned;
}

static inline float vsum_fmaf_in_mode(float x, float y, float z, int mode) {
  /* Every float is a double, so rounding twice in one direction is rounding once. */
  const double wide = vsum_fma_in_mode(x, y, z, mode);
  const float near = (float)wide;
  const bool past = mode == FE_UPWARD ? near < wide : near > wide;
  return past ? nextafterf(near, mode == FE_UPWARD ? INFINITY : -INFINITY) : near;
}
#endif

/* x * y + z */
VSUM_INLINE double vsum_fma_down(double x, double y, double z) {
#ifdef __CUDA_ARCH__
  return __fma_rd(x, y, z);
#else
  return vsum_fma_in_mode(x, y, z, FE_DOWNWARD);
#endif
}

VSUM_INLINE double vsum_fma_up(double x, double y, double z) {
#ifdef __CUDA_ARCH__
  return __fma_ru(x, y, z);
#else
  return vsum_fma_in_mode(x, y, z, FE_UPWARD);
#endif
}

VSUM_INLINE double vsum_add_down(double x, double y) {
  return vsum_fma_down(x, 1, y);
}

VSUM_INLINE double vsum_add_up(double x, double y) {
  return vsum_fma_up(x, 1, y);
}

VSUM_INLINE float vsum_fmaf_down(float x, float y, float z) {
#ifdef __CUDA_ARCH__
  return __fmaf_rd(x, y, z);
#else
  return vsum_fmaf_in_mode(x, y, z, FE_DOWNWARD);
#endif
}

VSUM_INLINE float vsum_fmaf_up(float x, float y, float z) {
#ifdef __CUDA_ARCH__
  return __fmaf_ru(x, y, z);
#else
  return vsum_fmaf_in_mode(x, y, z, FE_UPWARD);
#endif
}

VSUM_INLINE float vsum_addf_down(float x, float y) {
  return vsum_fmaf_down(x, 1, y);
}

VSUM_INLINE float vsum_addf_up(float x, float y) {
  return vsum_fmaf_up(x, 1, y);
}

/* 1 / sqrt(x), within two roundings. */
VSUM_INLINE double vsum_per_root(double x) {
#ifdef __CUDA_ARCH__
  return rsqrt(x);
#else
  return 1 / sqrt(x);
#endif
}

/* x + y if that is a double, or else its neighbour whose last bit is odd. That is never a tie of a
 * narrower format, so rounding it again gives what rounding x + y once would. */
VSUM_INLINE double vsum_add_to_odd(double x, double y) {
  const double down = vsum_add_down(x, y);
  return vsum_bits_of(down) & 1 ? down : vsum_add_up(x, y);
}

/* x * y, rounded to nearest, which the compiler may not fuse into a later addition. */
VSUM_INLINE double vsum_multiply(double x, double y) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(x, y);
#else
  return x * y; /* the build turns fusing off */
#endif
}
