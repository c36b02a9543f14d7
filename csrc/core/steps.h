/* The arithmetic of weights, in fp32 or fp64 with nothing fused, for host and device. */
#pragma once

#include <math.h>

#include "core/values.h"

VSUM_INLINE int64_t vsum_clamp(int64_t n, int64_t low, int64_t high) {
  return n < low ? low : n > high ? high : n;
}

/* Ends each step of a formula. For + - * and /, rounding to fp64 first changes no fp32 result. */
VSUM_INLINE double vsum_step_of(bool in_doubles, double x) {
  return in_doubles ? x : (double)(float)x;
}

/* x * y + z, as two steps. */
VSUM_INLINE double vsum_two_steps(bool in_doubles, double x, double y, double z) {
  return vsum_step_of(in_doubles, vsum_step_of(in_doubles, x * y) + z);
}

/* Keys's cubic, at a distance x of at most 1, or else of 1 to 2. */
VSUM_INLINE double vsum_cubic(bool in_doubles, double a, double x, bool is_near) {
  if (is_near)
    return vsum_two_steps(
        in_doubles, vsum_step_of(in_doubles, vsum_two_steps(in_doubles, a + 2, x, -(a + 3)) * x), x,
        1);
  return vsum_two_steps(
      in_doubles, vsum_two_steps(in_doubles, vsum_two_steps(in_doubles, a, x, -5 * a), x, 8 * a), x,
      -4 * a);
}
