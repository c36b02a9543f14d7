/* Running sums. */
#pragma once

#include "vsum_pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A running sum. In two dimensions with dim = 1, out[i][j] is the true sum of x[i][0] to x[i][j],
 * rounded once.
 *
 * out_dtype is VSUM_F64, F32, BF16 or F16; or for integers and bool VSUM_I64, which wraps. `out` is
 * either x itself, with the same type and strides, or does not overlap it. */
typedef struct vsum_cumsum {
  uint32_t size; /* sizeof(vsum_cumsum), so that later versions can add fields */
  int32_t dim;
  vsum_tensor x; /* numbers of any type, not negated, in 1 to 64 dimensions */
  void *out;     /* of x's sizes; may be null if there are no elements */
  vsum_dtype out_dtype;
  const int64_t *out_strides; /* in host memory; null is contiguous */
} vsum_cumsum;

VSUM_API vsum_status vsum_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_threads *threads);

/* At most 2 MiB or a twentieth of the bytes of x and out, whichever is more, and often none. */
VSUM_API vsum_status vsum_cuda_cumsum_scratch_size(const vsum_cumsum *cumsum, size_t *size);
/* At most three launches. Needs no workspace, and `scratch` is as for vsum_cuda_reduce. */
VSUM_API vsum_status vsum_cuda_cumsum(const vsum_cumsum *cumsum, void *scratch, size_t scratch_size,
                                      void *stream);

/* For vsum's own binding, as in vsum_pool.h. */
VSUM_API vsum_status vsum_private_cuda_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                              void *stream);
VSUM_API vsum_status vsum_private_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                             const vsum_threads *threads);

#ifdef __cplusplus
}
#endif
