/* The loops of engines/peel.c. */
#pragma once

#include "cpu/loops/vector.h"

/* Value i goes to lane i % (4 WIDTH): four vectors, so that none waits for its last addition. */
enum { PEEL_VECTORS = VSUM_PEEL_UNIT / VSUM_WIDEST };

VECTOR double greatest_lane(const doubles sizes[PEEL_VECTORS]) {
  doubles most = all(0), sums = all(0); /* only the sums keep a NaN */
  for (int v = 0; v < PEEL_VECTORS; ++v) {
    most = greater(sizes[v], most);
    sums += sizes[v];
  }
  for (int left = WIDTH; left > 1; left /= 2) {
    most = greater(alternate(most, most, 0), alternate(most, most, 1));
    sums = alternate(sums, sums, 0) + alternate(sums, sums, 1);
  }
  return isnan(sums[0]) ? sums[0] : most[0];
}

TARGET static void make_terms(vsum_term term, double *x, const double *y, int64_t count,
                              double *errors, double sizes[2]) {
  doubles lanes[2][PEEL_VECTORS] = {0};
  for (int64_t i = 0; i < count; i += PEEL_VECTORS * WIDTH) {
#pragma GCC unroll 4
    for (int v = 0; v < PEEL_VECTORS; ++v) {
      const int64_t at = i + v * WIDTH;
      const doubles a = load(x + at), b = load(y + at), t = term_of(term, a, b);
      store(x + at, t);
      lanes[0][v] += magnitude(t);
      if (!errors) continue;
      const longs tiny = (longs)(nonzero_product(t, a, b) < 0x1p-960);
      const doubles error = (doubles)((longs)fused(a, b, -t) | tiny);
      store(errors + at, error);
      lanes[1][v] += magnitude(error);
    }
  }
  sizes[0] = greatest_lane(lanes[0]);
  sizes[1] = errors ? greatest_lane(lanes[1]) : 0;
}

TARGET static double peel(double *values, int64_t count, double bias, int64_t *units) {
  doubles sizes[PEEL_VECTORS] = {0}, lanes[PEEL_VECTORS];
  for (int v = 0; v < PEEL_VECTORS; ++v) lanes[v] = all(bias);
  for (int64_t i = 0; i < count; i += PEEL_VECTORS * WIDTH) {
#pragma GCC unroll 4
    for (int v = 0; v < PEEL_VECTORS; ++v) {
      const doubles x = load(values + i + v * WIDTH), sum = lanes[v] + x;
      const doubles lost = x - (sum - lanes[v]);
      store(values + i + v * WIDTH, lost);
      lanes[v] = sum;
      sizes[v] += magnitude(lost);
    }
  }
  longs moved = {0};
  for (int v = 0; v < PEEL_VECTORS; ++v) moved += steps_between(lanes[v], all(bias));
  *units = 0;
  for (int i = 0; i < WIDTH; ++i) *units += moved[i];
  return greatest_lane(sizes);
}
