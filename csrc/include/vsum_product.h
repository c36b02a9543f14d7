/* Matrix products and convolutions, exactly rounded. */
#pragma once

#include "vsum_pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A product: each output is the true sum of x * y over the dimensions that are not kept, plus its
 * bias, rounded once.
 *
 * x and y have one type and the same ndim. In a kept dimension their sizes are equal, or one is 1
 * and is broadcast; in the others they are equal. So a matrix product has x of sizes [m, 1, k], y of
 * [1, n, k] and kept = 3. Strides may overlap, which makes a convolution of a padded image.
 *
 * There may be four dimensions of each kind, not counting those of size 1: kept ones of x alone, of
 * y alone and of both, and those that are summed. */
typedef struct vsum_product {
  uint32_t size;           /* sizeof(vsum_product), so that later versions can add fields */
  vsum_dtype out_dtype;    /* the inputs' type, or VSUM_F32 for 16-bit inputs */
  vsum_tensor x, y;        /* VSUM_F64, F32, BF16 or F16 */
  uint64_t kept;           /* bit d is set to keep dimension d */
  const vsum_tensor *bias; /* null, or of the outputs' type and sizes; a stride of 0 broadcasts */
  void *out;               /* it overlaps no input; may be null if there are no outputs */
  const int64_t *out_strides; /* one for each kept dimension, in host memory; null is contiguous */
} vsum_product;

/* It takes memory from malloc, and frees it. */
VSUM_API vsum_status vsum_cpu_product(const vsum_product *product, const vsum_threads *threads);

/* At most 160 MiB, and none unless the outputs are few for their terms. */
VSUM_API vsum_status vsum_cuda_product_scratch_size(const vsum_product *product, size_t *size);
/* At most three launches. Needs no workspace, and `scratch` is as for vsum_cuda_reduce. */
VSUM_API vsum_status vsum_cuda_product(const vsum_product *product, void *scratch,
                                       size_t scratch_size, void *stream);

/* The rest is for vsum's own binding, as vsum_pool.h is. */

VSUM_API vsum_status vsum_private_cuda_product(const vsum_product *product,
                                               const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cpu_product(const vsum_product *product,
                                              const vsum_memory *memory,
                                              const vsum_threads *threads);
/* Nonzero if the current device's fp64 is slow. */
VSUM_API int vsum_private_cuda_has_slow_fp64(void);

#ifdef __cplusplus
}
#endif
