/* What the library exports for vsum's own binding, tests and benchmarks. Any of it may change. */
#pragma once

#include "vsum.h"

#ifdef __cplusplus
extern "C" {
#endif

/* vsum_cpu_add for share `part` of `parts` of one input's elements. */
VSUM_API vsum_status vsum_private_cpu_add_part(vsum_state *state, const vsum_tensor *input,
                                               int32_t part, int32_t parts);

/* Takes the named CPU path from now on, or the best for null. Returns 0 if it cannot run here. */
VSUM_API int vsum_private_cpu_use_path(const char *name);

/* From now on, launches this many blocks if there is work for them, and reads dense input with
 * this many loads a thread (2 or 4). 0 means the tuned number. */
VSUM_API void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads);

/* A workspace for launches on one stream, held from acquire until release. While the stream is
 * capturing, `workspace` is null: the caller brings memory that lives as long as the graph. */
typedef struct vsum_lease {
  void *workspace;
  struct vsum_slot *borrowed;
} vsum_lease;

VSUM_API vsum_status vsum_private_cuda_acquire(int device, void *stream, vsum_lease *lease);
VSUM_API vsum_status vsum_private_cuda_release(const vsum_lease *lease, void *stream);
VSUM_API vsum_status vsum_private_cuda_zero(void *workspace, void *stream);

/* The text for a cudaError_t. Not exported. */
const char *vsum_cuda_error_text(int error);

#ifdef __cplusplus
}
#endif
