/* What the x86-64 paths share. */
#pragma once

#include "cpu/path.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
  VSUM_LINE = 16,             /* values in a cache line */
  VSUM_PREFETCH_BYTES = 16384 /* pages ahead, where the hardware's own prefetcher does not go */
};

static inline void vsum_prefetch_past(const void *address) {
  /* Through an integer, as the target may lie outside the array. */
  __builtin_prefetch((const void *)((uintptr_t)address + VSUM_PREFETCH_BYTES), 0, 2);
}

void vsum_avx2_bin(const float *values, size_t count, vsum_bin_table bins);
void vsum_avx2_widen_bf16(const uint16_t *halves, size_t count, float *values);
void vsum_avx2_widen_f16(const uint16_t *halves, size_t count, float *values);
#endif
