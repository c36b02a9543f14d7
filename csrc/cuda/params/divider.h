/* Division by a number that the plan knows. */
#pragma once

#include "core/round.h"

/* n / size is (the high half of n * magic, plus n) >> shift, for n below 2^31. */
typedef struct vsum_divider {
  uint32_t size, magic;
  int shift;
} vsum_divider;

#ifndef __cplusplus
static inline vsum_divider divider_for(int64_t size) {
  const int shift = size > 1 ? 64 - vsum_leading_zeros((uint64_t)size - 1) : 0;
  const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)size;
  return (vsum_divider){(uint32_t)size, (uint32_t)((excess << 32) / (uint64_t)size + 1), shift};
}
#endif

/* Returns *n % size, and leaves *n / size. */
VSUM_INLINE uint32_t vsum_take(uint32_t *n, vsum_divider by) {
  const uint32_t quotient = ((uint32_t)((uint64_t)*n * by.magic >> 32) + *n) >> by.shift,
                 rest = *n - quotient * by.size;
  *n = quotient;
  return rest;
}
