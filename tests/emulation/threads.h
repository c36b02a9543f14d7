/* A card's threads, as fibers on the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dim3 {
  unsigned x, y;
} dim3;

extern dim3 threadIdx, blockIdx, gridDim;

/* Each thread calls kernel(arguments). One launch runs at a time. */
void run_grid(dim3 blocks, unsigned threads, void (*kernel)(void **), void **arguments);

/* Waits for the block, and returns whether any thread's value was true. */
bool block_or(bool value);
/* Waits for the warp, and returns every lane's value. */
const uint64_t *warp_values(uint64_t value);

#ifdef __cplusplus
}
#endif
