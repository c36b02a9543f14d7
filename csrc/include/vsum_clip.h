/* The scaling step of gradient clipping. Like vsum_pool.h, this is only for vsum's own binding,
 * which has checked the arguments. */
#pragma once

#include "vsum_pool.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vsum_gradient {
  void *data;
  int64_t count; /* of elements, side by side: from 1 to VSUM_MAX_ELEMENTS */
} vsum_gradient;

/* min(max_norm / (norm + 1e-6), 1). The pointers are to the gradients' device. */
typedef struct vsum_factor {
  const void *norm;
  vsum_dtype norm_dtype; /* VSUM_F32 or VSUM_F64 */
  double max_norm;
  const double *stored_max_norm; /* unless null, it replaces max_norm */
} vsum_factor;

/* Multiplies each gradient in turn by the factor. A factor of 1 reads and writes no gradient. */
typedef struct vsum_clip {
  const vsum_gradient *gradients;
  int64_t count;
  vsum_dtype dtype; /* of them all: VSUM_F64, F32, BF16 or F16 */
  vsum_factor factor;
} vsum_clip;

VSUM_API void vsum_private_cpu_clip(const vsum_clip *clip, const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_clip(const vsum_clip *clip, const vsum_memory *memory,
                                            void *stream);

#ifdef __cplusplus
}
#endif
