/* Small sums on the planners' numbers, none of which is negative. */
#pragma once

#include <assert.h>
#include <stdint.h>

static inline int64_t least_of(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t most_of(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t clamp(int64_t n, int64_t low, int64_t high) {
  return most_of(least_of(n, high), low);
}

static inline int64_t divide_up(int64_t n, int64_t d) {
  assert(d > 0);
  return (n + d - 1) / d;
}

/* The least b for which 2^b >= n. */
static inline int bits_for(int64_t n) {
  const int bits = n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0;
  assert(bits >= 0 && bits < 64);
  return bits;
}

/* The greatest b for which 2^b <= n, or -1. */
static inline int bits_within(int64_t n) {
  return bits_for(n + 1) - 1;
}
